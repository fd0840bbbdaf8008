"""Each long stage, killed at random and on a full disk. It takes minutes: `pytest -m slow`.

For the full disk, set FISHJAX_SMALL_DISK to an empty file system of some 200 MB, such as a tmpfs.
"""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from fishjax.media import images
from tests.helpers import ROOT, record, start
from tests.stages.test_detector import labelled  # noqa: F401 (A fixture.)

pytestmark = pytest.mark.slow
STAGES = "unsupervised", "detector", "survey", "predict", "enhance", "generate"
OFTEN = "train.checkpoint_seconds=0.1"
NOT_COMPARED = {".fishjax", "survey.sqlite", "checkpoints", "tensorboard"}


@pytest.fixture(scope="module")
def footage(dataset, tmp_path_factory):
    root = shutil.copytree(dataset / "val/images", tmp_path_factory.mktemp("footage") / "data")
    fish = images.decode_image((root / "fish/13.png").read_bytes(), "")
    for number in range(4):
        record(root / f"{number}.mp4", [np.roll(fish, n * (number + 1), 1) for n in range(100)])
    return root


@pytest.fixture(scope="module", params=STAGES)
def whole(request, dataset, trained, footage, labelled, tmp_path_factory):  # noqa: F811
    """What starts a stage in a workdir, and the results of an uninterrupted run."""
    settings, flags = {
        "unsupervised": (["student.steps=100"], {"dataset": "masks", "data": dataset}),
        "detector": (
            [],
            {"config": ROOT / "tests/tiny_detector.py", "dataset": "yolo", "data": labelled},
        ),
        "survey": (["video.fps=0", "survey.overlay=True"], {"model": trained, "data": footage}),
        "predict": (["video.fps=0"], {"model": trained, "data": footage}),
        "enhance": ([], {"data": footage}),
        "generate": (["generate.count=200"], {"data": dataset / "train/images"}),
    }[request.param]

    def begin(workdir, **more):
        return start(OFTEN, *settings, stage=request.param, workdir=workdir, **flags, **more)

    workdir = tmp_path_factory.mktemp("whole")
    process = begin(workdir)
    while not any(workdir.iterdir()):
        time.sleep(0.01)
    began = time.monotonic()
    assert process.wait() == 0
    return begin, results(workdir), time.monotonic() - began


def results(workdir):
    paths = (path for path in workdir.rglob("*") if path.is_file())
    named = {path.relative_to(workdir): path for path in paths}
    return {
        name: path.read_bytes() for name, path in named.items() if name.parts[0] not in NOT_COMPARED
    }


def state(workdir):
    """Changes whenever a folder gains or loses a file, as it does at each SQLite transaction."""
    return sorted(os.path.join(top, name) for top, _, names in os.walk(workdir) for name in names)


def differences(workdir, wanted):
    found = results(workdir)
    return sorted(
        str(name) for name in found.keys() | wanted.keys() if found.get(name) != wanted.get(name)
    )


def test_ten_kills_change_nothing(whole, tmp_path):
    (begin, wanted, seconds), rng, killed = whole, random.Random(0), 0
    while killed < 10:
        before, process = state(tmp_path), begin(tmp_path)
        while process.poll() is None and state(tmp_path) == before:
            time.sleep(0.005)
        time.sleep(rng.uniform(0, min(seconds / 8, 2)))
        process.kill()
        if process.wait() == 0:
            assert differences(tmp_path, wanted) == []
            shutil.rmtree(tmp_path)
        killed += process.returncode != 0
        assert process.returncode in (0, -9)
    assert begin(tmp_path).wait() == 0
    assert differences(tmp_path, wanted) == []


@pytest.mark.skipif("FISHJAX_SMALL_DISK" not in os.environ, reason="It needs a disk to fill.")
def test_a_full_disk_gets_a_message_and_loses_nothing(whole):
    (begin, wanted, _), disk = whole, Path(os.environ["FISHJAX_SMALL_DISK"])
    ballast, workdir = disk / "ballast", disk / "run"
    try:
        for share in (0.1, 0.5):
            ballast.unlink(missing_ok=True)
            room = int(share * sum(map(len, wanted.values())))
            ballast.write_bytes(bytes(shutil.disk_usage(disk).free - room))
            process = begin(workdir, stderr=subprocess.PIPE)
            said = process.communicate(timeout=120)[1].decode()
            assert process.returncode == 1 and "Free some disk" in said, said
            assert "Traceback" not in said, said
        ballast.unlink()
        assert begin(workdir).wait() == 0
        assert differences(workdir, wanted) == []
    finally:
        ballast.unlink(missing_ok=True)
        shutil.rmtree(workdir, ignore_errors=True)
