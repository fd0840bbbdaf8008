"""Depthwise convolution as shifted products: XLA's own is 30 times slower on a CPU."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax.ops.lowering import materialize

Kernel = Float[Array, "k k 1 c"]


def _shifts(padded: Array, side: int, stride: int) -> list[Array]:
    padded = materialize(padded)  # Or each shift works out its input again.
    height, width = (n - side + 1 for n in padded.shape[1:3])
    return [
        jax.lax.slice(
            padded,
            (0, i, j, 0),
            (len(padded), i + height, j + width, padded.shape[3]),
            (1, stride, stride, 1),
        )
        for i in range(side)
        for j in range(side)
    ]


def _mix(shifts: list[Array], kernel: Kernel) -> Array:
    taps = kernel.reshape(len(shifts), -1)
    return functools.reduce(jnp.add, (x * tap for x, tap in zip(shifts, taps, strict=True)))


def _forward(x: Array, kernel: Kernel, stride: int) -> tuple[Array, tuple[Array, Kernel]]:
    padded = jnp.pad(x, ((0, 0), *[(len(kernel) // 2,) * 2] * 2, (0, 0)))
    return _mix(_shifts(padded, len(kernel), stride), kernel), (padded, kernel)


def _overlap(x: Array, grad: Array) -> Float[Array, " c"]:
    """A sum needs its terms stored, so quarters of the rows are first added to each other."""
    parts = math.gcd(x.shape[1], 4) if x[0].size > 1 << 16 else 1
    return materialize(functools.reduce(jnp.add, jnp.split(x * grad, parts, 1))).sum((0, 1, 2))


def _backward(stride: int, saved: tuple[Array, Kernel], grad: Array) -> tuple[Array, Array]:
    (padded, kernel), grad = saved, materialize(grad)
    reach = len(kernel) // 2
    spread = [(reach, reach + (n - 2 * reach - 1) % stride, stride - 1) for n in padded.shape[1:3]]
    dilated = jax.lax.pad(grad, jnp.zeros((), grad.dtype), [(0, 0, 0), *spread, (0, 0, 0)])
    by_tap = [_overlap(x, grad) for x in _shifts(padded, len(kernel), stride)]
    by_input = _mix(_shifts(dilated, len(kernel), 1), kernel[::-1, ::-1])
    return by_input, jnp.stack(by_tap).reshape(kernel.shape)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: Float[Array, "b h w c"], kernel: Kernel, stride: int) -> Float[Array, "b _ _ c"]:
    """Pads by half the kernel on every side, as PyTorch models do."""
    return _forward(x, kernel, stride)[0]


depthwise.defvjp(_forward, _backward)
