"""Turning, scaling, bending and placing one fish (Jelea 2024, equations 1 to 3)."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt8

from fishjax import ops
from fishjax.synth.draws import Draw, log_uniform, sometimes
from fishjax.synth.recipe import Recipe

OPAQUE = 0.45  # A pixel with more alpha than this belongs to the fish.
_PLACES = 16  # Positions tried for one that leaves half the fish in view.
_CELL = 4  # The spacing, in pixels, at which the spline is evaluated.
_PROBES = 64  # The side of the grid on which that half is measured.


def _reach(recipe: Recipe) -> float:
    """How far a turned and bent fish can extend from its centre, over its length."""
    return 0.71 + recipe.tps * recipe.bend


def _bend(draw: Draw, extent: Float[Array, "2"], amount: float) -> ops.Spline:
    """Moves three points along the fish. Alone they would be affine, so the corners are pinned."""
    corners = jnp.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
    spine = jnp.array([[x + draw(-0.05, 0.05), draw(-0.1, 0.1)] for x in (-0.42, 0, 0.42)])
    moves = jnp.array([[draw(-amount, amount) for _ in "xy"] for _ in range(3)])
    shown, read = (jnp.concatenate([corners * 1.3, p]) * extent for p in (spine, spine + moves))
    return ops.tps_solve(shown, read)


def _place(
    key: PRNGKeyArray,
    look: Callable[[Array], Array],
    reach: Array,
    frame: Int[Array, "2"],
    beside: Int[Array, "2"],
) -> Int[Array, "2"]:
    """The fish's centre: anywhere that leaves half of it in view, or else mid-frame.

    Unless `beside` is negative, places near that point are tried first.
    """
    offsets = (ops.pixel_grid(_PROBES, _PROBES).reshape(-1, 2) / (_PROBES - 1) * 2 - 1) * reach
    solid = look(offsets) > OPAQUE
    centres = jax.random.randint(key, (_PLACES, 2), 0, frame).at[-1].set(frame // 2)
    near = beside + ((centres / frame - 0.5) * reach * jnp.array([1.4, 0.8])).astype(int)
    centres = jnp.where((beside >= 0) & (jnp.arange(_PLACES) < 4)[:, None], near, centres)
    points = centres[:, None] + offsets
    in_view = jnp.sum(solid & jnp.all((points >= 0) & (points <= frame - 1), -1), 1)
    return centres[jnp.argmax((in_view >= 0.53 * solid.sum()).at[-1].set(True))]


def pose(
    key: PRNGKeyArray,
    draw: Draw,
    fish: UInt8[Array, "s s 4"],
    recipe: Recipe,
    size: tuple[int, int],
    span: ArrayLike = 0,
    beside: Array | tuple[int, int] = (-1, -1),
) -> tuple[Float[Array, "wh ww 4"], Int[Array, "2"]]:
    """Puts a fish in a frame of `size` (height, width), sampling it once.

    Returns a window of the frame around the fish, with premultiplied alpha, and the (x, y) of the
    window's corner. The window's shape depends on the recipe alone. `span` is the longer side of
    the footage in these pixels, and `beside` an (x, y) to stay near.
    """
    box = ops.mask_box(fish[..., 3] > 255 * OPAQUE)
    extent = jnp.maximum(box[2:], 1)
    length = extent.max()
    scale = log_uniform(draw, *recipe.size) * max(size) / length
    tilt = draw(-1, 1)
    angle = jnp.where(draw(0, 1) < recipe.upright, 0.7 * tilt * jnp.abs(tilt), jnp.pi * tilt)
    mirror = jnp.array([jnp.where(draw(0, 1) < 0.5, -1, 1), 1])
    to_fish, spline = ops.affine_matrix(-angle, mirror / scale), _bend(draw, extent, recipe.bend)

    rgba = ops.to_float(fish)
    rgba *= jnp.where(jnp.arange(4) < 3, rgba[..., 3:], 1)
    low_pass = 0.5 * jnp.sqrt(jnp.maximum(scale**-2 - 1, 0))
    defocus = recipe.blur * length * draw(0, 1) ** 2
    motion = recipe.blur * length * sometimes(draw, 0.25, 0, 2) * jnp.array([1, 0.2])
    soft = recipe.softness * span / scale * draw(0.6, 1.2) if recipe.softness else 0
    rgba = ops.gaussian_blur(rgba, jnp.sqrt(low_pass**2 + defocus**2 + motion**2 + soft**2))

    def source(offsets: Array) -> Array:
        """The point of the fish's picture that shows at each offset from its centre."""
        points = ops.affine_points(to_fish, offsets)
        if recipe.tps:
            points = ops.tps_apply(spline, points)
        return points + box[:2] + (extent - 1) / 2

    def look(offsets: Array) -> Array:
        return ops.sample_bilinear(rgba[..., 3], source(offsets))

    frame = jnp.array(size[::-1])
    centre = _place(key, look, _reach(recipe) * length * scale, frame, jnp.asarray(beside))
    side = math.ceil(2 * _reach(recipe) * recipe.size[1] * max(size)) + 8
    height, width = min(side, size[0]), min(side, size[1])
    corner = jnp.clip(centre - side // 2, 0, frame - jnp.array([width, height]))
    # The map is smooth, so it is worked out on a coarse grid and interpolated.
    rows, columns = height // _CELL + 3, width // _CELL + 3
    coarse = source((ops.pixel_grid(rows, columns) - 0.5) * _CELL - 0.5 + corner - centre)
    fine = jax.image.resize(coarse, (rows * _CELL, columns * _CELL, 2), "linear")
    return ops.sample_bilinear(rgba, fine[_CELL:, _CELL:][:height, :width]), corner
