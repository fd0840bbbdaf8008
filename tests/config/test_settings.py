import dataclasses

import pytest

from fishjax import InputError
from fishjax.config.defaults import default_config
from fishjax.config.loading import load_config, override, to_settings
from fishjax.config.resolve import FishStatistics, FootageStatistics, resolve

SHORT_CLIPS_OF_SMALL_FISH = FootageStatistics(
    is_short=True,
    softness=0.002,
    compression=6.0,
    longest_side=1920,
    fish=FishStatistics(short=0.02, long=0.1, crowd=9),
    box_side=10,
    shrinkage=3,
)


def settings_of(name, dataset="footage", **texts):
    config = load_config(str(name))
    config.data.dataset = dataset
    override(config, {key.replace("__", "."): text for key, text in texts.items()})
    return to_settings(config)


@pytest.mark.parametrize(
    "stage", ["stage1", "stage2", "unsupervised", "supervised", "survey", "detector"]
)
def test_a_stages_config_shows_its_defaults(stage):
    assert to_settings(load_config(stage)) == to_settings(default_config(stage))


def test_auto_settings_follow_the_footage():
    fitted = resolve(settings_of("survey", instances__enabled="False"), SHORT_CLIPS_OF_SMALL_FISH)
    assert (fitted.train.steps, fitted.train.pool, fitted.student.steps) == (250, 300, 1000)
    assert (fitted.model.freeze, fitted.train.learning_rate) == (True, 3e-3)
    assert (fitted.stage1.size, fitted.stage2.softness) == ((0.02, 0.13), 0.002)
    assert (fitted.student.height, fitted.student.width) == (450, 800)
    assert resolve(fitted, SHORT_CLIPS_OF_SMALL_FISH) == fitted
    assert resolve(fitted, FootageStatistics()).train.steps == 500
    with pytest.raises(dataclasses.FrozenInstanceError):
        fitted.train.steps = 1


def test_an_instance_segmenters_budget_and_sizes_follow_the_footage():
    start = settings_of("survey")
    small = SHORT_CLIPS_OF_SMALL_FISH._replace(fish=FishStatistics(0.02, 0.1, 9, median=0.04))
    fitted, usual = resolve(start, small), resolve(start, FootageStatistics())
    assert fitted.instances.enabled and resolve(fitted, small) == fitted
    assert fitted.instances.student_steps == usual.instances.student_steps / 2
    assert (fitted.instances.windows, usual.instances.windows) == (2, 1)
    of_video = resolve(start, small._replace(has_video=True))
    assert usual.student.width < of_video.student.width < fitted.student.width


@pytest.mark.parametrize("dataset", ["footage", "demo"])
@pytest.mark.parametrize("stage", ["survey", "detector"])
def test_a_given_value_is_kept_even_if_it_is_the_default(stage, dataset):
    for name, start in settings_of(stage).auto.items():
        given = settings_of(stage, dataset, **{name: repr(start)})
        assert resolve(given, SHORT_CLIPS_OF_SMALL_FISH).flat()[name] == start, name


def test_the_word_auto_gives_a_setting_back_to_the_footage():
    paper = settings_of("paper/deepfish", stage1__size="auto", train__adapt="TRUE")
    fitted = resolve(paper, SHORT_CLIPS_OF_SMALL_FISH)
    assert (fitted.stage1.size, fitted.stage2.size) == ((0.02, 0.13), (1 / 10, 1 / 3))


def test_the_demo_shortens_any_config_that_has_no_data():
    def schedule(name, **texts):
        fitted = resolve(settings_of(name, "demo", **texts), FootageStatistics(is_short=True))
        return fitted.train.steps, fitted.train.pool, fitted.student.steps

    assert schedule("configs/stage1.py") == schedule("survey") == schedule("demo") == (120, 96, 400)
    assert schedule("detector")[0] == 300
    assert schedule("survey", train__steps="30") == (30, 96, 30)


def test_flags_are_read_as_their_settings_type():
    given = settings_of(
        "stage1", train__steps="1e3", video__fps="0", model__weights="007", stage1__size="[0.1, 1]"
    )
    values = given.train.steps, given.video.fps, given.model.weights, given.stage1.size
    assert repr(values) == "(1000, 0.0, '007', (0.1, 1))"


@pytest.mark.parametrize("text", ["", "1e999", "[1]", "{}", "None or 3", "-1", "True"])
def test_a_bad_number_is_refused_by_name(text):
    with pytest.raises(InputError, match=r"train\.batch_size"):
        settings_of("stage1", train__batch_size=text)


def test_config_files_of_version_0_3_still_load(tmp_path):
    (tmp_path / "own.py").write_text(
        "from fishjax.stages.defaults import default_config\n"
        "def get_config():\n"
        "    config = default_config('unsupervised')\n"
        "    config.train.update(steps=None, epochs=3)\n"
        "    return config\n"
    )
    (tmp_path / "paper.py").write_text(
        "from fishjax.stages.paper import paper_config\n"
        "def get_config():\n"
        "    return paper_config('masks', size=(0.2, 0.5), stage1=(0, 1), stage2=(0.5, 0.5))\n"
    )
    own, paper = settings_of(tmp_path / "own.py"), settings_of(tmp_path / "paper.py")
    assert own.train.epochs == 3 and "train.steps" in own.auto
    assert (paper.model.encoder, paper.stage2.size, paper.stage1.counts) == (
        "mit_b4",
        (0.2, 0.5),
        (0, 1),
    )


@pytest.mark.parametrize(("name", "steps"), [("segformer", 600), ("unsupervised", 0)])
def test_the_demo_shortens_a_segformers_training_and_does_not_turn_it_on(name, steps):
    config = load_config(name)
    config.data.dataset = "demo"
    assert to_settings(config).segformer.steps == steps
