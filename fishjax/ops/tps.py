"""Thin plate splines: Jelea 2024, equations 2 and 3."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.lowering import materialize, one_at_a_time
from fishjax.ops.sampling import remap

_COLLINEAR = 1e-4  # Points with less squared spread than this in some direction are collinear.
_COINCIDENT = 1e-3  # Points closer than this, in normalised coordinates, count as one.
_NEWTON_STEPS = 12
_GRID_STEP = 4  # A warp evaluates the spline at every fourth pixel, and interpolates.
_MAX_DENSE_PIXELS = 64 * 64  # In an image this small, it evaluates it at every pixel.


class Spline(NamedTuple):
    """A thin plate spline's displacements, over the coordinates (p - origin) / spread."""

    origin: Float[Array, "2"]
    spread: Float[Array, ""]
    centres: Float[Array, "n 2"]
    weights: Float[Array, "n 2"]
    plane: Float[Array, "3 2"]


def _kernel(squared: Array) -> Array:
    """Returns U(r) = r² log r given r², with a finite gradient at 0."""
    return 0.5 * squared * jnp.log(jnp.where(squared > 0, squared, 1))


def tps_solve(source: Float[ArrayLike, "n 2"], target: Float[ArrayLike, "n 2"]) -> Spline:
    """Returns the map of least bending energy with f(source) = target (Jelea 2024, equation 3).

    Args:
        source: the control points. Three give an affine map, so bending takes at least four.
        target: where each goes. Coincident control points move by their mean displacement.
    """
    source, target = jnp.asarray(source, jnp.float32), jnp.asarray(target, jnp.float32)
    if source.ndim != 2 or source.shape[1] != 2 or source.shape != target.shape:
        raise ValueError(f"Points must both be (N, 2), not {source.shape} and {target.shape}.")
    return _solve(source, target)


@jax.jit
def _solve(source: Float[Array, "n 2"], target: Float[Array, "n 2"]) -> Spline:
    count = len(source)
    origin = source.mean(0)
    spread = jnp.maximum(jnp.abs(source - origin).max(), 1)
    centres = (source - origin) / spread
    squared = jnp.sum((centres[:, None] - centres) ** 2, -1)

    same = squared < _COINCIDENT**2
    first = (jnp.argmax(same, 1) == jnp.arange(count))[:, None]
    # Solving relative to one displacement makes a pure translation exact.
    shift = target[0] - source[0]
    moves = jnp.sum(same[..., None] * (target - source - shift), 1) / same.sum(1, keepdims=True)

    bending = jnp.where(first & first.T, _kernel(squared), jnp.eye(count))
    plane = first * jnp.concatenate([jnp.ones((count, 1)), centres], 1)
    # Collinear points leave the slope across them free. This sets it to 0, and otherwise vanishes.
    gram = jnp.sum(plane[:, None] * plane[..., None], 0)
    ridge = _COLLINEAR * jnp.linalg.inv(gram + _COLLINEAR * jnp.eye(3))
    system = jnp.block([[bending, plane], [plane.T, -ridge @ ridge]])
    solution = jnp.linalg.solve(system, jnp.pad(first * moves, ((0, 3), (0, 0))))
    return Spline(origin, spread, centres, solution[:count], solution[count:].at[0].add(shift))


@jax.jit
def tps_displacement(spline: Spline, x: Array, y: Array) -> Float[Array, "2 ..."]:
    """Returns how far the spline moves each point along x and along y."""
    x, y = jnp.broadcast_arrays(x - spline.origin[0], y - spline.origin[1])
    shape, x, y = x.shape, x.ravel() / spline.spread, y.ravel() / spline.spread
    # The long axis comes last, where a CPU can vectorise it.
    kernel = _kernel((x - spline.centres[:, :1]) ** 2 + (y - spline.centres[:, 1:]) ** 2)
    bend = jnp.matmul(spline.weights.T, kernel, precision="highest")
    constant, by_x, by_y = spline.plane[..., None]
    return (constant + x * by_x + y * by_y + bend).reshape(2, *shape)


