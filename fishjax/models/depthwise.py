"""Depthwise convolution as shifted products: XLA's own is 30 times slower on a CPU."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax.ops.lowering import materialize

type Kernel = Float[Array, "k k 1 c"]


def _shifts(padded: Array, side: int, stride: int) -> list[Array]:
    """Returns the slice of the input that each tap of the kernel multiplies."""
    padded = materialize(padded)  # Otherwise each slice recomputes it.
    batch, height, width, channels = padded.shape
    limit = np.array([batch, height - side + 1, width - side + 1, channels])
    starts = [(0, i, j, 0) for i in range(side) for j in range(side)]
    strides = 1, stride, stride, 1
    return [jax.lax.slice(padded, start, list(limit + start), strides) for start in starts]


def _weighted_sum(shifts: list[Array], kernel: Kernel) -> Array:
    taps = kernel.reshape(len(shifts), -1)
    return functools.reduce(jnp.add, (x * tap for x, tap in zip(shifts, taps, strict=True)))


def _forward(x: Array, kernel: Kernel, stride: int) -> tuple[Array, tuple[Array, Kernel]]:
    padded = jnp.pad(x, ((0, 0), *[(len(kernel) // 2,) * 2] * 2, (0, 0)))
    return _weighted_sum(_shifts(padded, len(kernel), stride), kernel), (padded, kernel)


def _tap_gradient(x: Array, grad: Array) -> Float[Array, " c"]:
    """Returns the sum of `x * grad`. Adding quarters of the rows first stores fewer terms."""
    parts = math.gcd(x.shape[1], 4) if x[0].size > 1 << 16 else 1
    return materialize(functools.reduce(jnp.add, jnp.split(x * grad, parts, 1))).sum((0, 1, 2))


def _backward(stride: int, saved: tuple[Array, Kernel], grad: Array) -> tuple[Array, Array]:
    (padded, kernel), grad = saved, materialize(grad)
    radius = len(kernel) // 2
    padding = [
        (radius, radius + (n - 2 * radius - 1) % stride, stride - 1) for n in padded.shape[1:3]
    ]
    dilated = jax.lax.pad(grad, jnp.zeros((), grad.dtype), [(0, 0, 0), *padding, (0, 0, 0)])
    by_tap = [_tap_gradient(x, grad) for x in _shifts(padded, len(kernel), stride)]
    by_input = _weighted_sum(_shifts(dilated, len(kernel), 1), kernel[::-1, ::-1])
    return by_input, jnp.stack(by_tap).reshape(kernel.shape)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: Float[Array, "b h w c"], kernel: Kernel, stride: int) -> Float[Array, "b _ _ c"]:
    """Returns the convolution, padded by half the kernel on every side as in PyTorch."""
    return _forward(x, kernel, stride)[0]


depthwise.defvjp(_forward, _backward)
