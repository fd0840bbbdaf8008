"""Matrix products and attention, in mixed precision where the device has it.

An accelerator multiplies in bfloat16 and sums in float32. So does a CPU that has instructions for
that, inside `bfloat16_on_cpu`. Weights and results are float32 on every device, so models and
checkpoints are portable. Setting `jax.default_matmul_precision` turns mixed precision off.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy._core._multiarray_umath import __cpu_features__

from fishjax.ops.lowering import materialize, on_cpu

type Heads = Float[Array, "batch tokens heads c"]

_cpu_may_round = contextvars.ContextVar("cpu_may_round", default=False)


@contextlib.contextmanager
def bfloat16_on_cpu() -> Iterator[None]:
    """Products that are traced in this context use a CPU's bfloat16, which is twice as fast."""
    token = _cpu_may_round.set(True)
    try:
        yield
    finally:
        _cpu_may_round.reset(token)


def _mixed_precision() -> bool:
    """Whether to multiply in bfloat16, as TPUs do, and NVIDIA's GPUs from Ampere on."""
    if jax.config.values["jax_default_matmul_precision"] is not None:
        return False
    if on_cpu() and _cpu_may_round.get():
        return __cpu_features__.get("AVX512BF16", False)
    return jax.default_backend() == "tpu" or _has_cudnn()


def _has_cudnn() -> bool:
    """Whether the device can run cuDNN's fused attention, which needs Ampere or later."""
    device = jax.local_devices()[0]
    return "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8


def _operands(*arrays: Array) -> list[Array]:
    return [x.astype(jnp.bfloat16) if _mixed_precision() else x for x in arrays]


def _product(a: Array, b: Array, over: tuple[int, int]) -> Array:
    left, right = _operands(a, b)
    axes = ((over[0],), (over[1],)), ((), ())
    product = jax.lax.dot_general(left, right, axes, preferred_element_type=jnp.result_type(a, b))
    # On a CPU, XLA would fuse the bias into a narrow product, and the fused loop is slow.
    return materialize(product) if product.shape[-1] <= 32 else product


@jax.custom_vjp
def _rows_times(x: Float[Array, "n c"], kernel: Float[Array, "c d"]) -> Float[Array, "n d"]:
    return _product(x, kernel, (1, 0))


def _backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """The gradients of `x` and `kernel`. JAX's own rule transposes the large `grad` on a CPU."""
    x, kernel = saved
    grad = materialize(grad)
    return _product(grad, kernel, (1, 1)), materialize(_product(materialize(x), grad, (0, 0)))


_rows_times.defvjp(lambda x, kernel: (_rows_times(x, kernel), (x, kernel)), _backward)


def matmul(x: Float[Array, "*n c"], kernel: Float[Array, "c d"]) -> Float[Array, "*n d"]:
    return _rows_times(x.reshape(-1, len(kernel)), kernel).reshape(*x.shape[:-1], -1)


Dense = functools.partial(nn.Dense, dot_general=lambda x, kernel, *_, **__: matmul(x, kernel))


def _cudnn_attention(query: Heads, key: Heads, value: Heads) -> Heads:
    """Fused attention. JAX refuses its gradient at odd lengths, so those get one masked token."""
    batch, queries, keys = len(query), query.shape[1], key.shape[1]
    padded = [
        jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, 0), (0, 0))) for x in (query, key, value)
    ]
    lengths = jnp.full(batch, keys, jnp.int32) if keys % 2 else None
    output = jax.nn.dot_product_attention(
        *padded, key_value_seq_lengths=lengths, implementation="cudnn"
    )
    return output[:, :queries]


def attend(query: Heads, key: Heads, value: Heads) -> Heads:
    """Scaled dot-product attention. On a GPU it is cuDNN's fused kernel, if the heads fit that."""
    if _mixed_precision() and (_has_cudnn() or not on_cpu()):
        is_fused = _has_cudnn() and query.shape[-1] % 8 == 0 and query.shape[-1] <= 128
        attention = _cudnn_attention if is_fused else jax.nn.dot_product_attention
        return attention(*_operands(query, key, value)).astype(query.dtype)
    query, key, value = (x.swapaxes(1, 2) for x in (query * query.shape[-1] ** -0.5, key, value))
    product = functools.partial(jnp.matmul, preferred_element_type=query.dtype)
    scores = product(*_operands(query, key.swapaxes(2, 3)))
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    return (product(*_operands(weights, value)) / weights.sum(-1, keepdims=True)).swapaxes(1, 2)
