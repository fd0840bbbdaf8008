"""Affine maps, as 3x3 matrices that act on (x, y, 1)."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.sampling import pixel_grid, sample_bilinear


def affine_matrix(
    angle: Float[ArrayLike, ""] = 0.0,
    scale: Float[ArrayLike, "*xy"] = 1.0,
    shift: Float[ArrayLike, "*xy"] = 0.0,
) -> Float[Array, "3 3"]:
    """Returns T(shift) S(scale) R(angle), about the origin (Jelea 2024, equation 1).

    Args:
        angle: in radians. A positive angle turns x towards y, which is clockwise on a screen.
        scale: one factor, or one each for x and y. A negative one mirrors.
        shift: in pixels; one number, or one each for x and y.

    >>> affine_points(affine_matrix(scale=2.0, shift=jnp.array([1, 0])), jnp.ones(2)).tolist()
    [3.0, 2.0]
    """
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    linear = jnp.broadcast_to(scale, (2,))[:, None] * jnp.array([[cos, -sin], [sin, cos]])
    return jnp.eye(3).at[:2, :2].set(linear).at[:2, 2].set(shift)


def affine_points(
    matrix: Float[ArrayLike, "3 3"], points: Float[ArrayLike, "*n 2"]
) -> Float[Array, "*n 2"]:
    """Returns the (x, y) of `matrix` @ (x, y, 1) for each of `points`."""
    matrix, points = jnp.asarray(matrix), jnp.asarray(points)
    # Written out, because accelerators compute a matrix product at reduced precision.
    return points[..., :1] * matrix[:2, 0] + points[..., 1:] * matrix[:2, 1] + matrix[:2, 2]


def affine_warp(
    image: Shaped[ArrayLike, "h w *c"], matrix: Float[ArrayLike, "3 3"]
) -> Shaped[Array, "h w *c"]:
    """Returns `image` with each pixel p moved to `matrix` @ p. Uncovered pixels are 0."""
    grid = pixel_grid(*jnp.shape(image)[:2])
    return sample_bilinear(image, affine_points(jnp.linalg.inv(matrix), grid))
