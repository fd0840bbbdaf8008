"""Distilling a teacher into a SegFormer."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fishjax
from fishjax.data.frames import Frame
from fishjax.inference import model_folder
from fishjax.media.images import encode_image, resize
from fishjax.models.layers import normalise
from fishjax.training import loop, segformer
from fishjax.training.batches.segmenter import TrainingFrame
from fishjax.training.batches.student import StudentBatches
from tests.helpers import picture, run


def labelled(image, confidence):
    return TrainingFrame(Frame("a", lambda: encode_image(image, ".png")), lambda: confidence)


def test_the_stem_gives_faint_detail_as_much_variance_as_the_waters_colour():
    colours = np.random.default_rng(0).integers(40, 200, (24, 3), np.uint8)
    murky = [picture(seed, (64, 96, 3)) // 16 + colour for seed, colour in enumerate(colours)]
    stem = segformer.whitening_stem(murky, (7, 7, 3, 16))
    layout = "NHWC", "HWIO", "NHWC"
    outputs = stem["bias"] + jax.lax.conv_general_dilated(
        normalise(np.stack(murky)), stem["kernel"], (4, 4), "VALID", dimension_numbers=layout
    )
    within_pictures, overall = outputs.var((1, 2)).mean(0).sum(), outputs.var((0, 1, 2)).sum()
    assert within_pictures > 0.5 * overall
    assert np.abs(outputs.mean((0, 1, 2))).max() < 0.2


def test_only_a_fish_that_is_sure_large_and_whole_is_cut_out():
    image, confidence = np.zeros((200, 300, 3), np.uint8), np.zeros((200, 300), np.uint8)
    image[20:40, 20:100], confidence[20:40, 20:100] = (200, 100, 0), 255
    confidence[60:80, 20:100] = 180
    confidence[100:110, 20:40] = confidence[150:170, 220:] = 255
    (cutout,) = segformer.own_fish([labelled(image, confidence)])
    assert cutout[len(cutout) // 2, len(cutout) // 2].tolist() == [200, 100, 0, 255]


def test_the_teachers_features_are_cropped_with_the_frame():
    confidence = np.zeros((256, 384), np.uint8)
    confidence[64:160, 96:224] = 255
    features = np.repeat(resize(confidence, (16, 24))[..., None], 6, -1) / np.float32(255)
    frames = [labelled(picture(0, (256, 384, 3)), confidence)]
    batches = StudentBatches(frames, lambda *_: (), (256, 384), (128, 192), 1.5, [features])
    batch = batches.batch(0, range(8))
    labels = np.stack([resize(x, (8, 12)) for x in batch["confidence"]]) / 255
    assert labels.mean() > 0.2
    assert np.abs(batch["features"] - labels[..., None]).mean() < 0.05


def test_muon_descends_on_every_kind_of_parameter():
    shapes = {"dense": (6, 4), "scanned": (2, 6, 4), "conv": (3, 3, 2, 4), "dw": (3, 3, 1, 4)}
    rng = np.random.default_rng(0)
    params = {k: {"kernel": rng.normal(size=x), "bias": np.ones(4)} for k, x in shapes.items()}
    params = jax.tree.map(jnp.asarray, params)
    optimiser = loop.Phase("x", 10, 1, 0.1, 0, 0, rule="muon").optimiser()
    steps, _ = jax.jit(optimiser.update)(params, optimiser.init(params), params)
    after = optax.apply_updates(params, steps)
    for old, new in zip(jax.tree.leaves(params), jax.tree.leaves(after), strict=True):
        assert np.linalg.norm(new) < np.linalg.norm(old)
    singular = np.linalg.svd(steps["scanned"]["kernel"], compute_uv=False)
    assert singular.max() < 2 * singular.min()


@pytest.mark.slow
def test_the_recipe_leaves_one_network_that_has_learned(dataset, trained, tmp_path):
    small = "segformer.steps=300", "segformer.encoder=tiny_mit", "train.steps=30"
    flags = {"dataset": "masks", "data": dataset, "model": trained, "workdir": tmp_path}
    assert run(*small, "segformer.learning_rate=0.005", stage="stage2", **flags) == 0
    model = fishjax.load(tmp_path)
    assert (model.settings.encoder, model.variants) == ("tiny_mit", ("accurate",))
    assert model_folder.read_variables(tmp_path)["params"].keys() == {"encoder", "decoder", "head"}
    assert json.loads((tmp_path / "metrics.json").read_text())["iou"] > 30
