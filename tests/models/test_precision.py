"""Mixed precision. Without a GPU, XLA stands in for cuDNN behind JAX's own checks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn

from fishjax.models import precision


@pytest.fixture
def implementations(monkeypatch):
    """The implementation that each call of `jax.nn.dot_product_attention` asked for."""
    asked, attention, has_cudnn = [], jax.nn.dot_product_attention, precision._has_cudnn()

    def checked(*inputs, implementation=None, **options):
        asked.append(implementation)
        if implementation == "cudnn":  # JAX reports a bias even where there is none.
            layout = cudnn.AttentionLayout.BTNH.value
            cudnn.check_is_flash_attention(*inputs, layout, 91100, has_bias=True, is_training=True)
        return attention(*inputs, implementation=implementation if has_cudnn else None, **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", checked)
    monkeypatch.setattr(precision, "_has_cudnn", lambda: True)
    return asked


@pytest.mark.parametrize(
    ("queries", "keys", "width", "expected"),
    [(7, 7, 64, "cudnn"), (8, 3, 32, "cudnn"), (5, 4, 32, "cudnn"), (4, 4, 136, None)],
)
def test_gpu_attention_and_its_gradients_match_float32(
    queries, keys, width, expected, implementations
):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=(2, n, 3, width)).astype(np.float32) for n in (queries, keys, keys)]

    def output_and_gradients(*inputs):
        output, backward = jax.vjp(precision.attend, *inputs)
        return output, *backward(jnp.cos(inputs[0]))

    with jax.default_matmul_precision("highest"):
        wanted = jax.jit(output_and_gradients)(*inputs)
    for ours, exact in zip(jax.jit(output_and_gradients)(*inputs), wanted, strict=True):
        np.testing.assert_allclose(ours, exact, atol=0.03 * np.abs(exact).max())
    assert implementations == [expected]


def test_a_cpu_rounds_only_inside_the_context_and_only_if_it_has_bfloat16(monkeypatch):
    x = np.random.default_rng(0).normal(size=(1, 6, 2, 8)).astype(np.float32)

    def layer():
        return precision.attend(precision.matmul(x, x[0, :4].reshape(8, 8) / 3), x, x)

    monkeypatch.setattr(precision, "on_cpu", lambda: True)
    monkeypatch.setattr(precision, "_has_cudnn", lambda: False)
    monkeypatch.setitem(precision.__cpu_features__, "AVX512BF16", False)
    exact = layer()
    with precision.bfloat16_on_cpu():
        np.testing.assert_array_equal(layer(), exact)
        precision.__cpu_features__["AVX512BF16"] = True
        assert 0 < np.abs(layer() - exact).max() < 0.05
    np.testing.assert_array_equal(layer(), exact)
