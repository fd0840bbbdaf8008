import os
import pickle
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

from fishjax import InputError
from fishjax.data.weights import import_encoder, read_weights
from fishjax.models.encoders import ENCODERS
from fishjax.models.mit import depthwise
from fishjax.models.segmenter import Segmenter
from fishjax.models.variables import variable_shapes
from tests import parity


@pytest.mark.parametrize("spec", parity.TINY.values(), ids=parity.TINY)
def test_every_stage_matches_transformers(spec):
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


def test_depthwise_has_the_gradients_of_a_grouped_convolution():
    rng = np.random.default_rng(0)
    x, taps = np.float32(rng.normal(size=(2, 5, 6, 4))), np.float32(rng.normal(size=(9, 4)))

    def grouped(x, taps):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x,
            taps.reshape(3, 3, 1, 4),
            (1, 1),
            "SAME",
            dimension_numbers=layout,
            feature_group_count=4,
        )

    ours, theirs = (jax.vjp(f, x, taps)[1](x**2) for f in (depthwise, grouped))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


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


def test_a_hub_model_with_only_a_torch_file_is_found_by_name(tmp_path, monkeypatch):
    repo, commit = tmp_path / "models--nvidia--mit-b0", "0" * 40
    (repo / "refs").mkdir(parents=True)
    (repo / "refs" / "main").write_text(commit)
    (snapshot := repo / "snapshots" / commit).mkdir(parents=True)
    (snapshot / "pytorch_model.bin").write_bytes(
        (parity.GOLDEN / "tiny_mit/pytorch_model.bin").read_bytes()
    )
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert read_weights("nvidia/mit-b0")["encoder.layer_norm.0.bias"].shape == (8,)
    with pytest.raises(InputError, match=r"Could not download nvidia/mit-b1.*model\.weights=DIR"):
        read_weights("nvidia/mit-b1")
