"""Blurs and other filters. Those on `Planes` mirror the borders, repeating the edge pixel."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from fishjax.ops.lowering import materialize
from fishjax.ops.pixels import Planes, to_dtype, to_float


def gaussian_matrix(length: int, sigma: Float[Array, ""]) -> Float[Array, "length length"]:
    """Returns the matrix that blurs an axis of `length` pixels. Each row sums to 1."""
    offsets = jnp.arange(length, dtype=jnp.float32)[:, None] - jnp.arange(length, dtype=jnp.float32)
    exponent = offsets**2 * materialize(-0.5 / jnp.maximum(sigma, 1e-3) ** 2)
    weights = materialize(jnp.where(exponent > -18, jnp.exp(jnp.maximum(exponent, -18)), 0))
    return materialize(weights * materialize(1 / weights.sum(1, keepdims=True)))


def gaussian_blur(
    image: Shaped[ArrayLike, "h w *c"], sigma: Float[ArrayLike, "*xy"]
) -> Shaped[Array, "h w *c"]:
    """Returns `image` convolved with exp(-r² / 2 sigma²), normalised over the pixels inside it.

    Args:
        image: with or without a channel axis.
        sigma: in pixels; one number, or one each for x and y. The blur is two matrix products, so
            it may be traced, and a large one costs no more than a small one.
    """
    image = jnp.asarray(image)
    across, down = jnp.broadcast_to(jnp.asarray(sigma), (2,))
    rows, columns = gaussian_matrix(image.shape[0], down), gaussian_matrix(image.shape[1], across)
    blurred = jnp.einsum("Yy,yx...,Xx->YX...", rows, to_float(image), columns, precision="highest")
    return to_dtype(blurred, image.dtype)


def mirrored(positions: Int[np.ndarray, " n"], length: int) -> Int[np.ndarray, " n"]:
    """Returns the index that each position reads, in an axis whose borders are mirrored."""
    folded = positions % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)


def _stencil(
    x: Planes, side: int, dilation: int, combine: Callable[[list[Array]], Array]
) -> Planes:
    """Returns `combine` of each pixel's `side` neighbours, down the columns and then the rows."""
    radius, shape = side // 2 * dilation, x.shape
    x = materialize(x)
    for axis in (x.ndim - 2, x.ndim - 1):
        length = shape[axis]
        edges = (mirrored(np.arange(radius) + start, length) for start in (-radius, length))
        before, after = materialize([jnp.take(x, edge, axis, mode="clip") for edge in edges])
        x = materialize(jnp.concatenate([before, x, after], axis))
        starts = range(0, 2 * radius + 1, dilation)
        shifted = [jax.lax.slice_in_dim(x, i, i + length, axis=axis) for i in starts]
        x = materialize(combine(shifted))
    return x


def separable(x: Planes, taps: Sequence[float], dilation: int = 1) -> Planes:
    """Returns `x` with its rows and columns filtered by `taps`, which are scaled to sum to 1."""

    def combine(shifted: list[Array]) -> Array:
        terms = (tap / sum(taps) * plane for tap, plane in zip(taps, shifted, strict=True))
        return functools.reduce(jnp.add, terms)

    return _stencil(x, len(taps), dilation, combine)


def minimum_filter(x: Planes, side: int) -> Planes:
    """Returns the minimum over a square of odd `side` around each pixel."""
    return _stencil(x, side, 1, functools.partial(functools.reduce, jnp.minimum))


def _low_rank_filter(x: Planes, factors: Callable[[int], tuple[ArrayLike, ArrayLike]]) -> Planes:
    """Returns `x` projected onto a few coefficients along each axis, and expanded again.

    A wide filter leaves little detail, so few are needed. `factors(length)` gives both matrices.
    """
    (project_y, expand_y), (project_x, expand_x) = map(factors, x.shape[-2:])
    product = functools.partial(jnp.matmul, precision="highest")
    coefficients = product(project_y, product(materialize(x), jnp.transpose(project_x)))
    rows = materialize(product(jnp.transpose(expand_y), coefficients))
    return materialize(product(rows, expand_x))


def box_mean(x: Planes, side: int) -> Planes:
    """Returns the mean over a square of odd `side`, which may be wider than the image.

    It is exact at every (`side` / 64)th pixel, and linearly interpolated between those.
    """

    def knots(length: int) -> tuple[np.ndarray, np.ndarray]:
        at = np.unique(np.append(np.arange(0, length, max(side // 64, 1)), length - 1))
        windows = (mirrored(np.arange(side) + knot - side // 2, length) for knot in at)
        means = [np.bincount(window, minlength=length) / side for window in windows]
        tents = [np.interp(np.arange(length), at, one) for one in np.eye(len(at))]
        return np.array(means, np.float32), np.array(tents, np.float32)

    return _low_rank_filter(x, knots)


def wide_gaussian(x: Planes, sigma: float) -> Planes:
    """Returns `x` blurred by a `sigma` of 2 or more. The wider the blur, the less it costs.

    With mirrored borders a blur only scales each DCT coefficient, and a wide one zeroes most.
    """

    def cosines(length: int) -> tuple[np.ndarray, np.ndarray]:
        count = min(int(1.5 * length / sigma) + 1, length)
        omega = np.pi / length * np.arange(count)[:, None]
        basis = np.cos(omega * (np.arange(length) + 0.5))
        damped = basis * np.exp(-0.5 * (sigma * omega) ** 2) * (1 + (omega > 0)) / length
        return damped.astype(np.float32), basis.astype(np.float32)

    return _low_rank_filter(x, cosines)
