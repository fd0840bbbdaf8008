import numpy as np
import yaml
from pycocotools import mask as rle
from pycocotools.coco import COCO

from fishjax.formats import yolo
from fishjax.formats.masks import to_instances
from fishjax.media import images
from tests.helpers import run


def from_yolo(line, height, width):
    label, *values = line.split()
    assert label == "0"
    points = np.float64(values).reshape(-1, 2)
    assert 0 <= points.min() <= points.max() <= 1
    return rle.decode(rle.frPyObjects([(points * (width, height)).ravel()], height, width))[..., 0]


def test_coco_and_yolo_describe_the_same_fish(tmp_path):
    cutout = np.zeros((30, 60, 4), np.uint8)
    cutout[5:25, 5:55] = 255, 0, 255, 255
    (tmp_path / "fish").mkdir()
    images.Image.fromarray(cutout).save(tmp_path / "fish/a.png")
    images.write_image(tmp_path / "water.png", np.zeros((60, 90, 3), np.uint8))
    for kind in ("coco", "yolo"):
        settings = f"generate.format={kind}", "stage1.match=none", "stage1.lighting=False"
        flags = {"stage": "generate", "cutouts": tmp_path / "fish", "data": tmp_path / "water.png"}
        assert run(*settings, workdir=tmp_path / kind, **flags) == 0
        assert (tmp_path / kind / "contact_sheet.png").exists()

    coco = COCO(tmp_path / "coco/annotations.json")
    folders = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert [len(list((tmp_path / "yolo" / folders[s]).iterdir())) for s in ("train", "val")] == [
        5,
        1,
    ]
    assert len(coco.imgs) == 6
    for number, about in coco.imgs.items():
        image = images.decode_image(
            (tmp_path / "coco/images" / about["file_name"]).read_bytes(), "x"
        )
        masks = [coco.annToMask(fish) for fish in coco.imgToAnns[number]]
        assert np.mean(np.any(masks, 0) != (image[..., 0] > 115)) < 0.02
        (labels,) = tmp_path.glob(f"yolo/labels/*/{number:06}.txt")
        for line, mask in zip(labels.read_text().splitlines(), masks, strict=True):
            assert np.sum(from_yolo(line, *mask.shape) != mask) <= 0.02 * mask.sum() + 2


def test_a_yolo_polygon_keeps_pieces_and_holes(tmp_path):
    mask = np.zeros((20, 30), bool)
    mask[2:12, 0:10] = mask[14:20, 20:30] = mask[0, 29] = True
    mask[5:8, 3:6] = False
    yolo.write_labels(tmp_path / "a.txt", to_instances([mask]), mask.shape)
    np.testing.assert_array_equal(from_yolo((tmp_path / "a.txt").read_text(), 20, 30), mask)


def test_the_demo_needs_no_config_or_data(tmp_path):
    small = "generate.count=2", "generate.height=64", "generate.width=96"
    assert run(*small, config=None, stage="generate", workdir=tmp_path) == 0
    assert len(COCO(tmp_path / "annotations.json").anns) >= 2
