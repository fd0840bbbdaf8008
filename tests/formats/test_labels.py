import importlib.util
import json
import unicodedata
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from fishjax import InputError
from fishjax.data.datasets import Dataset
from fishjax.formats import viame
from fishjax.media.files import write_file
from fishjax.media.images import write_image
from fishjax.media.video import VideoHeader, write_video
from fishjax.structures import FrameInstances, Instances
from tests.helpers import picture

BLANK = np.zeros((50, 100, 3), np.uint8)
YAML = "train: C:\\Users\\a\\set\\train\\images\nval: ../valid/images\ntest: ../test/images\n"
VOC = """<annotation>
<filename>old name.jpg</filename><size><width>{}</width><height>{}</height></size>
<object><name> cod </name><difficult>0</difficult>
<bndbox><xmin>{}</xmin><ymin>5</ymin><xmax>30.0</xmax><ymax>25</ymax></bndbox></object>
</annotation>"""


def boxes(split):
    return {
        frame.frame.name: [
            (split.classes[label] if label >= 0 else None, *np.round(box, 2).tolist())
            for box, label, _ in zip(*frame.annotations, strict=True)
        ]
        for frame in split.frames
    }


def yolo(root, text, names="names: [cod, no]"):
    for name in ("train/images/a.jpg", "train/images/b.jpg", "valid/images/a.jpg"):
        write_image(root / name, BLANK)
    write_file(root / "data.yaml", (YAML + names).encode())
    write_file(root / "train/labels/a.txt", text if isinstance(text, bytes) else text.encode())
    write_file(root / "train/labels/lost.txt", b"0 0.5 0.5 0.1 0.1")
    return Dataset("yolo", root)


@pytest.mark.parametrize("names", ["names: [cod, no]", "names:\r\n  0: cod\r\n  1: 'no'\r\n"])
def test_yolo_as_it_is_exported(tmp_path, names):
    lines = "\ufeff0 .2 .3 .2 .4\r\n\r\n1 .9 .1 1.03 .1 1.03 .5\r\n0 .2 .3 .2 .4\r\n0 .5 .5 0 0"
    dataset = yolo(tmp_path, lines, names)
    assert dataset.splits() == ["train", "val"]
    split = dataset.open_boxes("train")
    assert boxes(split) == {
        "train/images/a.jpg": [("cod", 10, 5, 20, 20), ("no", 90, 5, 10, 20)],
        "train/images/b.jpg": [],
    }
    left_out = {what: n for what, n in split.notes.items() if what.startswith("boxes")}
    assert sorted(left_out.values()) == [1, 1, 1, 1]  # Duplicate, no area, clipped, no picture.


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"0 20 15 20 20", "pixels"),
        (b"0 0,2 0,3 0,2 0,4", "must be a number"),
        (b"0 nan 0.3 0.2 0.4", "must be a number"),
        (b"2 0.2 0.3 0.2 0.4", "not among"),
        (b"0 0.2 0.3", "a line is"),
        (b"\xff\xfe0\x00", "UTF-8"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"a\.txt, line 2: .*{cause}"):
        yolo(tmp_path, b"\n" + line).splits()


def test_yolo_beside_its_pictures_with_a_class_list(tmp_path):
    write_image(tmp_path / "a.b.png", BLANK)
    write_file(tmp_path / "a.b.txt", b"1 0.2 0.3 0.2 0.4")
    write_file(tmp_path / "classes.txt", b"cod\r\nsea bass\r\n")
    assert boxes(Dataset("yolo", tmp_path).open_boxes("train")) == {
        "a.b.png": [("sea bass", 10, 5, 20, 20)]
    }


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_yolo_label_files_may_have_percent_encoded_names(tmp_path, caplog, form):
    name = unicodedata.normalize(form, "images/train/baie d'é 1.png")
    for image in (name, "images/train/water.png"):
        write_image(tmp_path / image, BLANK)
    write_file(tmp_path / "labels/train/baie%20d%27%C3%A9%201.txt", b"0 0.2 0.3 0.2 0.4")
    write_file(tmp_path / "classes.txt", b"cod")
    assert boxes(Dataset("yolo", tmp_path).open_boxes("train")) == {
        name: [("cod", 10, 5, 20, 20)],
        "images/train/water.png": [],
    }
    assert "taken to be empty: images/train/water.png" in caplog.text


