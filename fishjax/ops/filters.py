"""Filters. Those on `Planes` mirror the borders, repeating the edge."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from fishjax.ops.pixels import Planes, to_dtype, to_float


def _gaussian_matrix(length: int, sigma: Float[Array, ""]) -> Float[Array, "length length"]:
    offsets = jnp.arange(length)[:, None] - jnp.arange(length)
    exponent = -0.5 * (offsets / jnp.maximum(sigma, 1e-3)) ** 2
    return jax.nn.softmax(exponent, 1, where=exponent > -18)


def gaussian_blur(
    image: Shaped[ArrayLike, "h w *c"], sigma: Float[ArrayLike, "*xy"]
) -> Shaped[Array, "h w *c"]:
    """Blurs by `sigma` pixels: one number, or one each for x and y.

    It is two matrix products, so `sigma` may be traced and its size costs nothing. Near the border
    the weights of the pixels inside are scaled to sum to 1.
    """
    image = jnp.asarray(image)
    across, down = jnp.broadcast_to(jnp.asarray(sigma), (2,))
    rows, columns = _gaussian_matrix(image.shape[0], down), _gaussian_matrix(image.shape[1], across)
    blurred = jnp.einsum("Yy,yx...,Xx->YX...", rows, to_float(image), columns, precision="highest")
    return to_dtype(blurred, image.dtype)


def mirrored(positions: Int[np.ndarray, " n"], length: int) -> Int[np.ndarray, " n"]:
    """Folds positions into an axis whose borders mirror, repeating the edge."""
    folded = positions % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)


def _neighbours(x: Array, axis: int, radius: int, dilation: int = 1) -> list[Array]:
    reach, length = radius * dilation, x.shape[axis]
    padding = [(reach, reach) if a == axis else (0, 0) for a in range(x.ndim)]
    padded = jax.lax.optimization_barrier(jnp.pad(x, padding, "symmetric"))
    starts = range(0, 2 * reach + 1, dilation)
    return [jax.lax.slice_in_dim(padded, start, start + length, axis=axis) for start in starts]


def separable(x: Planes, taps: Sequence[float], dilation: int = 1) -> Planes:
    """Filters rows and columns with `taps`, scaled to sum to 1."""
    for axis in (x.ndim - 2, x.ndim - 1):
        shifted = _neighbours(x, axis, len(taps) // 2, dilation)
        x = functools.reduce(
            jnp.add, (t / sum(taps) * s for t, s in zip(taps, shifted, strict=True))
        )
    return x


def minimum_filter(x: Planes, side: int) -> Planes:
    """The least value in a square of odd `side`."""
    for axis in (x.ndim - 2, x.ndim - 1):
        x = functools.reduce(jnp.minimum, _neighbours(x, axis, side // 2))
    return x


def box_mean(x: Planes, side: int) -> Planes:
    """The mean of a square of odd `side`, which may be wider than the image, by running sums."""
    mean = x.mean((-2, -1), keepdims=True)  # Taken out, to keep the sums small and so precise.
    x -= mean
    for axis in (x.ndim - 2, x.ndim - 1):
        length = x.shape[axis]
        taken = mirrored(np.arange(-(side // 2) - 1, length + side // 2), length)
        sums = jax.lax.associative_scan(jnp.add, jnp.take(x, taken, axis, mode="clip"), axis=axis)
        ends = (jax.lax.slice_in_dim(sums, i, i + length, axis=axis) for i in (side, 0))
        x = jnp.subtract(*ends) / side
    return x + mean


def wide_gaussian(x: Planes, sigma: float) -> Planes:
    """A Gaussian blur of `sigma` 2 or more, which costs less the wider it is.

    With mirrored borders a blur only scales each cosine of the DCT, and a wide one leaves few.
    """

    def cosines(length: int) -> tuple[Array, Array]:
        rates = jnp.pi / length * jnp.arange(min(int(1.5 * length / sigma) + 1, length))[:, None]
        basis = jnp.cos(rates * (jnp.arange(length) + 0.5))
        return basis, basis * jnp.exp(-0.5 * (sigma * rates) ** 2) * (1 + (rates > 0)) / length

    (down, damped_down), (across, damped_across) = map(cosines, x.shape[-2:])
    spectrum = jnp.einsum("...yx,vy,ux->...vu", x, damped_down, damped_across, precision="highest")
    return jnp.einsum("...vu,vy,ux->...yx", spectrum, down, across, precision="highest")
