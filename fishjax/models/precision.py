"""The large products of the networks, in what suits the device.

An accelerator multiplies in bfloat16 and sums in float32. Weights and results are float32 on every
device, so a model or a checkpoint moves between them. `jax.default_matmul_precision` turns it off.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax.ops.lowering import materialize

Heads = Float[Array, "batch tokens heads c"]


def _device() -> str:
    """`tpu`, or `gpu` for NVIDIA's from Ampere on, which have bfloat16. Any other is `plain`."""
    device = jax.local_devices()[0]
    if jax.config.values["jax_default_matmul_precision"] is not None or device.platform == "cpu":
        return "plain"
    if device.platform == "tpu":
        return "tpu"
    return (
        "gpu"
        if "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8
        else "plain"
    )


def _operands(*arrays: Array) -> list[Array]:
    return [x if _device() == "plain" else x.astype(jnp.bfloat16) for x in arrays]


def _product(a: Array, b: Array, over: tuple[int, int]) -> Array:
    left, right = _operands(a, b)
    axes = ((over[0],), (over[1],)), ((), ())
    product = jax.lax.dot_general(left, right, axes, preferred_element_type=jnp.result_type(a, b))
    # A CPU would fuse a bias into this, and add it a few numbers at a time.
    return materialize(product) if product.shape[-1] <= 32 else product


@jax.custom_vjp
def _rows_times(x: Float[Array, "n c"], kernel: Float[Array, "c d"]) -> Float[Array, "n d"]:
    return _product(x, kernel, (1, 0))


def _backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """JAX's own rule has a CPU transpose the large `grad` for the kernel's sake."""
    (x, kernel), grad = saved, materialize(grad)
    return _product(grad, kernel, (1, 1)), materialize(_product(materialize(x), grad, (0, 0)))


_rows_times.defvjp(lambda x, kernel: (_rows_times(x, kernel), (x, kernel)), _backward)


def matmul(x: Float[Array, "*n c"], kernel: Float[Array, "c d"]) -> Float[Array, "*n d"]:
    return _rows_times(x.reshape(-1, len(kernel)), kernel).reshape(*x.shape[:-1], -1)


Dense = functools.partial(nn.Dense, dot_general=lambda x, kernel, *_, **__: matmul(x, kernel))


def attend(query: Heads, key: Heads, value: Heads) -> Heads:
    """Scaled dot-product attention. On a GPU it is cuDNN's fused kernel."""
    if (device := _device()) != "plain":
        fused = device == "gpu" and query.shape[-1] % 8 == 0
        mixed = jax.nn.dot_product_attention(
            *_operands(query, key, value), implementation="cudnn" if fused else None
        )
        return mixed.astype(query.dtype)
    query, key, value = (x.swapaxes(1, 2) for x in (query * query.shape[-1] ** -0.5, key, value))
    scores = query @ key.swapaxes(2, 3)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    return (weights @ value / weights.sum(-1, keepdims=True)).swapaxes(1, 2)