def coco(root, *annotations, split="train"):
    write_image(root / f"{split}2017/a.jpg", BLANK)
    content = {
        "images": [
            {"id": 7, "file_name": "a.jpg", "width": 100, "height": 50},
            {"id": 9, "file_name": "gone.jpg"},
        ],
        "categories": [{"id": 0, "name": "dummy"}, {"id": 3, "name": "cod"}],
        "annotations": [{"image_id": 7, "category_id": 3} | a for a in annotations],
    }
    write_file(
        root / f"annotations/instances_{split}2017.json", json.dumps(content).encode("utf-8-sig")
    )
    return Dataset("coco", root)


def test_coco_keeps_every_box_or_counts_it(tmp_path):
    coco(tmp_path, split="val")
    dataset = coco(
        tmp_path,
        {"bbox": [10, 5, 20, 20], "segmentation": [[1, 1]]},
        {"segmentation": [[2, 3, 12, 3, 12, 9]]},
        {"segmentation": {"size": [50, 100], "counts": [52, 4, 4944]}, "iscrowd": 1},
        {"bbox": [1, 1, 5, 5], "image_id": 9},
    )
    split = dataset.open_boxes("train")
    assert split.classes == ("cod",)
    assert boxes(split) == {
        "train2017/a.jpg": [("cod", 10, 5, 20, 20), ("cod", 2, 3, 10, 6), ("cod", 1, 2, 1, 4)]
    }
    assert split.frames[0].annotations.crowd.tolist() == [False, False, True]
    assert split.notes["boxes left out: no picture"] == 1
    assert boxes(dataset.open_boxes("val")) == {"val2017/a.jpg": []}


def test_a_rotated_box_becomes_the_upright_box_around_it(tmp_path):
    rotated = [{"bbox": [30, 20, 40, 10], "attributes": {"rotation": r}} for r in (0, 270, 30.0)]
    assert boxes(coco(tmp_path, *rotated).open_boxes("train"))["train2017/a.jpg"] == [
        pytest.approx(("cod", *box), abs=0.01)
        for box in ((30, 20, 40, 10), (45, 5, 10, 40), (30.18, 10.67, 39.64, 28.66))
    ]


