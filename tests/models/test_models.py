import os
import pickle
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fishjax import InputError
from fishjax.inference.weights import import_encoder, read_weights
from fishjax.models import precision
from fishjax.models.depthwise import depthwise
from fishjax.models.encoders import ENCODERS
from fishjax.models.segmenter import Segmenter
from fishjax.models.variables import variable_shapes
from tests import parity
from tests.helpers import picture


@pytest.mark.parametrize("spec", parity.TINY.values(), ids=parity.TINY)
def test_every_stage_matches_pytorch(spec):
    with np.load(Path(spec.weights, "outputs.npz")) as wanted:
        found = parity.ours(spec, spec.weights, parity.picture(spec))
        for ours, theirs in zip(found, wanted.values(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("number", "millions"), list(enumerate([3.7, 13.7, 27.3, 47.2, 64.0, 84.6]))
)
def test_segformers_have_their_known_sizes(number, millions):
    params = variable_shapes(Segmenter(ENCODERS[f"mit_b{number}"]))["params"]
    assert sum(x.size for x in jax.tree.leaves(params)) / 1e6 == pytest.approx(millions, abs=0.06)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 2)])
def test_depthwise_has_the_gradients_of_a_grouped_convolution(side, stride):
    rng = np.random.default_rng(0)
    x, kernel = (np.float32(rng.normal(size=s)) for s in ((2, 5, 6, 4), (side, side, 1, 4)))

    def grouped(x, kernel, stride):
        padding, layout = [(side // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride,) * 2, padding, None, None, layout, 4
        )

    def gradients(f):
        return jax.jit(jax.grad(lambda *both: (f(*both, stride) ** 2).mean(), (0, 1)))(x, kernel)

    for ours, theirs in zip(gradients(depthwise), gradients(grouped), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_misfits_are_reported_together():
    spec = parity.TINY["tiny_mit"]
    tensors = read_weights(spec.weights)
    tensors["encoder.block.0.7.x"] = tensors.pop("encoder.layer_norm.0.bias")
    tensors["encoder.layer_norm.1.bias"] = np.zeros(3)
    shapes = variable_shapes(Segmenter(spec))["params"]["encoder"]
    with pytest.raises(InputError, match=r"3 places.*missing.*wrong shape.*extra"):
        import_encoder(spec.module, shapes, tensors, "here")


def test_a_weights_file_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(tmp_path / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"x": MakesAFolder()}))
    with pytest.raises(InputError, match="not only tensors"):
        read_weights(str(tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_an_accelerators_products_are_bfloat16_and_near_a_cpus(platform, monkeypatch):
    """Only the lowering is the device's own: the numbers are worked out here, with no cuDNN."""
    query, kernel = picture(0, (16, 2, 8))[None] / np.float32(99), np.float32(np.eye(8)[::-1] / 3)

    def loss(kernel):
        return jnp.sum(precision.attend(precision.matmul(query, kernel), query, query) ** 2)

    wanted = jax.grad(loss)(kernel)
    monkeypatch.setattr(precision, "_mixed_precision", lambda: True)
    monkeypatch.setattr(precision, "on_cpu", lambda: False)
    np.testing.assert_allclose(jax.grad(loss)(kernel), wanted, atol=0.05 * np.abs(wanted).max())
    text = jax.jit(jax.grad(loss)).trace(kernel).lower(lowering_platforms=(platform,)).as_text()
    assert all("bf16" in line for line in text.splitlines() if "dot_general" in line)
