"""What earlier releases stored must open whole. tests/golden/format_* is never rewritten."""

import shutil

import numpy as np

import fishjax
import tests.tiny  # noqa: F401 (It names the tiny encoders.)
from tests.helpers import picture, run, weights
from tests.parity import GOLDEN


def test_a_model_of_format_1_gives_the_answers_that_it_did():
    found = fishjax.load(GOLDEN / "format_1").probability(picture(0, (28, 42, 3)))
    # Not exactly, as pictures are resized by another route.
    assert np.abs(found - np.load(GOLDEN / "format_1/expected.npy")).mean() < 0.003


def test_a_model_of_format_2_gives_the_answers_that_it_did():
    model = fishjax.load(GOLDEN / "format_2")
    found = [
        model.using(name).probability(picture(0, (28, 42, 3))) for name in ("accurate", "fast")
    ]
    np.testing.assert_allclose(found, np.load(GOLDEN / "format_2/expected.npy"), atol=1e-3)


def test_a_checkpoint_of_format_1_gives_its_model(dataset, tmp_path):
    shutil.copytree(GOLDEN / "format_1/checkpoints", tmp_path / "checkpoints")
    assert run("train.steps=60", dataset="masks", data=dataset, workdir=tmp_path) == 0
    assert weights(tmp_path) == weights(GOLDEN / "format_1")