def test_voc_and_viame_boxes_may_be_rotated_too(tmp_path):
    rotation = (
        "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    )
    write_image(tmp_path / "a.jpg", BLANK)
    write_file(
        tmp_path / "a.xml", VOC.format(0, 0, 20).replace("</obj", f"{rotation}</obj").encode()
    )
    write_file(tmp_path / "b.csv", b"1,a.jpg,0,20,5,30,25,1,-1,cod,1,(atr) rotation -1.5707963")
    for dataset in ("voc", "viame"):
        split = Dataset(dataset, tmp_path).open_boxes("train")
        assert boxes(split) == {"a.jpg": [("cod", 15, 10, 20, 10)]}


def test_a_cvat_mask_is_one_fish_unless_it_is_marked_as_a_crowd(tmp_path):
    masks = [
        {"segmentation": {"size": [50, 100], "counts": [n, 4, 4996 - n]}, "iscrowd": 1} | fields
        for n, fields in [
            (0, {"attributes": {"occluded": False}}),
            (50, {"attributes": {"occluded": False, "is_crowd": True}}),
            (100, {}),
        ]
    ]
    (frame,) = coco(tmp_path, *masks).open_boxes("train").frames
    assert frame.annotations.crowd.tolist() == [False, True, True]


@pytest.mark.parametrize(
    "outline",
    [
        [[]],
        [[9, 9]],
        [[9, 9, 20, 9]],
        [[1, 1, 8, 4, 22, 10]],
        {"size": [50, 100], "counts": [5000]},
    ],
    ids=["no point", "one point", "two points", "a line", "an empty mask"],
)
def test_a_fish_whose_outline_has_no_area_is_never_background(tmp_path, caplog, outline):
    faulty = {"bbox": [10, 5, 20, 20], "segmentation": outline}
    with pytest.raises(InputError, match=r"json: a fish's outline has no area in train2017/a\.jpg"):
        coco(tmp_path, faulty).open_masks("train")

    whole = {"image_id": 9, "segmentation": [[0, 0, 10, 0, 10, 5, 0, 5], [30, 30]]}
    write_image(tmp_path / "train2017/gone.jpg", BLANK)
    dataset = coco(tmp_path, faulty, whole)
    masked, unlabelled, _ = dataset.open_masks("train")
    assert [(one.frame.name, one.mask().sum()) for one in masked] == [("train2017/gone.jpg", 50)]
    assert not unlabelled
    assert "a.jpg. Pictures left out for this: 1" in caplog.text
    assert boxes(dataset.open_boxes("train"))["train2017/a.jpg"] == [("cod", 10, 5, 20, 20)]


def test_bad_coco_is_named(tmp_path):
    with pytest.raises(InputError, match=r"json, annotations\[0\]: bbox"):
        coco(tmp_path, {"bbox": [1, 2]}).splits()
    write_file(tmp_path / "annotations/instances_train2017.json", b'{\n"annotations": [,]}')
    with pytest.raises(InputError, match="json, line 2"):
        Dataset("coco", tmp_path).splits()


def test_voc_pairs_by_file_name_and_counts_what_has_no_picture(tmp_path):
    write_image(tmp_path / "train/a.b.JPG", BLANK)
    write_file(tmp_path / "train/a.b.xml", VOC.format(0, 0, 10).encode("utf-16"))
    write_file(tmp_path / "train/lost.xml", VOC.format(100, 50, 10).encode())
    split = Dataset("voc", tmp_path).open_boxes("train")
    assert boxes(split) == {"train/a.b.JPG": [("cod", 10, 5, 20, 20)]}
    assert split.notes["boxes left out: no picture"] == 1


def test_voc_in_its_official_layout(tmp_path):
    for name, split in (("1", "train"), ("2", "val")):
        write_image(tmp_path / f"JPEGImages/{name}.jpg", BLANK)
        write_file(tmp_path / f"Annotations/{name}.xml", VOC.format(100, 50, 10).encode())
        write_file(tmp_path / f"ImageSets/Main/{split}.txt", f"{name}\r\n".encode())
    assert list(boxes(Dataset("voc", tmp_path).open_boxes("val"))) == ["JPEGImages/2.jpg"]


def test_voc_passes_over_the_drawn_copies_and_masks_of_labelme(tmp_path):
    for name in ("JPEGImages/a.jpg", "AnnotationsVisualization/a.jpg", "SegmentationClass/a.png"):
        write_image(tmp_path / name, BLANK)
    write_file(tmp_path / "Annotations/a.xml", VOC.format(100, 50, 10.25).encode())
    split = Dataset("voc", tmp_path).open_boxes("train")
    assert boxes(split) == {"JPEGImages/a.jpg": [("cod", 10.25, 5, 19.75, 20)]}
    assert not split.notes


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_exif_rotation_stay_on_their_fish(tmp_path, orientation):
    stored, exif = BLANK.copy(), Image.Exif()
    stored[5:25, 10:30], exif[0x0112] = 255, orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    write_file(tmp_path / "a.xml", VOC.format(100, 50, 10).encode())
    (frame,) = Dataset("voc", tmp_path).open_boxes("train").frames
    x, y, width, height = frame.annotations.boxes[0].astype(int)
    assert frame.frame.image()[y : y + height, x : x + width].min() > 200


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VOC.format(100, 50, "ten"), r"a\.xml, line 4: <xmin>"),
        (VOC.format(100, 50, 10)[:-5], r"a\.xml, line 5"),
        (VOC.format(640, 480, 10), r"a\.xml is for a picture of 640x480.*a\.jpg is 100x50"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "entities"),
        ("<a>" * 1000, "nested"),
    ],
)
def test_bad_voc_is_named(tmp_path, content, message):
    write_image(tmp_path / "a.jpg", BLANK)
    write_file(tmp_path / "a.xml", content.encode())
    with pytest.raises(InputError, match=message):
        Dataset("voc", tmp_path).open_boxes("train")


