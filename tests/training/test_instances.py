"""The instance segmenter's recipe, on the tiny encoders."""

import json
import shutil

import cv2
import numpy as np
import pytest
from scipy.special import logit

import fishjax
from fishjax.config.loading import load_config, override, to_settings
from fishjax.config.resolve import trains_instances
from fishjax.data import sampling
from fishjax.data.frames import Frame
from fishjax.inference.instance_decoding import Decoded
from fishjax.media.images import encode_image, write_image
from fishjax.models.encoders import ENCODERS
from fishjax.synth import scenes
from fishjax.training import calibration, corrections, probe, scenery
from fishjax.training.batches.views import aimed_crops
from fishjax.training.instance_labels import along_tracks, from_boxes
from tests.helpers import ROOT, picture, record, run, table, weights

CONFIG = ROOT / "tests" / "tiny_instances.py"


def water(seed, places=()):
    """Plain water with a dark fish, 30 by 12, centred on each (x, y)."""
    image = picture(seed, (64, 96, 3)) // 64 + np.uint8([60, 150, 160])
    for x, y in np.reshape(places, (-1, 2)).tolist():
        cv2.ellipse(image, ((x - 3, y), (24, 12), 0), (30, 70, 80), -1)
        cv2.fillPoly(
            image, [np.int32([(x + 5, y), (x + 14, y - 6), (x + 14, y + 6)])], (30, 70, 80)
        )
    return image


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A survey of stills, none of which is empty."""
    root, rng = tmp_path_factory.mktemp("instances"), np.random.default_rng(0)
    for number in range(12):
        write_image(root / f"stills/{number}.png", water(number, [rng.integers(16, (80, 50))]))
    assert run(config=CONFIG, data=root / "stills", workdir=root / "out") == 0
    return root


def test_a_survey_learns_to_find_fish_with_no_labels_and_no_empty_frame(survey):
    """Encoders this small and random find a fish, but cannot learn how far it reaches."""
    assert sum(row["maxn"] != "0" for row in table(survey / "out/maxn.csv")) >= 6
    model = fishjax.load(survey / "out")
    for variant in map(model.using, model.variants):
        assert not len(variant.detect(water(50)).over(0.5))
        best = variant.detect(water(51, [(58, 32)])).boxes[0]
        np.testing.assert_allclose(best[:2] + best[2:] / 2, (58, 32), atol=12)
    mask = model.predict(water(52, [(48, 32)]))
    assert mask[32, 45] and mask.mean() < 0.2


def test_a_fit_that_stopped_before_its_student_ends_with_the_same_weights(survey, tmp_path):
    shutil.copytree(survey / "out/checkpoints", tmp_path / "checkpoints")
    shutil.rmtree(tmp_path / "checkpoints/student")
    assert run(config=CONFIG, data=survey / "stills", workdir=tmp_path) == 0
    assert weights(tmp_path) == weights(survey / "out")
    assert json.loads((tmp_path / "run.json").read_text())["instances.enabled"]


def test_corrections_teach_the_boxes_that_a_person_draws(survey, tmp_path):
    places = np.random.default_rng(1).integers((24, 16), (72, 48), (8, 2))
    frames = [
        corrections.CorrectedFrame(water(n, [(x, y)]), None, np.array([[x - 22, y - 14, 44, 28]]))
        for n, (x, y) in enumerate(places)
    ]
    shares, settings = [], to_settings(load_config(str(CONFIG)))
    folder = corrections.fine_tune(settings, survey / "out", frames, tmp_path, shares.append)
    before, after = (
        fishjax.load(model).detect(water(60, [(50, 30)])).boxes[0]
        for model in (survey / "out", folder)
    )
    assert after[3] > before[3] + 4
    assert fishjax.load(folder).settings.supervised
    assert shares[0] == 0 and shares[-1] == 1 and len(shares) > 100


def test_supervised_carries_an_instance_segmenter_on(survey, dataset, tmp_path):
    flags = {"dataset": "masks", "data": dataset, "model": survey / "out", "workdir": tmp_path}
    assert run(config=CONFIG, stage="supervised", **flags) == 0
    assert fishjax.load(tmp_path).settings.instances
    assert json.loads((tmp_path / "metrics.json").read_text())["iou"] > 40


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, True),
        ({"stage2.frames": "50", "train.steps": "20"}, True),
        ({"stage1.size": "(0.1, 0.3)"}, False),
        ({"stage2.rounds": "3"}, False),
        ({"model.encoder": "mit_b0"}, False),
        ({"instances.enabled": "False"}, False),
    ],
)
def test_a_survey_fits_the_papers_segmenter_if_a_setting_needs_it(flags, expected):
    config = load_config("survey")
    override(config, flags)
    assert trains_instances(to_settings(config)) == expected


def test_the_probe_finds_real_fish_that_were_labelled_as_background():
    rng, encoder = np.random.default_rng(0), ENCODERS["dinov2_small"]
    any_fish, pasted_only = rng.normal(size=(2, 384)) * [[1], [0.5]]
    composites = []
    for _ in range(6):
        scene = scenes.without_fish(np.zeros((10, 10, 3), np.uint8))
        features = rng.normal(size=(10, 10, 384))
        scene.ids[0], features[0] = 1, features[0] + any_fish + pasted_only
        features[9] += any_fish
        composites.append((scene, features))
    likeness = probe.apply_probe(probe.fit_probe(composites, encoder), features)
    assert likeness[9].min() > 0.25 and np.abs(likeness[1:9]).max() < 0.25


def test_what_stays_in_place_is_static_and_a_passing_fish_is_not():
    def frame(number):
        image = picture(0, (64, 96, 3)) // 16 + np.uint8([60, 140 + 5 * number, 150])
        for x, y in (20, 48), (15 + 13 * number, 14):
            cv2.circle(image, (x, y), 5, (10, 20, 20), -1)
        return Frame(str(number), lambda: encode_image(image, ".png"))

    frames = [frame(number) for number in range(6)]
    static = scenery.StaticMaps(frames).of(frames[3])
    assert static[48, 20] > 0.8 and static[14, 54] < 0.2
    assert scenery.StaticMaps(frames[:2]).of(frames[0]) is None


def test_a_resting_fish_is_not_scenery_and_a_swaying_frond_is():
    rng = np.random.default_rng(0)
    is_frond = np.arange(200) < 100
    features = rng.normal(size=(2, 32))[is_frond.astype(int)] + 0.2 * rng.normal(size=(200, 32))
    static = is_frond.astype(float)
    static[[0, 199]] = 0, 1
    found = scenery.find_scenery(features, static, np.arange(200) % 10)
    np.testing.assert_array_equal(found, is_frond)


def test_a_mask_is_shared_out_among_boxes_and_an_empty_box_still_holds_a_fish():
    mask = np.zeros((40, 100), bool)
    mask[10:20, 10:60] = True
    boxes = np.array([[10, 10, 30, 10], [30, 10, 30, 10], [70, 20, 20, 10]])
    ids = from_boxes(scenes.without_fish(np.zeros((40, 100, 3), np.uint8)), boxes, mask).ids
    assert ids[15, [5, 20, 33, 37, 50]].tolist() == [0, 1, 1, 2, 2]
    assert (ids[25, 80], ids[20, 70]) == (3, scenes.IGNORED)


def test_calibration_meets_a_count_but_makes_no_fish_of_faint_marks():
    scores = np.linspace(0.1, 0.9, 81)
    for count in 40, 50:
        assert np.sum(logit(scores) + calibration.score_bias(scores, count) > 0) == count
    assert np.sum(logit(scores) + calibration.score_bias(scores, 25, most=0.7) > 0) == 25
    assert calibration.score_bias(np.full(30, 0.4), 12) == 0


def test_calibration_drops_no_clear_fish_because_their_scores_sum_to_fewer():
    scores = np.linspace(0.6, 0.85, 40)
    assert np.all(logit(scores) + calibration.score_bias(scores, scores.sum()) > 0)


def test_the_sites_probe_tells_its_fish_from_the_few_false_ones():
    rng, encoder = np.random.default_rng(0), ENCODERS["dinov2_small"]
    fish, bait_bag = rng.normal(size=(2, 384))
    boxes = np.array([[x, 4, 2, 2] for x in (0, 2, 4, 6, 8)], np.float32)
    labelled = []
    for _ in range(8):
        scene = scenes.without_fish(np.zeros((10, 10, 3), np.uint8))._replace(boxes=boxes)
        features = rng.normal(size=(10, 10, 384))
        scene.ids[4:6] = 1
        features[4:6] += [fish] * 8 + [bait_bag] * 2
        labelled.append((scene, features))
    likeness = probe.apply_probe(probe.fit_site_probe(labelled, encoder), features)
    assert likeness[5, :8].min() > 0 and likeness[5, 8:].max() < -0.3
    assert not probe.apply_probe(probe.fit_site_probe(labelled[:2], encoder), features).any()


def test_the_next_frame_supports_a_faint_fish_and_not_a_glint():
    def decoded(places, scores):
        corners = np.array([[x, 0, x + 10, 4] for x in places], float).reshape(-1, 4)
        return Decoded(corners, np.array(scores), None, [], None)

    before, after = along_tracks(decoded([0, 50], [0.55, 0.3]), decoded([56], [0.8]))
    assert before.scores[0] < 0.4 < before.scores[1] and after.scores[0] > 0.6
    assert along_tracks(decoded([], []), decoded([5], [0.5]))[1].scores < 0.4


def test_a_view_of_a_video_is_followed_by_the_same_view_a_moment_later(tmp_path):
    frames = [picture(0, (64, 96, 3)) // 2 + 2 * number for number in range(40)]
    split = sampling.sample({"a.mp4": record(tmp_path / "a.mp4", frames)}, 1, tolerant=False)
    first, second = aimed_crops(np.random.default_rng(0), split.frames, [], 1, (28, 42), 2)
    assert (first.is_next, second.is_next) == (False, True)
    np.testing.assert_array_equal(first.view.corner, second.view.corner)
    change = second.view.scene.image - first.view.scene.image.astype(float)
    assert change.mean() == pytest.approx(2 * 5, abs=1.5)  # 0.2 s is five frames.
