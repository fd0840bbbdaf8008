"""Rotating, scaling, bending and placing one fish (Jelea 2024, equations 1 to 3)."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt8, UInt32

from fishjax import ops
from fishjax.ops.filters import gaussian_matrix
from fishjax.ops.lowering import materialize
from fishjax.ops.pixels import channel, pack
from fishjax.ops.sampling import Reader, bilinear_reader
from fishjax.ops.tps import tps_displacement
from fishjax.synth.procedural import Sampler, log_uniform, sometimes
from fishjax.synth.settings import PasteSettings

OPAQUE = 0.45  # A pixel with more alpha than this belongs to the fish.
ATTEMPTS = 16  # Random positions that are tried, until one leaves half the fish in view.
_GRID = 64  # A fish's area and colours are estimated on a grid of this side.
_LEVELS = 3  # A fish is blurred at full, half or quarter resolution.


class PosedFish(NamedTuple):
    """A fish placed in a frame. Its colours are premultiplied by its alpha.

    Attributes:
        read: returns its RGBA at any x and y of the frame.
        bounds: the smallest (x, y) that it may cover, and the largest.
        points: the x and y of a grid of sample points over it.
        rgba: its colour at those points.
        visible: which of them are both on the fish and inside the frame.
    """

    read: Reader
    bounds: Int[Array, "2 2"]
    points: tuple[Int[Array, " n"], Int[Array, " n"]]
    rgba: list[Float[Array, " n"]]
    visible: Bool[Array, " n"]


def _bend(draw: Sampler, extent: Float[Array, "2"], amount: float) -> ops.Spline:
    """Returns a spline that moves three points of the spine and, to bend, pins the corners."""
    corners = jnp.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
    spine = jnp.array([[x + draw(-0.05, 0.05), draw(-0.1, 0.1)] for x in (-0.42, 0, 0.42)])
    moves = jnp.array([[draw(-amount, amount) for _ in "xy"] for _ in range(3)])
    shown, read = (jnp.concatenate([corners * 1.3, p]) * extent for p in (spine, spine + moves))
    return ops.tps_solve(*materialize((shown, read)))


def _blurred_at(level: int, words: UInt32[Array, "s s"], sigma: Float[Array, "2"]) -> Array:
    """Returns the fish premultiplied, halved `level` times, blurred, and padded back to size."""

    def premultiplied(part: Array) -> Array:
        return jnp.stack([channel(part, c) * channel(part, 3) ** (c < 3) for c in range(4)])

    step, side = 2**level, len(words)
    # Each block is approximated by the mean of four of its pixels.
    corners = sorted({step // 4, 3 * step // 4})
    parts = [materialize(words[y::step, x::step]) for y in corners for x in corners]
    planes = materialize(sum(map(premultiplied, parts)) / len(parts))
    residual = jnp.sqrt(jnp.maximum(sigma**2 - (step**2 - 1) / 4, 0)) / step
    across, down = (gaussian_matrix(side // step, x) for x in residual)
    blurred = materialize(down @ (planes @ across.T))
    return jnp.pad(materialize(pack(list(blurred))), (0, side - side // step))


def _blurred(words: UInt32[Array, "s s"], sigma: Float[Array, "2"]) -> Reader:
    """Returns a reader of the blurred fish. A larger `sigma` is applied at a lower resolution."""
    levels = range(_LEVELS if len(words) % 2 ** (_LEVELS - 1) == 0 else 1)
    level = jnp.int32(sum(sigma.min() >= 0.4 * (4**level - 1) ** 0.5 for level in levels[1:]))
    branches = [functools.partial(_blurred_at, level) for level in levels]
    read, shrink = bilinear_reader([jax.lax.switch(level, branches, words, sigma)], 4), 0.5**level
    return lambda x, y: read((x + 0.5) * shrink - 0.5, (y + 0.5) * shrink - 0.5)


def _in_frame(x: Array, y: Array, size: tuple[int, ...]) -> Array:
    return (x >= 0) & (x <= size[1] - 1) & (y >= 0) & (y <= size[0] - 1)


def _place(
    uniforms: Float[Array, "attempts 2"],
    in_view: Callable[[Array], Array],
    radius: Array,
    frame: Int[Array, "2"],
    beside: Int[Array, "2"],
) -> Int[Array, "2"]:
    """Returns the first random centre that leaves half the fish in view, or the frame's centre.

    Unless `beside` is negative, four positions near that point are tried first.
    """
    centres = (uniforms * frame).astype(int).at[-1].set(frame // 2)
    near = beside + ((uniforms - 0.5) * radius * jnp.array([1.4, 0.8])).astype(int)
    use_near = (beside >= 0) & (jnp.arange(ATTEMPTS) < 4)[:, None]
    centres = materialize(jnp.where(use_near, near, centres))
    return centres[jnp.argmax((jax.vmap(in_view)(centres) >= 0.53).at[-1].set(True))]


def pose(
    draw: Sampler,
    uniforms: Float[Array, "attempts 2"],
    fish: UInt8[Array, "s s 4"],
    settings: PasteSettings,
    size: tuple[int, ...],
    span: ArrayLike,
    beside: Int[Array, "2"],
) -> PosedFish:
    """Returns `fish` at a random size, angle, bend, blur and position in a frame of `size`.

    `uniforms` are random numbers for the position, and `beside` is an (x, y) to stay near. `span`
    is as for `composite`.
    """
    words = materialize(jax.lax.bitcast_convert_type(fish, jnp.uint32))
    box = materialize(ops.mask_box(channel(words, 3) > OPAQUE))
    extent = jnp.maximum(box[2:], 1)
    length = extent.max()
    scale = log_uniform(draw, *settings.size) * max(size) / length
    tilt = draw(-1, 1)
    angle = jnp.where(draw(0, 1) < settings.upright, 0.7 * tilt * jnp.abs(tilt), jnp.pi * tilt)
    mirror = jnp.array([jnp.where(draw(0, 1) < 0.5, -1, 1), 1])
    to_fish, spline = ops.affine_matrix(-angle, mirror / scale), _bend(draw, extent, settings.bend)
    to_fish, spline = materialize((to_fish, spline))

    low_pass = 0.5 * jnp.sqrt(jnp.maximum(scale**-2 - 1, 0))
    defocus = settings.blur * length * draw(0, 1) ** 2
    motion = settings.blur * length * sometimes(draw, 0.25, 0, 2) * jnp.array([1, 0.2])
    soft = settings.softness * span / scale * draw(0.6, 1.2) if settings.softness else 0
    sigma = jnp.sqrt(low_pass**2 + defocus**2 + motion**2 + soft**2)
    read, middle = _blurred(words, sigma), box[:2] + (extent - 1) / 2

    def source(x: Array, y: Array) -> list[Array]:
        """Maps offsets from the fish's centre in the frame to offsets in the fish's own image."""
        x, y = materialize([row[0] * x + row[1] * y for row in to_fish[:2]])
        moves = tps_displacement(spline, x, y) if settings.tps else jnp.zeros(2)
        return materialize([x + moves[0], y + moves[1]])

    def sample(offsets: list[Array]) -> list[Array]:
        return materialize(read(offsets[0] + middle[0], offsets[1] + middle[1]))

    # However it is rotated and bent, the fish stays within this radius.
    radius = (0.71 + settings.tps * settings.bend) * length * scale
    grid = ops.pixel_grid(_GRID, _GRID).reshape(-1, 2).T / (_GRID - 1) * 2 - 1
    x, y = materialize(list(jnp.round(grid * radius)))
    offsets = source(x, y)
    rgba = sample(offsets)
    solid = materialize((rgba[3] > OPAQUE).astype(jnp.float32))

    def in_view(centre: Array) -> Array:
        shown = materialize(solid * _in_frame(x + centre[0], y + centre[1], size))
        return shown.sum() / jnp.maximum(solid.sum(), 1)

    centre = materialize(_place(uniforms, in_view, radius, jnp.array(size[::-1]), beside))
    half_extent = extent / 2 + 3 * sigma + 2 + 2.5 * radius / scale / _GRID
    inside = (jnp.abs(offsets[0]) <= half_extent[0]) & (jnp.abs(offsets[1]) <= half_extent[1])
    ends = materialize(jnp.stack([jnp.where(inside, v, 0) for v in (-x, -y, x, y)])).max(1)
    x, y = x.astype(int) + centre[0], y.astype(int) + centre[1]
    return PosedFish(
        lambda x, y: sample(source(x - centre[0], y - centre[1])),
        centre + ends.reshape(2, 2).astype(int) * jnp.array([[-1], [1]]),
        (jnp.clip(x, 0, size[1] - 1), jnp.clip(y, 0, size[0] - 1)),
        rgba,
        materialize((solid > 0) & _in_frame(x, y, size)),
    )