@pytest.fixture
def lifeclef(tmp_path):
    def clip(folder, name, key, species):
        frames = [(Fraction(n, 25), picture() // 2 + n) for n in range(60)]
        write_video(tmp_path / folder / "videos" / f"{name}.mp4", frames, VideoHeader(Fraction(25)))
        labelled = "".join(
            f'<frame id="{n}"><object {key}="{s}" x="-2" y="3" w="10" h="8"/></frame>'
            for n, s in species.items()
        )
        write_file(
            tmp_path / folder / "gt" / f"{name}.xml", f'<video id="x">{labelled}</video>'.encode()
        )

    spellings = {
        0: "Chaetodon Lununatus",
        30: "Plectrogly-Phidodon Dickii",
        59: "chaetodon LUNULATUS",
        60: "NULL",
    }
    clip("training_set", "aa#1", "fish_species", spellings)
    clip("training_set", "bb#1", "fish_species", {})
    clip("test_set", "sub_cc#1", "species_name", {4: "NULL", 5: "Chaetodon Lunulatus"})
    return tmp_path


@pytest.mark.parametrize("tfds", [False, *[True] * bool(importlib.util.find_spec("array_record"))])
def test_lifeclef_and_its_quirks(lifeclef, tfds):
    dataset = Dataset("lifeclef", lifeclef, tfds)
    train, test = dataset.open_boxes("train"), dataset.open_boxes("test")
    assert train.classes == ("Chaetodon lunulatus", "Plectroglyphidodon dickii")
    assert [found for (found,) in boxes(train).values()] == [
        (train.classes[i], 0, 3, 8, 8) for i in (0, 1, 0)
    ]
    levels = [frame.frame.image().mean() - (picture() // 2).mean() for frame in train.frames]
    np.testing.assert_allclose(levels, [0, 30, 59], atol=2)
    assert train.frames[0].frame.plate().shape == (32, 48, 3)
    assert train.notes["boxes left out: the video has no such frame"] == 1
    assert [found[0][0] for found in boxes(test).values()] == [None, "Chaetodon lunulatus"]


def test_the_mixed_protocol_splits_the_training_frames_in_three(lifeclef):
    dataset = Dataset("lifeclef", lifeclef, False, "mixed")
    names = [
        frame.frame.name
        for split in ("train", "val", "test")
        for frame in dataset.open_boxes(split).frames
    ]
    assert sorted(names) == [f"training_set/videos/aa#1.mp4/{n:06}" for n in (0, 30, 59)]


def blank_video(path, rate=25, pixel_shape=1):
    header = VideoHeader(Fraction(rate), pixel_shape=Fraction(pixel_shape))
    write_video(path, [(Fraction(n, rate), BLANK) for n in range(20)], header)
    return header


def viame_rows(*places):
    return "".join(f"1,{place},10,5,30,25,1,-1,cod,1\n" for place in places)


VIAME = """# 1: Detection or Track-id,2: Video or Image Identifier
# metadata,Fps: 5
7,00:00:00.4,2,10.5,5,50,45,1,-1,cod,0.9,(poly) 10 5 50 5 50 45 10 45,(hole) 20 9 30 9 30 19 20 19
"""


@pytest.mark.parametrize(
    "saved",
    [
        VIAME,
        "\ufeff" + VIAME.replace("\n", ",,\r\n") + ",,,,\r\n\r\n",
        VIAME.replace(",", ";").replace(".", ",") + "\n",
        "Dive 3\n\n" + VIAME.replace(",", "\t"),
    ],
    ids=["dive", "excel", "decimal commas", "title and tabs"],
)
def test_viame_as_dive_and_spreadsheets_save_it(tmp_path, saved):
    blank_video(tmp_path / "a.mp4")
    write_file(tmp_path / "a.csv", saved.encode())
    dataset = Dataset("viame", tmp_path)
    assert boxes(dataset.open_boxes("train")) == {"a.mp4/000010": [("cod", 10.5, 5, 39.5, 40)]}
    assert dataset.open_masks("train").masked[0].mask().sum() == 40 * 40 - 10 * 10


@pytest.mark.parametrize(
    "text",
    [
        "#meta fps=10\n" + viame_rows(",1", ",4"),
        '# metadata,"FPS: ""10.0"""\n' + viame_rows(",1", ",4"),
        viame_rows("00:00:00.100000,1", "00:00:00.400000,4"),
        viame_rows("0:00:00.1,3", "0:00:00.4,12"),
        viame_rows("a.mp4,3", "a.mp4,12"),
    ],
    ids=["older DIVE", "quoted rate", "times alone", "times at the full rate", "neither"],
)
def test_viame_rows_go_on_the_frames_that_were_annotated(tmp_path, text):
    blank_video(tmp_path / "train/a.mp4", rate=30)
    write_file(tmp_path / "train/a.csv", text.encode())
    names = list(boxes(Dataset("viame", tmp_path).open_boxes("train")))
    assert names == ["train/a.mp4/000003", "train/a.mp4/000012"]


@pytest.mark.parametrize("places", [("00:00.1,1", "00:00.4,4"), ("0:00:00,4", "0:00:01,6")])
def test_viame_with_no_rate_and_times_rounded_by_a_spreadsheet_is_refused(tmp_path, places):
    blank_video(tmp_path / "a.mp4", rate=10)
    write_file(tmp_path / "a.csv", viame_rows(*places).encode())
    with pytest.raises(InputError, match=r"a\.csv, line 1: the file gives no frame rate"):
        Dataset("viame", tmp_path).splits()


@pytest.mark.parametrize("name", ["annotations.viame.csv", "computed_tracks.csv", "{}_tracks.csv"])
def test_viame_under_a_stock_name_labels_the_video_beside_it(tmp_path, name):
    for dive in ("north", "south"):
        blank_video(tmp_path / f"train/{dive}/{dive}_1.mp4")
        write_file(tmp_path / "train" / dive / name.format(f"{dive}_1"), VIAME.encode())
    names = list(boxes(Dataset("viame", tmp_path).open_boxes("train")))
    assert names == ["train/north/north_1.mp4/000010", "train/south/south_1.mp4/000010"]


def test_viame_is_never_put_on_a_video_by_guessing(tmp_path):
    blank_video(tmp_path / "a.mp4")
    write_file(tmp_path / "other.csv", VIAME.encode())
    with pytest.raises(InputError, match="no VIAME CSV whose video"):
        Dataset("viame", tmp_path).splits()
    blank_video(tmp_path / "b.mp4")
    write_file(tmp_path / "annotations.viame.csv", VIAME.encode())
    with pytest.raises(InputError, match="any video beside it"):
        Dataset("viame", tmp_path).splits()


@pytest.mark.parametrize(
    ("rate", "pixel_shape", "fps"), [(25, "4/3", 5), (25, 1, 0.3), (Fraction(1, 2), 1, 5)]
)
def test_a_viame_export_reads_back_as_it_was_written(tmp_path, rate, pixel_shape, fps):
    header = blank_video(tmp_path / "a.mp4", rate, pixel_shape)
    outline = np.float32([[12, 5], [42, 5], [42, 25], [12, 25]])
    box, one = np.float32([[12, 5, 30, 20]]), np.ones(1, int)
    fish = Instances(box, np.ones(1), one, [outline], track_ids=one)
    frame = FrameInstances(10, float(10 / rate), BLANK.shape[:2], fish)
    viame.write_video(tmp_path / "a.csv", [frame], ["cod", "-ling, blue"], header, fps)
    dataset = Dataset("viame", tmp_path)
    assert boxes(dataset.open_boxes("train")) == {
        "a.mp4/000010": [pytest.approx(("-ling, blue", 12, 5, 30, 20), abs=0.06)]
    }
    assert dataset.open_masks("train").masked[0].mask().sum() == 30 * 20