def tps_apply(spline: Spline, points: Float[ArrayLike, "*n 2"]) -> Float[Array, "*n 2"]:
    """Returns f(p) for each of `points`, where f is a `spline` from `tps_solve`.

    f(p) = a + A p + sum_i w_i U(|p - c_i|), with U(r) = r² log r (Jelea 2024, equation 2).
    """
    points = jnp.asarray(points, jnp.float32)
    return points + jnp.moveaxis(tps_displacement(spline, points[..., 0], points[..., 1]), 0, -1)


def _cubic_upsample(coarse: Array, axis: int, step: int, length: int) -> Array:
    """Returns `length` values along an axis that was sampled every `step`, starting at -`step`."""
    coarse, count = materialize(coarse), coarse.shape[axis] - 3
    t = np.arange(step, dtype=np.float32).reshape(-1, *[1] * (coarse.ndim - axis - 1)) / step
    taps = (jax.lax.slice_in_dim(coarse, i, i + count, axis=axis) for i in range(4))
    a, b, c, d = (jnp.expand_dims(tap, axis + 1) for tap in taps)
    # Lagrange's cubic, written in differences from b so that a constant stays exact.
    fine = b + t * (t - 1) * ((2 - t) * (a - b) + (t + 1) * (d - b)) / 6
    fine += t * (t + 1) * (2 - t) / 2 * (c - b)
    fine = jax.lax.collapse(materialize(fine), axis, axis + 2)
    return jax.lax.slice_in_dim(fine, 0, length, axis=axis)


@one_at_a_time
def _backward_warp(image: Array, spline: Spline) -> Array:
    height, width = image.shape[:2]
    step = _GRID_STEP if height * width > _MAX_DENSE_PIXELS else 1
    rows, columns = (step * jnp.arange(-1.0, (side - 1) // step + 3) for side in (height, width))
    coarse = tps_displacement(spline, columns[None], rows[:, None])
    dx, dy = _cubic_upsample(_cubic_upsample(coarse, 2, step, width), 1, step, height)
    return remap(image, dx + jnp.arange(width), dy + jnp.arange(height)[:, None])


def tps_warp(
    image: Shaped[ArrayLike, "h w *c"],
    source: Float[ArrayLike, "n 2"],
    target: Float[ArrayLike, "n 2"],
) -> Shaped[Array, "h w *c"]:
    """Returns `image` warped by a thin plate spline. Uncovered pixels are 0.

    Pixel p of the result is the image at g(p), where g = `tps_solve(target, source)`.

    Args:
        image: with or without a channel axis.
        source: control points in `image`.
        target: where each is in the result.

    >>> corners = jnp.array([[0, 0], [2, 0], [0, 1], [2, 1]])
    >>> image = jnp.arange(1, 7, dtype=jnp.uint8).reshape(2, 3, 1)
    >>> tps_warp(image, corners, corners + jnp.array([1, 0]))[..., 0].tolist()
    [[0, 1, 2], [0, 4, 5]]
    """
    return _backward_warp(jnp.asarray(image), tps_solve(target, source))


def tps_warp_points(
    points: Float[ArrayLike, "*m 2"],
    source: Float[ArrayLike, "n 2"],
    target: Float[ArrayLike, "n 2"],
) -> Float[Array, "*m 2"]:
    """Returns where `tps_warp(image, source, target)` moves each of `points`.

    That is g⁻¹(p), for the spline g from target to source. The spline from source to target only
    approximates this inverse, so it is refined by Newton's method with a line search.
    """
    points = jnp.asarray(points, jnp.float32)
    forward, backward = tps_solve(source, target), tps_solve(target, source)
    step_sizes = jnp.array([0, 0.125, 0.25, 0.5, 1])[:, None]

    def invert(point: Array) -> Array:
        def residual(guess: Array) -> Array:
            return tps_apply(backward, guess) - point

        def newton_step(_: Array, guess: Array) -> Array:
            jacobian = jax.jacfwd(residual)(guess)
            step = jnp.linalg.solve(jacobian + 1e-6 * jnp.eye(2), residual(guess))
            candidates = guess - step_sizes * jnp.nan_to_num(step)
            return candidates[jnp.nanargmin(jnp.sum(residual(candidates) ** 2, -1))]

        return jax.lax.fori_loop(0, _NEWTON_STEPS, newton_step, tps_apply(forward, point))

    return jax.vmap(invert)(points.reshape(-1, 2)).reshape(points.shape)
