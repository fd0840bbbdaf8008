"""Thin plate splines: Jelea 2024, equations 2 and 3."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.lowering import materialize, one_at_a_time
from fishjax.ops.sampling import remap

_FLAT = 1e-4  # Points whose squared spread along some direction is under this lie on one line.
_COINCIDENT = 1e-3  # Points this close, over the spread of all the points, count as one.
_NEWTON_STEPS = 12
_CELL = 4  # The spacing, in pixels, at which a spline is evaluated to warp a picture.
_EXACT = 64 * 64  # Up to so many pixels, it is evaluated at each.


class Spline(NamedTuple):
    """A smooth map of the plane, held as displacements over normalised coordinates."""

    origin: Float[Array, "2"]
    spread: Float[Array, ""]
    centres: Float[Array, "n 2"]
    weights: Float[Array, "n 2"]
    plane: Float[Array, "3 2"]


def _kernel(squared: Array) -> Array:
    """U(r) = r² log r from r², with a finite gradient at 0."""
    return 0.5 * squared * jnp.log(jnp.where(squared > 0, squared, 1))


def tps_solve(source: Float[ArrayLike, "n 2"], target: Float[ArrayLike, "n 2"]) -> Spline:
    """The least bent map that takes `source` to `target` (equation 3).

    Coincident sources share the mean of their moves. Three points give an affine map; it takes
    four to bend a line.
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
    # Solving relative to one move makes a pure shift exact.
    shift = target[0] - source[0]
    moves = jnp.sum(same[..., None] * (target - source - shift), 1) / same.sum(1, keepdims=True)

    bending = jnp.where(first & first.T, _kernel(squared), jnp.eye(count))
    plane = first * jnp.concatenate([jnp.ones((count, 1)), centres], 1)
    # Nothing fixes the slope across a line of points. This holds it at 0, and vanishes otherwise.
    slack = _FLAT * jnp.linalg.inv(
        jnp.sum(plane[:, None] * plane[..., None], 0) + _FLAT * jnp.eye(3)
    )
    system = jnp.block([[bending, plane], [plane.T, -slack @ slack]])
    solution = jnp.linalg.solve(system, jnp.pad(first * moves, ((0, 3), (0, 0))))
    return Spline(origin, spread, centres, solution[:count], solution[count:].at[0].add(shift))


@jax.jit
def tps_moves(spline: Spline, x: Array, y: Array) -> Float[Array, "2 ..."]:
    """How far the spline moves points along x, and along y (equation 2)."""
    x, y = jnp.broadcast_arrays(x - spline.origin[0], y - spline.origin[1])
    shape, x, y = x.shape, x.ravel() / spline.spread, y.ravel() / spline.spread
    # The long axis comes last, where a CPU can vectorise it.
    kernel = _kernel((x - spline.centres[:, :1]) ** 2 + (y - spline.centres[:, 1:]) ** 2)
    bend = jnp.matmul(spline.weights.T, kernel, precision="highest")
    constant, by_x, by_y = spline.plane[..., None]
    return (constant + x * by_x + y * by_y + bend).reshape(2, *shape)


def tps_apply(spline: Spline, points: Float[ArrayLike, "*n 2"]) -> Float[Array, "*n 2"]:
    """Where the spline takes `points`."""
    points = jnp.asarray(points, jnp.float32)
    return points + jnp.moveaxis(tps_moves(spline, points[..., 0], points[..., 1]), 0, -1)


def _cubic(coarse: Array, axis: int, cell: int, length: int) -> Array:
    """Fills in an axis whose samples are `cell` apart and start one early. Constants stay exact."""
    coarse, count = materialize(coarse), coarse.shape[axis] - 3
    t = np.arange(cell, dtype=np.float32).reshape(-1, *[1] * (coarse.ndim - axis - 1)) / cell
    a, b, c, d = (
        jnp.expand_dims(jax.lax.slice_in_dim(coarse, i, i + count, axis=axis), axis + 1)
        for i in range(4)
    )
    fine = (
        b
        + t * (t - 1) * ((2 - t) * (a - b) + (t + 1) * (d - b)) / 6
        + t * (t + 1) * (2 - t) / 2 * (c - b)
    )
    return jax.lax.slice_in_dim(
        jax.lax.collapse(materialize(fine), axis, axis + 2), 0, length, axis=axis
    )


@one_at_a_time
def _read_through(image: Array, spline: Spline) -> Array:
    height, width = image.shape[:2]
    cell = _CELL if height * width > _EXACT else 1
    rows, columns = (cell * jnp.arange(-1.0, (side - 1) // cell + 3) for side in (height, width))
    moves = tps_moves(spline, columns[None], rows[:, None])
    moves = _cubic(_cubic(moves, 2, cell, width), 1, cell, height)
    return remap(image, moves[0] + jnp.arange(width), moves[1] + jnp.arange(height)[:, None])


def tps_warp(
    image: Shaped[ArrayLike, "h w *c"],
    source: Float[ArrayLike, "n 2"],
    target: Float[ArrayLike, "n 2"],
) -> Shaped[Array, "h w *c"]:
    """Bends `image` so that what is at `source` moves to `target`. Uncovered pixels are 0.

    >>> corners = jnp.array([[0, 0], [2, 0], [0, 1], [2, 1]])
    >>> image = jnp.arange(1, 7, dtype=jnp.uint8).reshape(2, 3, 1)
    >>> tps_warp(image, corners, corners + jnp.array([1, 0]))[..., 0].tolist()
    [[0, 1, 2], [0, 4, 5]]
    """
    return _read_through(jnp.asarray(image), tps_solve(target, source))


def tps_warp_points(
    points: Float[ArrayLike, "*m 2"],
    source: Float[ArrayLike, "n 2"],
    target: Float[ArrayLike, "n 2"],
) -> Float[Array, "*m 2"]:
    """Where `tps_warp` puts what was at `points`.

    The image is read through the spline from target to source. The spline the other way is only
    close to its inverse, so Newton's method takes it from there.
    """
    points = jnp.asarray(points, jnp.float32)
    forward, backward = tps_solve(source, target), tps_solve(target, source)
    strides = jnp.array([0, 0.125, 0.25, 0.5, 1])[:, None]

    def move(point: Array) -> Array:
        def improve(_: Array, guess: Array) -> Array:
            slope = jax.jacfwd(lambda p: tps_apply(backward, p))(guess)
            step = jnp.linalg.solve(slope + 1e-6 * jnp.eye(2), tps_apply(backward, guess) - point)
            tries = guess - strides * jnp.nan_to_num(step)
            return tries[jnp.nanargmin(jnp.sum((tps_apply(backward, tries) - point) ** 2, -1))]

        return jax.lax.fori_loop(0, _NEWTON_STEPS, improve, tps_apply(forward, point))

    return jax.vmap(move)(points.reshape(-1, 2)).reshape(points.shape)
