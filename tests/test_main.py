import re
import shutil
import subprocess
import sys

import filelock
import numpy as np
import pytest

import fishjax.main
import fishjax.stages
from fishjax.config import loading
from fishjax.config.settings import FIELDS
from fishjax.main import main
from fishjax.media.files import WORKDIR_MARK, write_file
from fishjax.media.images import write_image
from tests.helpers import ROOT, run, weights


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give a --config"),
        ("--config=stage3", "no config 'stage3'"),
        ("--config=notes.txt", "Cannot run get_config()"),
        ("--confg=stage1", "Did you mean: config"),
        ("--config=stage1 frames", "Unexpected argument 'frames'"),
        ("--stage=train", "no stage 'train'"),
        ("--config=stage2", "needs --model"),
        ("--stage=predict --model=.", "not a fishjax model"),
        ("--config=stage1 --data=nowhere", "--data=nowhere does not exist"),
        ("--config=stage1 --data=", "does not exist"),
        ("--config=stage1 --data=.", "no picture or video in"),
        ("--config=stage1 --dataset=deepfish", "needs --data"),
        ("--config=stage1 --dataset=deepfish --data=.", "not DeepFish"),
        ("--config=stage1 --dataset=demo --data=.", "takes no --data"),
        ("--config=stage1 --dataset=fish", "no dataset 'fish'"),
        ("--config=stage1 --cutouts=.", "holds no pictures"),
        ("--config=survey --data=.", "no picture or video in"),
        ("--config=stage1 --names=notes.txt", "no use for --names"),
        ("--config=stage1 --config.model.variant=slow", "one of auto, accurate, fast"),
        ("--stage=enhance --shard=2/2", "from 0 to N - 1"),
        ("--config=stage1 --shard=0/2", "needs --coordinator"),
        ("--config=stage1 --coordinator=here", "HOST:PORT with --shard"),
        ("--config=survey --shard=0/2", "needs a --model"),
        ("--config=stage1 --split=val", "no use for --split"),
        ("--stage=generate --workdir=notes.txt", "is a file"),
        ("--config=stage1 --config.train.step=3", "Did you mean train.steps?"),
        ("--config=stage1 --config.train.steps=many", "whole number"),
        ("--config=stage1 --config.train.steps=2.5", "whole number"),
        ("--config=stage1 --config.train.steps 0", "train.steps is 0"),
        ("--config=stage1 --config.model.zoom=2", "True or False"),
        ("--config=stage1 --config.model.threshold=50", "between 0 and 1"),
        ("--config=stage1 --config.model.encoder=resnet", "choose from dinov2_small"),
        ("--config=stage1 --config.model.weights=.", "holds neither"),
        ("--config=stage1 --config.stage1.counts=(1,2)", "summing to 1"),
        ("--config=stage1 --config.stage1.size=0.3", "numbers such as"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("some notes")
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_help_is_short_and_does_not_import_jax():
    code = "import sys; from fishjax.main import main; main(['-h']); sys.exit('jax' in sys.modules)"
    shown = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert "--workdir" in shown.stdout and len(shown.stdout.splitlines()) < 60


@pytest.mark.parametrize("path", sorted(loading.CONFIGS.rglob("*.py")), ids=lambda path: path.stem)
def test_packaged_configs_load_from_any_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = loading.load_config(f"configs/{path.relative_to(loading.CONFIGS)}")
    loading.to_settings(config)
    stages = dict.fromkeys(("deepfish", "deepsalmon", "instances", "segformer"), "unsupervised")
    stages |= {"lifeclef": "detector", "demo": "stage1"}
    assert config.stage == stages.get(path.stem, path.stem)


NEW_STAGE = """\'\'\'Copy some notes.

--notes  a text file
\'\'\'
def run(workdir, notes):
    workdir.write_text(notes.read_text())
"""


def test_a_new_stage_takes_one_file(tmp_path, monkeypatch, capsys):
    write_file(tmp_path / "stages/copy_notes.py", NEW_STAGE.encode())
    write_file(tmp_path / "notes.txt", b"a snapper")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fishjax.main, "__file__", str(tmp_path / "main.py"))
    monkeypatch.setattr(fishjax.stages, "__path__", [str(tmp_path / "stages")])
    assert main(["--help"]) == 0
    assert re.search(r"Copy some notes.*--notes +for copy_notes", capsys.readouterr().out, re.S)
    for flags, message in (([], "needs --notes"), (["--data=."], "no use for --data")):
        assert main(["--stage=copy_notes", *flags]) == 1
        assert message in capsys.readouterr().err
    assert main(["--stage=copy_notes", "--notes=notes.txt", "--workdir=copy"]) == 0
    assert (tmp_path / "copy").read_text() == "a snapper"


def test_every_setting_is_in_the_reference():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/reference.md").read_text("utf-8")))
    assert [n for n in FIELDS if not {n, re.sub(r"^stage[12]\.", "", n)} & documented] == []


def test_a_workdir_refuses_another_run(dataset, trained, tmp_path, capsys):
    flags, before = {"dataset": "masks", "data": dataset, "workdir": trained}, weights(trained)
    assert run("train.steps=151", **flags) == 1
    assert "train.steps was 150 and is now 151" in capsys.readouterr().err

    changed = shutil.copytree(dataset, tmp_path / "data")
    assert run(**flags | {"data": changed}) == 0  # The same data in another place.
    write_image(changed / "train/images/empty/0.png", np.zeros((80, 120, 3), np.uint8))
    assert run(**flags | {"data": changed}) == 1
    assert "the training data was" in capsys.readouterr().err

    assert run(stage="stage2", model=trained / "model", **flags) == 1
    assert "would overwrite" in capsys.readouterr().err
    with filelock.FileLock(trained / WORKDIR_MARK / "lock"):
        assert run(**flags) == 1
    assert "Another run" in capsys.readouterr().err
    assert weights(trained) == before


def test_a_users_own_masks_are_never_overwritten(dataset, trained, capsys):
    assert (
        run(stage="predict", model=trained, data=dataset / "val/images", workdir=dataset / "val")
        == 1
    )
    assert "not written by fishjax" in capsys.readouterr().err
