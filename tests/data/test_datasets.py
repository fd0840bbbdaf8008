import dataclasses
import importlib.util
import shutil
import sys

import numpy as np
import pytest

from fishjax import InputError
from fishjax.data.caches import cache_folder
from fishjax.data.datasets import Dataset
from fishjax.data.frames import Frame
from fishjax.media.images import write_image

needs_tfds = pytest.mark.skipif(not importlib.util.find_spec("array_record"), reason="No TFDS")
TABLE = "ID,habitats,labels\nvalid/a,7,1\nempty/b,7,0\n"


def write_pair(root, name, level=0):
    write_image(root / "images" / f"{name}.jpg", np.full((8, 12, 3), level, np.uint8))
    write_image(root / "masks" / f"{name}.png", np.eye(8, 12, dtype=bool))


@pytest.fixture
def deepfish(tmp_path):
    root = tmp_path / "Segmentation"
    for level, name in enumerate(["valid/a", "empty/b", "valid/c"]):
        write_pair(root, name, 50 * level)
    (root / "train.csv").write_text(TABLE)
    (root / "val.csv").write_text("ID\nvalid/c\n")
    return root


def summary(split):
    return [
        (f.name, f.empty, int(f.image()[0, 0, 0]), m.mask().sum())
        for m in split.masked
        for f in [m.frame]
    ]


@pytest.mark.parametrize("tfds", [False, pytest.param(True, marks=needs_tfds)])
def test_deepfish_in_its_official_layout(deepfish, tfds):
    dataset = Dataset("deepfish", deepfish.parent, tfds)
    assert dataset.splits() == ["train", "val"]
    assert summary(dataset.open_masks("train")) == [
        ("empty/b.jpg", True, 50, 8),
        ("valid/a.jpg", False, 0, 8),
    ]
    with pytest.raises(InputError, match="no test split"):
        dataset.open_masks("test")


@needs_tfds
def test_changed_files_are_prepared_again_and_old_records_go(deepfish):
    def records():
        return len(list(cache_folder().rglob("*.array_record*")))

    before, count = Dataset("deepfish", deepfish).open_masks("val"), records()
    write_pair(deepfish, "valid/c", 200)
    after = Dataset("deepfish", deepfish).open_masks("val")
    assert summary(after) == [("valid/c.jpg", False, 200, 8)]
    assert after.digest != before.digest
    assert records() == count


@needs_tfds
def test_a_builder_works_by_itself_and_without_tensorflow(dataset, tmp_path):
    from fishjax.data.builders import DeepSalmon

    builder = DeepSalmon(dataset, data_dir=tmp_path)
    builder.download_and_prepare()
    assert {name: len(records) for name, records in builder.as_data_source().items()} == {
        "train": 12,
        "val": 6,
    }
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";") + ";;\n\n",
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        "Training frames,,\n\n" + TABLE.replace("ID", '"id"').replace("/", "\\"),
        ",labels,ID\n0,1, valid/a \n1,0,empty/b",
    ],
)
def test_a_table_saved_by_a_spreadsheet_gives_the_same_split(deepfish, text):
    (deepfish / "train.csv").write_bytes(text.encode())
    frames = Dataset("deepfish", deepfish, tfds=False).open_frames("train").frames
    assert [frame.name for frame in frames] == ["empty/b.jpg", "valid/a.jpg"]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"ID\nr\xe9cif", "UTF-8"), (b"ID\nvalid/z\n", "valid/z")]
)
def test_an_unusable_table_is_named_with_the_cause(deepfish, content, cause):
    (deepfish / "train.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"train\.csv.*{cause}"):
        Dataset("deepfish", deepfish).splits()


def test_a_flat_folder_is_split_80_10_10(tmp_path):
    for number in range(20):
        write_pair(tmp_path, number)
    dataset = Dataset("masks", tmp_path)
    names = [{f.frame.name for f in dataset.open_masks(split).masked} for split in dataset.splits()]
    assert list(map(len, names)) == [16, 2, 2]
    assert len(set.union(*names)) == 20


def test_split_folders_may_be_inside_images(tmp_path):
    for name in ("train/a", "train/b", "valid/a"):
        write_pair(tmp_path, name)
    assert [f.frame.name for f in Dataset("masks", tmp_path).open_masks("val").masked] == [
        "valid/a.jpg"
    ]


def test_a_mask_that_is_missing_or_of_another_size_names_both_files(deepfish):
    dataset = Dataset("deepfish", deepfish, tfds=False)
    write_image(deepfish / "masks/valid/a.png", np.zeros((4, 4), bool))
    with pytest.raises(InputError, match=r"a\.jpg is 12x8.*a\.png is 4x4"):
        dataset.open_masks("train")
    (deepfish / "masks/valid/a.png").unlink()
    with pytest.raises(InputError, match=r"a\.jpg has no mask.*a\.png"):
        dataset.open_masks("train", "all_or_none")
    assert [len(frames) for frames in dataset.open_masks("train", "some")[:2]] == [1, 1]
    shutil.rmtree(deepfish / "masks")
    assert not dataset.open_masks("train", "all_or_none").masked


def test_one_mask_for_two_pictures_with_one_stem_is_refused(tmp_path):
    write_pair(tmp_path, "a")
    write_image(tmp_path / "images/a.png", np.zeros((8, 12, 3), np.uint8))
    with pytest.raises(InputError, match="another picture with that stem"):
        Dataset("masks", tmp_path).splits()


@pytest.mark.parametrize("missing", ["array_record", "tensorflow_datasets"])
def test_without_tfds_a_published_set_is_read_from_its_files(deepfish, monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.setitem(sys.modules, "fishjax.data.builders", None)
    assert summary(Dataset("deepfish", deepfish).open_masks("val")) == [
        ("valid/c.jpg", False, 100, 8)
    ]
    with pytest.raises(InputError, match="installed only on Linux"):
        Dataset("deepfish", deepfish, tfds=True).open_masks("val")


@pytest.mark.parametrize("name", ["deepfish", "yolo", "demo"])
def test_frames_for_unsupervised_training_have_no_place_for_a_label(deepfish, name):
    for mask in deepfish.glob("masks/*/*.png"):
        mask.write_bytes(b"Opening this as a mask would fail.")
    (deepfish / "data.yaml").write_text("names: [cod]\ntrain: images")
    (deepfish / "images/valid/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    split = Dataset(name, deepfish, tfds=False).open_frames("train")
    assert split._fields == ("frames", "digest")
    assert {type(frame) for frame in split.frames} == {Frame}
    assert not Frame.__subclasses__()
    fields = " ".join(f"{field.name} {field.type}" for field in dataclasses.fields(Frame))
    assert not any(word in fields.lower() for word in ("mask", "box", "label", "annotations"))
