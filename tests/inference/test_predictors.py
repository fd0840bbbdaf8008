import json
import shutil

import numpy as np
import pytest

import fishjax
from fishjax.inference import zoom
from fishjax.media import images
from tests.helpers import run


def read(path):
    return images.decode_image(path.read_bytes(), path)


@pytest.fixture
def picture(dataset):
    return read(dataset / "val/images/fish/13.png")


def test_a_moved_model_takes_paths_and_arrays(trained, dataset, picture, tmp_path):
    model = fishjax.load(shutil.copytree(trained / "model", tmp_path / "moved"))
    mask = model.predict(picture)
    assert mask.dtype == bool and mask.shape == (80, 120) and 0 < mask.mean() < 0.5
    for same in (
        dataset / "val/images/fish/13.png",
        picture / 255,
        np.dstack([picture, picture[..., 0]]),
    ):
        np.testing.assert_array_equal(model.predict(same), mask)
    for shape in [(1, 1), (300, 41), (2, 4000, 1)]:
        assert model.predict(np.zeros(shape, np.uint8)).shape == shape[:2]
    for bad in (np.float32(picture), picture[None], picture.transpose(2, 0, 1), picture * np.nan):
        with pytest.raises(fishjax.InputError, match="An image is"):
            model.predict(bad)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.json", b"{", "not valid JSON"),
        ("model.json", b"{}", "format_version"),
        ("model.json", b'{"format_version": 99}', "Upgrade fishjax"),
        ("weights.safetensors", b"cut short", "Cannot read the weights"),
    ],
)
def test_a_damaged_model_is_named(trained, tmp_path, name, content, cause):
    folder = shutil.copytree(trained / "model", tmp_path / "model")
    (folder / name).write_bytes(content)
    with pytest.raises(fishjax.InputError, match=cause):
        fishjax.load(folder)


def test_zooming_sharpens_a_small_shape():
    image = np.zeros((180, 320, 3), np.uint8)
    image[3:33, 100:160] = 255
    image[12:24, 140:160] = 0

    def network(crop):
        return images.resize((np.float32(images.resize(crop, (9, 16))) - 127) / 25, crop.shape[:2])

    first = network(image)
    before, after = (
        np.sum((x > 0) != (image > 0))
        for x in (first, zoom.refine(image, first, network, zoom.ZoomSettings()))
    )
    assert after < 0.6 * before


def test_evaluate_repeats_the_score_of_training(trained, dataset, tmp_path):
    flags = {
        "stage": "evaluate",
        "model": trained / "model",
        "dataset": "masks",
        "data": dataset,
        "workdir": tmp_path,
    }
    assert run(config=None, **flags) == 0
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert scores == json.loads((trained / "metrics.json").read_text())
    assert run("model.threshold=0.95", config=None, **flags) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["recall"] < scores["recall"]


def test_predict_keeps_files_apart_and_redoes_only_what_changed(trained, picture, tmp_path, caplog):
    data, masks = tmp_path / "data", tmp_path / "data/out/masks"
    pictures = {"a.jpg": picture, "a.png": picture[:50], "b #1, 魚/a.png": np.rot90(picture)}
    for name, pixels in pictures.items():
        images.write_image(data / name, pixels)
    (data / "broken.jpg").write_bytes((data / "a.jpg").read_bytes()[:700])
    flags = {
        "config": None,
        "stage": "predict",
        "model": trained,
        "data": data,
        "workdir": data / "out",
    }
    assert run(**flags) == 1
    assert "broken.jpg is damaged" in caplog.text
    model = fishjax.load(trained)
    for name in pictures:
        np.testing.assert_array_equal(
            read(masks / f"{name}.png")[..., 0], 255 * model.predict(data / name)
        )

    def stamps():
        return {
            path.relative_to(masks).as_posix(): path.stat().st_mtime_ns
            for path in masks.rglob("*.png")
        }

    before = stamps()
    assert len(before) == 3
    (data / "broken.jpg").unlink()
    images.write_image(data / "a.png", picture)
    images.write_image(data / "new.png", picture)
    assert run(**flags) == 0
    assert {name for name, stamp in stamps().items() if before.get(name) != stamp} == {
        "a.png.png",
        "new.png.png",
    }

    before = stamps()
    images.write_image(tmp_path / "other/a.jpg", picture[::-1])
    assert run(**flags | {"data": tmp_path / "other"}) == 1
    assert run("model.threshold=0.2", **flags) == 1
    assert stamps() == before
