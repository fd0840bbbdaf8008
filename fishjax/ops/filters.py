"""Filters. Those on `Planes` mirror the borders, repeating the edge."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from fishjax.ops.lowering import materialize
from fishjax.ops.pixels import Planes, to_dtype, to_float


def gaussian_matrix(length: int, sigma: Float[Array, ""]) -> Float[Array, "length length"]:
    """Blurs an axis. Each row sums to 1."""
    offsets = jnp.arange(length, dtype=jnp.float32)[:, None] - jnp.arange(length, dtype=jnp.float32)
    exponent = offsets**2 * materialize(-0.5 / jnp.maximum(sigma, 1e-3) ** 2)
    weights = materialize(jnp.where(exponent > -18, jnp.exp(jnp.maximum(exponent, -18)), 0))
    return materialize(weights * materialize(1 / weights.sum(1, keepdims=True)))


def gaussian_blur(
    image: Shaped[ArrayLike, "h w *c"], sigma: Float[ArrayLike, "*xy"]
) -> Shaped[Array, "h w *c"]:
    """Blurs by `sigma` pixels: one number, or one each for x and y.

    It is two matrix products, so `sigma` may be traced and its size costs nothing. Near the border
    the weights of the pixels inside are scaled to sum to 1.
    """
    image = jnp.asarray(image)
    across, down = jnp.broadcast_to(jnp.asarray(sigma), (2,))
    rows, columns = gaussian_matrix(image.shape[0], down), gaussian_matrix(image.shape[1], across)
    blurred = jnp.einsum("Yy,yx...,Xx->YX...", rows, to_float(image), columns, precision="highest")
    return to_dtype(blurred, image.dtype)


def mirrored(positions: Int[np.ndarray, " n"], length: int) -> Int[np.ndarray, " n"]:
    """Folds positions into an axis whose borders mirror, repeating the edge."""
    folded = positions % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)


def _stencil(x: Planes, side: int, dilation: int, join: Callable[[list[Array]], Array]) -> Planes:
    """Joins the `side` neighbours of each pixel in its column, and then those in its row."""
    reach, shape = side // 2 * dilation, x.shape
    x = materialize(x)
    for axis in (x.ndim - 2, x.ndim - 1):
        length = shape[axis]
        edges = (mirrored(np.arange(reach) + start, length) for start in (-reach, length))
        before, after = materialize([jnp.take(x, edge, axis, mode="clip") for edge in edges])
        x = materialize(jnp.concatenate([before, x, after], axis))
        starts = range(0, 2 * reach + 1, dilation)
        x = materialize(join([jax.lax.slice_in_dim(x, i, i + length, axis=axis) for i in starts]))
    return x


def separable(x: Planes, taps: Sequence[float], dilation: int = 1) -> Planes:
    """Filters rows and columns with `taps`, scaled to sum to 1."""

    def join(shifted: list[Array]) -> Array:
        return functools.reduce(
            jnp.add, (t / sum(taps) * s for t, s in zip(taps, shifted, strict=True))
        )

    return _stencil(x, len(taps), dilation, join)


def minimum_filter(x: Planes, side: int) -> Planes:
    """The least value in a square of odd `side`."""
    return _stencil(x, side, 1, functools.partial(functools.reduce, jnp.minimum))


def _through_few(x: Planes, factors: Callable[[int], tuple[ArrayLike, ArrayLike]]) -> Planes:
    """A wide filter leaves little detail, so it goes through a few numbers for each row and column.

    `factors(length)` gives the matrices that find those numbers, and that spread them out again.
    """
    (find_y, spread_y), (find_x, spread_x) = map(factors, x.shape[-2:])
    product = functools.partial(jnp.matmul, precision="highest")
    few = product(find_y, product(materialize(x), jnp.transpose(find_x)))
    return materialize(product(materialize(product(jnp.transpose(spread_y), few)), spread_x))


def box_mean(x: Planes, side: int) -> Planes:
    """The mean of a square of odd `side`, which may be wider than the image.

    It is exact at every (`side` / 64)th pixel, and runs straight between those.
    """

    def knots(length: int) -> tuple[np.ndarray, np.ndarray]:
        at = np.unique(np.append(np.arange(0, length, max(side // 64, 1)), length - 1))
        windows = (mirrored(np.arange(side) + knot - side // 2, length) for knot in at)
        means = [np.bincount(window, minlength=length) / side for window in windows]
        tents = [np.interp(np.arange(length), at, one) for one in np.eye(len(at))]
        return np.array(means, np.float32), np.array(tents, np.float32)

    return _through_few(x, knots)


def wide_gaussian(x: Planes, sigma: float) -> Planes:
    """A Gaussian blur of `sigma` 2 or more, which costs less the wider it is.

    With mirrored borders a blur only scales each cosine of the DCT, and a wide one leaves few.
    """

    def cosines(length: int) -> tuple[np.ndarray, np.ndarray]:
        rates = np.pi / length * np.arange(min(int(1.5 * length / sigma) + 1, length))[:, None]
        basis = np.cos(rates * (np.arange(length) + 0.5))
        damped = basis * np.exp(-0.5 * (sigma * rates) ** 2) * (1 + (rates > 0)) / length
        return damped.astype(np.float32), basis.astype(np.float32)

    return _through_few(x, cosines)
