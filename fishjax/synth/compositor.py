"""Pasting fish into frames: Algorithm 1 of Jelea 2024, and its stage 2 form."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8, UInt32

from fishjax import ops
from fishjax.ops.histograms import histograms
from fishjax.ops.lowering import materialize, on_cpu, take
from fishjax.ops.pixels import channel, pack, unpack
from fishjax.synth.colouring import Recolour, colouring
from fishjax.synth.compression import BLOCK, compress
from fishjax.synth.posing import ATTEMPTS, OPAQUE, PosedFish, pose
from fishjax.synth.procedural import Sampler, sampler_from
from fishjax.synth.settings import PasteSettings

_CONFIDENCE = {"confident": 0.8, "positives": 0.5}
_STRIDE = 3  # A reference histogram counts a ninth of the pixels; the paper samples a tenth.
_TILE = 64
_DRAWS = 32  # Random numbers for each fish, apart from its position.

type Canvas = UInt32[Array, "h w"]  # Red, green, blue and the id of a pasted fish, packed.
type FishBank = UInt8[Array | np.ndarray, "n s s 4"]  # RGBA fish.


class Composite(NamedTuple):
    """A frame with pasted fish. The k-th has id k + 1 and box k, all zeros if it is absent."""

    image: UInt8[Array, "*batch h w 3"]
    mask: Bool[Array, "*batch h w"]  # The pasted fish and those that the frame already had.
    instances: UInt8[Array, "*batch h w"]
    boxes: Int[Array, "*batch fish 4"]
    sources: Int[Array, "*batch fish"]  # Which fish of the bank each is.


def _point_on(draw: Sampler, area: Bool[Array, "h w"]) -> Int[Array, "2"]:
    """Returns a random (x, y) in `area`, or (-1, -1) if it is empty."""
    counts = materialize(area.astype(jnp.float32))
    rows = counts.sum(1)
    y = jnp.argmax(rows.cumsum() > draw(0, rows.sum()))
    x = jnp.argmax(counts[y].cumsum() > draw(0, rows[y]))
    return jnp.where(rows.any(), jnp.stack([x, y]), -1)


def _tile_size(size: tuple[int, ...]) -> np.ndarray:
    """Returns the (width, height) painted at once. A CPU paints only the tiles under a fish."""
    whole = -(-np.array(size[::-1]) // BLOCK) * BLOCK
    return np.minimum(whole, _TILE) if on_cpu() else whole


def _paint(
    canvas: Canvas,
    fish: PosedFish,
    colour: Recolour,
    number: Array,
    quantisation: Array | None,
    size: tuple[int, ...],
) -> Canvas:
    """Returns the canvas, which is a tile larger than `size`, with fish `number` blended in."""
    tile = _tile_size(size)
    first = jnp.maximum(fish.bounds[0], 0) // BLOCK * BLOCK
    last = jnp.minimum(fish.bounds[1], jnp.array(size[::-1]) - 1)
    counts = jnp.maximum((last - first) // tile + 1, 0)

    def paint(index: Array, canvas: Canvas) -> Canvas:
        x, y = materialize(first + tile * jnp.stack([index % counts[0], index // counts[0]]))
        under = materialize(jax.lax.dynamic_slice(canvas, (y, x), tuple(tile[::-1])))
        rgba = fish.read(x + jnp.arange(tile[0]), y + jnp.arange(tile[1])[:, None])
        water = [channel(under, c) for c in range(3)]
        mixed = [w + rgba[3] * (own - w) for w, own in zip(water, colour(rgba), strict=True)]
        if quantisation is not None:
            clean = materialize(jnp.stack(materialize(mixed)))
            artefacts = materialize(compress(clean, quantisation) - clean)
            mixed = list(clean + jnp.minimum(20 * rgba[3], 1) * artefacts)
        ids = jnp.where(rgba[3] > OPAQUE, number, under >> 24).astype(jnp.uint8)
        return jax.lax.dynamic_update_slice(canvas, materialize(pack([*mixed, ids])), (y, x))

    return jax.lax.fori_loop(0, counts.prod(), paint, canvas)


def composite(
    key: PRNGKeyArray,
    frame: UInt8[Array, "h w 3"],
    confidence: Float[Array, "h w"],
    bank: FishBank,
    settings: PasteSettings,
    span: Array | None = None,
) -> Composite:
    """Returns one frame with random fish pasted in (Jelea 2024, Algorithm 1).

    Args:
        key: decides every random choice.
        frame: the background.
        confidence: the probability of a real fish at each pixel. It is zero for an empty habitat
            (stage 1), and a pseudo-label or a true mask in stage 2.
        bank: the fish to choose from.
        settings: how many fish are pasted, and how.
        span: if the frame is a crop, the longer side of the whole image, in the crop's pixels.
    """
    height, width = size = confidence.shape
    max_fish, longest = len(settings.counts) - 1, max(size) if span is None else span
    numbers = materialize(jax.random.uniform(key, (max_fish + 1, _DRAWS + 2 * ATTEMPTS)))
    count, target = jnp.sum(numbers[max_fish, 0] >= np.cumsum(settings.counts)[:-1]), None
    if settings.match in _CONFIDENCE:
        confident = confidence > _CONFIDENCE[settings.match]
        sample = frame[::_STRIDE, ::_STRIDE]
        target = histograms([sample[..., c] for c in range(3)], confident[::_STRIDE, ::_STRIDE])
        count *= materialize(confident.astype(jnp.float32)).mean() >= settings.min_area
    sources = jnp.minimum((numbers[:max_fish, 0] * len(bank)).astype(int), len(bank) - 1)

    def paste(index: Array, canvas: Canvas) -> Canvas:
        draw = sampler_from(numbers[index, 1:_DRAWS])
        uniforms = numbers[index, _DRAWS:].reshape(-1, 2)
        beside = jnp.array([-1, -1])
        if settings.huddle:
            occupied = (canvas[:height:4, :width:4] >> 24 > 0) | (confidence[::4, ::4] > 0.5)
            beside = 4 * _point_on(draw, occupied & (draw(0, 1) < settings.huddle))
        cutout = jnp.asarray(bank)[sources[index]]
        fish = pose(draw, uniforms, cutout, settings, size, longest, beside)
        flat_index = materialize(fish.points[1] * canvas.shape[1] + fish.points[0])
        under = materialize(take(canvas.ravel(), flat_index))
        colour = colouring(draw, settings, fish, [channel(under, c) for c in range(3)], target)
        quantisation = draw(0, settings.compression / 255) if settings.compression else None
        return _paint(canvas, fish, colour, (index + 1).astype(jnp.uint32), quantisation, size)

    padding = [(0, side) for side in _tile_size(size)[::-1]]
    blank = jnp.pad(materialize(pack([jnp.asarray(frame)[..., c] for c in range(3)])), padding)
    canvas = materialize(jax.lax.fori_loop(0, count, paste, blank)[:height, :width])
    instances = (canvas >> 24).astype(jnp.uint8)
    ids = jnp.arange(1, max_fish + 1, dtype=jnp.uint32)
    boxes = jax.vmap(lambda k: ops.mask_box(canvas >> 24 == k))(ids)
    image, mask = materialize(unpack(canvas, 3)), (instances > 0) | (confidence > 0.5)
    return Composite(image, mask, instances, boxes, sources * (jnp.arange(max_fish) < count))


@functools.partial(jax.jit, static_argnames="settings")
def composite_batch(
    keys: PRNGKeyArray,
    frames: UInt8[Array, "batch h w 3"],
    confidence: Float[Array, "batch h w"],
    bank: FishBank,
    settings: PasteSettings,
    spans: Float[Array, " batch"] | None = None,
) -> Composite:
    """Returns `composite` of each frame. Each has its own key, so the others do not affect it."""

    def one(example: tuple[Array, Array, Array, Array | None]) -> Composite:
        return composite(*example[:3], bank, settings, example[3])

    # A CPU is fastest on one frame at a time, and then skips the fish that a frame does not get.
    batch_size = None if on_cpu() else len(frames)
    return jax.lax.map(one, (keys, frames, confidence, spans), batch_size=batch_size)
