"""The detector stage, end to end, on a tiny encoder."""

import json
import shutil
from fractions import Fraction

import cv2
import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict
from orbax.checkpoint.experimental import v1 as ocp

import fishjax
from fishjax import ops
from fishjax.data.datasets import Dataset
from fishjax.inference.model_folder import read_variables
from fishjax.media.files import write_file
from fishjax.media.images import write_image
from fishjax.media.video import VideoHeader, write_video
from fishjax.models.detector import Detector
from fishjax.models.encoders import ENCODERS
from fishjax.models.self_supervised import Autoencoder
from fishjax.models.variables import variable_shapes
from fishjax.training.batches.labelled_fish import square_crops
from tests.helpers import ROOT, arguments, losses, picture, run, start, table
from tests.test_colabs import execute

SPECIES = {"=1+1": (250, 60, 40), "<b>$x_$</b> 魚": (250, 240, 60)}
SWITCHES = [f"detector.{name}=True" for name in ("dae", "cluster", "parts", "layout")]
TINY = {"config": ROOT / "tests" / "tiny_detector.py", "dataset": "yolo"}


def scene(seed):
    """Water with one fish of each species, and their boxes."""
    rng, image, boxes = np.random.default_rng(seed), picture(seed, (96, 128, 3)) // 3 + 30, []
    for colour, side in zip(SPECIES.values(), rng.permutation(2), strict=True):
        x, y, a, b = rng.integers(
            [24 + 64 * side, 20, 13, 9], [40 + 64 * side, 76, 22, 15]
        ).tolist()
        cv2.ellipse(image, (x, y), (a, b), 0, 0, 360, colour, -1)
        boxes.append((x - a, y - b, 2 * a + 1, 2 * b + 1))
    return image, np.float32(boxes)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    root = tmp_path_factory.mktemp("yolo")
    for seed in range(16):
        (image, boxes), split = scene(seed), "train" if seed < 8 else "val"
        write_image(root / "images" / split / f"{seed}.png", image)
        rows = np.hstack([ops.box_centres(boxes), boxes[:, 2:]]) / (128, 96, 128, 96)
        text = "\n".join(" ".join(map(str, [label, *row])) for label, row in enumerate(rows))
        write_file(root / "labels" / split / f"{seed}.txt", text.encode())
    write_file(root / "data.yaml", f"names: {list(SPECIES)}".encode())
    return root


