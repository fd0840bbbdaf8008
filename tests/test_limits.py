"""Input that is too large, or malicious."""

import json
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
from pycocotools import mask as rle

import fishjax
from fishjax.data import caches
from fishjax.data.datasets import Dataset
from fishjax.media import images
from fishjax.media.files import write_file
from tests.helpers import ROOT, picture, run

BLANK = np.zeros((40, 60, 3), np.uint8)
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
CAPPED = """
import pathlib, resource, sys
from fishjax import InputError
from fishjax.data.datasets import Dataset

used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + (500 << 20),) * 2)
for root in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        Dataset(root.name.split()[0], root).open_boxes("train")
    except InputError as error:
        print(root.name, "|", error)
"""


def coco(root, name="a.png", label="cod", **annotation):
    content = {
        "images": [{"id": 1, "file_name": name}],
        "categories": [{"id": 1, "name": label}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 10]} | annotation],
    }
    images.write_image(root / "a.png", BLANK)
    write_file(root / "train.json", json.dumps(content).encode())
    return Dataset("coco", root)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_each_limit_is_a_refusal_under_a_memory_cap(tmp_path):
    names = {"data.yaml": "names: [cod]"}
    cases = {
        "coco large": ({"train.json": 2 << 30}, "limit of 1024 MB"),
        "coco nested": ({"train.json": "[" * 10**6}, "nested too deeply"),
        "voc entities": ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}, "entities"),
        "voc large": ({"a.xml": 65 << 20}, "limit of 64 MB"),
        "voc nested": ({"a.xml": "<a>" * 10**6}, "limit of 32"),
        "yolo aliases": ({"data.yaml": ALIASES + "names: [*a11]"}, "where a name"),
        "yolo crowded": (names | {"a.txt": "0 .5 .5 .1 .1\n" * 10**6}, "limit of 2000 boxes"),
        "yolo nested": ({"data.yaml": "names: " + "[" * 1000}, "nested too deeply"),
        "yolo picture": (names | {"a.txt": "0 .5 .5 .1 .1"}, "limit of 160 megapixels"),
    }
    for case, (files, _) in cases.items():
        images.write_image(tmp_path / case / "a.png", BLANK)
        for name, content in files.items():
            with (tmp_path / case / name).open("w") as file:
                file.truncate(content) if isinstance(content, int) else file.write(content)
    huge = bytearray(images.encode_image(BLANK, ".bmp"))
    huge[18:26] = (30_000).to_bytes(4, "little") * 2
    (tmp_path / "yolo picture/a.png").write_bytes(huge)
    output = subprocess.check_output(
        [sys.executable, "-c", CAPPED, tmp_path], cwd=ROOT, text=True, timeout=60
    )
    refusals = dict(line.split(" | ") for line in output.splitlines())
    assert [case for case, (_, cause) in cases.items() if cause not in refusals[case]] == []


@pytest.mark.parametrize("size", [(4320, 7680), (6336, 9504)])
def test_8k_frames_and_60_megapixel_stills_work(trained, tmp_path, size):
    images.write_image(tmp_path / "a.jpg", images.resize(picture(), size))
    assert (
        run(stage="predict", model=trained, data=tmp_path / "a.jpg", workdir=tmp_path / "out") == 0
    )
    assert images.image_size((tmp_path / "out/masks/a.jpg.png").read_bytes(), "") == size


def test_no_name_in_a_label_file_leads_out_of_the_workdir(trained, tmp_path):
    data, workdir = tmp_path / "a/b/data", tmp_path / "a/b/out"
    coco(data, "../../../a.png", "../../cod")
    before = set(tmp_path.rglob("*"))
    for stage in ("evaluate", "predict"):
        assert run(stage=stage, model=trained, dataset="coco", data=data, workdir=workdir) == 0
    assert (workdir / "masks/a.png.png").exists()
    assert all(path.is_relative_to(workdir) for path in set(tmp_path.rglob("*")) - before)


def test_a_model_folder_cannot_run_code(trained, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    write_file(tmp_path / "model.json", (trained / "model/model.json").read_bytes())
    write_file(tmp_path / "weights.safetensors", pickle.dumps(Trap()))
    with pytest.raises(fishjax.InputError, match="Cannot read the weights"):
        fishjax.load(tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_run_lengths_are_read_and_those_cut_short_are_refused(tmp_path):
    mask = picture(0, BLANK.shape)[..., 0] > 128
    text = rle.encode(np.asfortranarray(mask))["counts"].decode()
    whole = coco(tmp_path, segmentation={"size": mask.shape, "counts": text})
    np.testing.assert_array_equal(whole.open_masks("train").masked[0].mask(), mask)
    with pytest.raises(fishjax.InputError, match="do not cover"):
        coco(tmp_path, segmentation={"size": mask.shape, "counts": text[:20]}).open_masks("train")


def test_prepared_datasets_go_oldest_first_unless_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("FISHJAX_CACHE", str(tmp_path))
    for days, name in ((9, "oldest"), (5, "older"), (0.1, "in use")):
        write_file(
            (folder := caches.dataset_folder(name)) / "content/set/1.0.0/records", bytes(100)
        )
        os.utime(folder, (time.time() - days * 86400,) * 2)
    for most, left in ((250, {"older", "in use", "new"}), (0, {"in use", "new"})):
        assert {path.name for path in caches.dataset_folder("new", most).parent.iterdir()} == left
