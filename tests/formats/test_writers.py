import csv
import dataclasses
import math
from fractions import Fraction

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from fishjax.formats import coco, detections, mot, viame, yolo
from fishjax.media.video import VideoHeader
from fishjax.structures import FrameInstances, Instances

CLASSES = "cod", '=a, "b"'
SIZE = 50, 100
FISH = Instances(
    boxes=np.float32([[12, 5.26, 30, 20]]),
    scores=np.float32([0.91237]),
    labels=np.array([1]),
    outlines=[np.float32([[12, 5.26], [42, 5.26], [42, 25.26]])],
    areas=np.array([300.04]),
    lengths=np.array([36.06]),
    track_ids=np.array([7]),
)
BOX_ONLY = Instances(*FISH)
NO_FISH = FISH.select(np.array([False]))


def frame(number=10, rate=25, fish=FISH):
    return FrameInstances(number, float(number / rate), SIZE, fish)


def read_viame(path):
    _, metadata, *rows = csv.reader(path.read_text().splitlines())
    return float(metadata[1].removeprefix("fps: ")), rows


def test_detection_rows_are_rounded_and_leave_empty_what_is_missing():
    start, rest = ("a.mp4", 10, 0.4), (CLASSES[1], 0.9124, 12.0, 5.3, 30.0, 20.0)
    assert list(detections.rows("a.mp4", frame(), CLASSES, outlines=True)) == [
        (*start, 7, *rest, 300.0, 36.1, "12 5.3 42 5.3 42 25.3")
    ]
    assert list(detections.rows("a.mp4", frame(fish=BOX_ONLY), CLASSES)) == [(*start, None, *rest)]
    assert not list(detections.rows("a.mp4", frame(fish=NO_FISH), CLASSES, outlines=True))


def test_mot_counts_frames_and_pixels_from_1(tmp_path):
    mot.write(tmp_path / "a.txt", [frame(5, fish=NO_FISH), frame()])
    assert (tmp_path / "a.txt").read_text() == "11,7,13,6.3,30,20,0.9124,-1,-1,-1\n"


def test_viame_counts_frames_at_the_sampled_rate(tmp_path):
    viame.write_video(tmp_path / "a.csv", [frame()], CLASSES, VideoHeader(Fraction(25)), 5)
    fps, (row,) = read_viame(tmp_path / "a.csv")
    assert fps == 5
    assert row[:9] == ["7", "00:00:00.400000", "2", "12.0", "5.3", "42.0", "25.3", "0.9124", "-1"]
    assert row[9:] == [CLASSES[1], "0.9124", "(poly) 12 5.3 42 5.3 42 25.3"]


@pytest.mark.parametrize("sampled", [0, 0.3, 60])
def test_dive_seeks_to_the_frame_that_was_exported(tmp_path, sampled):
    rate, numbers = Fraction(30000, 1001), [0, 100, 200, 100_000]
    frames = [frame(number, rate) for number in numbers]
    viame.write_video(tmp_path / "a.csv", frames, CLASSES, VideoHeader(rate), sampled)
    fps, rows = read_viame(tmp_path / "a.csv")
    assert fps == float(rate)
    assert [math.ceil(int(row[2]) / fps * rate - 1e-6) for row in rows] == numbers


def test_a_time_lapse_is_exported_at_a_rate_that_dive_accepts(tmp_path):
    rate = Fraction(1, 2)
    viame.write_video(tmp_path / "a.csv", [frame(3, rate)], CLASSES, VideoHeader(rate), 5)
    fps, (row,) = read_viame(tmp_path / "a.csv")
    assert (fps, row[2]) == (1, "6")


def test_viame_is_in_the_square_pixels_that_dive_shows(tmp_path):
    header = VideoHeader(Fraction(25), pixel_shape=Fraction(3, 2))
    viame.write_video(tmp_path / "a.csv", [frame()], CLASSES, header, 5)
    _, (row,) = read_viame(tmp_path / "a.csv")
    assert row[3:7] == ["18.0", "5.3", "63.0", "25.3"]
    assert row[-1] == "(poly) 18 5.3 63 5.3 63 25.3"


def test_stills_keep_their_names_and_are_numbered_in_dive_s_order(tmp_path):
    stills = {"img10.png": FISH, "img2.png": FISH, "img3.png": NO_FISH, "-5m.png": FISH}
    viame.write_stills(tmp_path / "a.csv", [*stills.items(), ("9.png", FISH)], CLASSES)
    numbers = {row[1]: int(row[2]) for row in read_viame(tmp_path / "a.csv")[1]}
    assert numbers == {"9.png": 0, "-5m.png": 1, "img2.png": 2, "img10.png": 4}


def test_pycocotools_opens_a_coco_file(tmp_path):
    images = [
        coco.Image("a.jpg", SIZE, FISH, {"frame": 3}),
        coco.Image("b.jpg", SIZE, NO_FISH),
        coco.Image("c.jpg", SIZE, BOX_ONLY),
    ]
    coco.write(tmp_path / "a.json", images, CLASSES, "A test")
    saved = COCO(tmp_path / "a.json")
    assert saved.imgs[1] == {"id": 1, "file_name": "a.jpg", "height": 50, "width": 100, "frame": 3}
    outlined, boxed = saved.anns[1], saved.anns[2]
    assert saved.cats[outlined["category_id"]]["name"] == CLASSES[1]
    assert (outlined["track_id"], outlined["score"], outlined["area"]) == (7, 0.9124, 300)
    assert int(saved.annToMask(outlined).sum()) == pytest.approx(300, abs=15)
    assert (boxed["image_id"], boxed["bbox"], boxed["area"]) == (3, [12, 5.3, 30, 20], 600)
    coco.write(tmp_path / "a.json", [], CLASSES, "A test")
    assert not COCO(tmp_path / "a.json").anns


def test_yolo_has_a_box_where_there_is_no_outline(tmp_path):
    yolo.write_labels(tmp_path / "a.txt", dataclasses.replace(FISH, outlines=None), SIZE)
    assert (tmp_path / "a.txt").read_text() == "1 0.270000 0.305200 0.300000 0.400000\n"
    yolo.write_description(tmp_path / "data.yaml", ["no", "récif"], {"val"})
    assert yaml.safe_load((tmp_path / "data.yaml").read_bytes()) == {
        "train": "images/val",
        "val": "images/val",
        "names": {0: "no", 1: "récif"},
    }