@pytest.fixture(scope="module")
def detector(labelled, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("detector")
    assert run(data=labelled, workdir=workdir, **TINY) == 0
    return workdir


def checkpoint(workdir, phase):
    with ocp.training.Checkpointer(workdir / "checkpoints" / phase) as checkpointer:
        return checkpointer.load()


def test_eight_pictures_teach_it_and_evaluate_repeats_the_score(detector, labelled, tmp_path):
    scores = json.loads((detector / "metrics.json").read_text())
    assert scores["map50"] > 85 and scores["mmr"] < 20 and scores["any_fish_ap50"] > 85
    assert [(r["label"], r["boxes"]) for r in table(detector / "species.csv")] == [
        ("<b>$x_$</b> 魚", "8"),
        ("'=1+1", "8"),
    ]
    assert {"pr_curve.png", "miss_rate.png", "predictions.png"} <= {
        p.name for p in detector.iterdir()
    }
    assert run(stage="evaluate", model=detector, data=labelled, workdir=tmp_path, **TINY) == 0
    assert json.loads((tmp_path / "metrics.json").read_text()) == scores


def test_a_survey_votes_on_species_along_each_track(detector, tmp_path):
    frames = [(Fraction(n, 5), np.roll(scene(2)[0], n, 1)) for n in range(6)]
    write_video(tmp_path / "data/a.mp4", frames, VideoHeader(Fraction(5)))
    assert (
        run(config="survey", model=detector, data=tmp_path / "data", workdir=tmp_path / "out") == 0
    )
    labels = ["<b>$x_$</b> 魚", "'=1+1"]
    assert {r["label"]: r["maxn"] for r in table(tmp_path / "out/maxn.csv")} == dict.fromkeys(
        labels, "1"
    )
    assert sorted(r["label"] for r in table(tmp_path / "out/tracks.csv")) == sorted(labels)
    assert "<b>$x_$" not in (tmp_path / "out/report.html").read_text("utf-8")


def test_the_notebook_on_species(detector, labelled, tmp_path, capsys):
    shutil.copytree(detector, tmp_path / "detector")  # So that it has nothing left to train.
    execute(
        "species",
        DATASET="yolo",
        DATA=labelled,
        WORKDIR=tmp_path,
        FLAGS=arguments(config=TINY["config"]),
    )
    assert "=1+1 0." in capsys.readouterr().out
    assert len(list(tmp_path.glob("clear/enhanced/**/*.png"))) == 16


@pytest.mark.parametrize("margin", [0, 60])
def test_boxes_come_back_in_the_pictures_own_pixels(detector, margin):
    model, (image, boxes) = fishjax.load(detector), scene(3)
    found = model.predict(
        np.pad(
            image[: 96 - margin // 6].repeat(5, 0).repeat(5, 1),
            ((0, 0), (0, margin), (0, 0)),
            "edge",
        )
    )
    for name, overlaps in zip(SPECIES, ops.box_iou(5 * boxes, found.boxes), strict=True):
        assert overlaps.max() > 0.5 and model.classes[found.labels[overlaps.argmax()]] == name
    assert len(model.predict(np.full((1, 300), 60, np.uint8)).scores) == 0


def test_predict_writes_species_for_video_and_stills(detector, tmp_path):
    image, boxes = scene(2)
    big = image.repeat(2, 0).repeat(2, 1)
    write_video(
        tmp_path / "data/a.mp4",
        [(Fraction(n, 10), big) for n in range(4)],
        VideoHeader(Fraction(10)),
    )
    write_image(tmp_path / "data/b.png", big)
    flags = {
        "stage": "predict",
        "model": detector,
        "data": tmp_path / "data",
        "workdir": tmp_path / "out",
    }
    assert run("video.fps=0", config=None, **flags) == 0
    rows = table(tmp_path / "out/detections.csv")
    assert list(rows[0]) == [
        "file",
        "frame",
        "time_s",
        "track",
        "label",
        "score",
        "x",
        "y",
        "w",
        "h",
    ]
    red = [row for row in rows if row["label"] == "'=1+1" and float(row["score"]) > 0.5]
    assert [(r["file"], r["frame"], r["time_s"]) for r in red] == [
        *(("a.mp4", str(n), str(n / 10)) for n in range(4)),
        ("b.png", "0", "0.0"),
    ]
    assert ops.box_iou(np.float32([[r[k] for k in "xywh"] for r in red]), 2 * boxes[:1]).min() > 0.5


def test_the_feature_module_feeds_the_detector_alike_on_any_devices(labelled, tmp_path):
    # The detector's rate is too small to move a weight, so its encoder is the one it was handed.
    settings = *SWITCHES, "train.steps=2", "train.learning_rate=1e-20", "detector.paste=0"
    one, three = tmp_path / "one", tmp_path / "three"
    process = start(*settings, devices=3, data=labelled, workdir=three, **TINY)
    assert run(*settings, data=labelled, workdir=one, **TINY) == 0
    assert process.wait() == 0
    for phase in ("dae", "cluster", "detector"):
        np.testing.assert_allclose(losses(three, phase)[:2], losses(one, phase)[:2], rtol=0.05)
    np.testing.assert_allclose(losses(three, "dae")[:5], losses(one, "dae")[:5], rtol=1e-4)

    clustered = checkpoint(one, "cluster")
    variables = read_variables(one / "model")
    stem = "variables.params.encoder.stem.kernel"
    np.testing.assert_array_equal(variables["params"]["encoder"]["stem"]["kernel"], clustered[stem])
    np.testing.assert_allclose(
        np.linalg.norm(variables["parts"]["prototypes"], axis=1), 1, atol=1e-5
    )
    assert (one / "parts.png").exists()

    denoiser = {
        name.removeprefix("variables."): x
        for name, x in checkpoint(one, "dae").items()
        if name.startswith("variables.")
    }
    val = Dataset("yolo", labelled).open_boxes("val").frames
    clean = np.float32(square_crops(val, 16, 64)) / 255
    noisy = clean * (np.random.default_rng(0).random(clean.shape) > 0.3)
    network = Autoencoder(ENCODERS["tiny_mobilenet"])
    rebuilt = jax.jit(network.apply)(unflatten_dict(denoiser, "."), noisy)
    errors = [np.square(guess - clean).mean() for guess in (rebuilt, noisy, clean.mean(0))]
    assert errors[0] < min(errors[1:])


@pytest.mark.parametrize("name", ["dinov2_small", "mit_b0", "mobilenet_v3"])
def test_every_kind_of_encoder_serves_the_detector(name):
    network, step = Detector(ENCODERS[name], 3), ENCODERS[name].multiple
    images = np.zeros((2, 5 * step, 7 * step, 3), np.uint8)
    assert jax.eval_shape(network.apply, variable_shapes(network), images).boxes.shape == (
        2,
        300,
        4,
    )


def test_the_wrong_kind_of_model_or_data_is_refused(detector, labelled, dataset, tmp_path, capsys):
    for flags, message in [
        (TINY | {"dataset": "masks", "data": dataset}, "needs boxes"),
        ({"stage": "supervised", "dataset": "yolo", "data": labelled}, "--config=detector"),
        ({"stage": "stage2", "model": detector}, "is a detector"),
    ]:
        assert run(workdir=tmp_path / "out", **flags) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
