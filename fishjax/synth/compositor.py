"""Pasting fish into frames: Algorithm 1 of Jelea 2024, and its stage 2 form."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from fishjax import ops
from fishjax.synth.codec import compress
from fishjax.synth.draws import Draw, dealer, log_uniform, paint
from fishjax.synth.posing import OPAQUE, pose
from fishjax.synth.recipe import Recipe

_CONFIDENCE = {"confident": 0.8, "positives": 0.5}
_SAMPLED = 0.1  # The share of the reference pixels that enters a histogram.

Bank = UInt8[Array | np.ndarray, "n s s 4"]  # RGBA fish.


class Composite(NamedTuple):
    """A frame with pasted fish. The k-th has id k + 1 and box k, all zeros if it is absent."""

    image: UInt8[Array, "*batch h w 3"]
    mask: Bool[Array, "*batch h w"]  # The pasted fish and those that the frame already had.
    instances: UInt8[Array, "*batch h w"]
    boxes: Int[Array, "*batch fish 4"]
    sources: Int[Array, "*batch fish"]  # Which fish of the bank each is.


def _mean(image: Float[Array, "h w 3"], mask: Bool[Array, "h w"]) -> Float[Array, "3"]:
    """The mean colour under `mask`, from every second row and column."""
    image, mask = image[::2, ::2], mask[::2, ::2, None]
    return jnp.sum(image * mask, (0, 1)) / jnp.maximum(mask.sum(), 1)


def _light(draw: Draw, colour: Array, shape: Array, water: Float[Array, "3"]) -> Array:
    """Lights the fish with the colour of the water, and fades it into that colour."""
    grey = jnp.maximum(_mean(colour, shape).mean(), 0.02)
    relative = colour / grey
    relative += draw(0, 0.7) * (sum(jnp.split(relative, 3, -1)) / 3 - relative)
    lit = relative * log_uniform(draw, 0.28, 1.7) * (water + draw(0, 0.25) * (water.mean() - water))
    return jnp.clip(water + draw(0.25, 0.95) * (lit - water), 0, 1)


def _sample(key: PRNGKeyArray, image: Array, area: Bool[Array, "h w"]) -> tuple[Array, Array]:
    """A random tenth of the pixels, as a column, and which of them are in `area`."""
    chosen = jax.random.randint(key, (max(round(_SAMPLED * area.size), 1), 1), 0, area.size)
    return image.reshape(-1, 3)[chosen], area.ravel()[chosen]


def _point_on(draw: Draw, area: Bool[Array, "h w"]) -> Int[Array, "2"]:
    """A random (x, y) of `area`, or (-1, -1) if it is empty."""
    coarse = area[::4, ::4]
    y = jnp.argmax(coarse.sum(1).cumsum() > draw(0, coarse.sum()))
    x = jnp.argmax(coarse[y].cumsum() > draw(0, coarse[y].sum()))
    return jnp.where(coarse.any(), 4 * jnp.stack([x, y]), -1)


def composite(
    key: PRNGKeyArray,
    frame: UInt8[Array, "h w 3"],
    confidence: Float[Array, "h w"],
    bank: Bank,
    recipe: Recipe,
    span: Array | None = None,
) -> Composite:
    """Pastes fish from `bank` into one frame.

    `confidence` is the probability of fish at each pixel of the frame: zeros for an empty habitat
    (stage 1), and a pseudo-label or a human mask for stage 2. Where the frame is a crop, `span` is
    the longer side of the whole picture, in the crop's pixels.
    """
    height, width = confidence.shape
    most = len(recipe.counts) - 1
    count_key, fish_key = jax.random.split(key)
    count = jax.random.choice(count_key, most + 1, p=jnp.array(recipe.counts, jnp.float32))
    if from_fish := recipe.match in _CONFIDENCE:
        known = confidence > _CONFIDENCE[recipe.match]
        count *= known.mean() >= recipe.min_area

    def paste(index: Array, canvas: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        numbers, place_key, sample_key = jax.random.split(jax.random.fold_in(fish_key, index), 3)
        draw = dealer(numbers, 32)
        chosen = jnp.minimum(draw(0, len(bank)).astype(int), len(bank) - 1)
        fish = jnp.asarray(bank)[chosen]
        beside = jnp.array([-1, -1])
        if recipe.huddle:
            company = ((canvas[1] > 0) | (confidence > 0.5)) & (draw(0, 1) < recipe.huddle)
            beside = _point_on(draw, company)
        longest = max(height, width) if span is None else span
        rgba, (x, y) = pose(place_key, draw, fish, recipe, (height, width), longest, beside)
        alpha = rgba[..., 3]
        colour, shape = rgba[..., :3] / jnp.maximum(rgba[..., 3:], 1e-4), alpha > OPAQUE
        patch = jax.lax.dynamic_slice(canvas[0], (y, x, 0), colour.shape)
        ids = jax.lax.dynamic_slice(canvas[1], (y, x), shape.shape)

        if recipe.lighting:
            colour = _light(draw, colour, shape, _mean(ops.to_float(patch), shape))
        if recipe.match != "none":
            source, area = _sample(sample_key, *((frame, known) if from_fish else (patch, shape)))
            matched = ops.match_histograms(colour, source, shape, area)
            # The soft rim stays out of the histogram, but has to follow the body's colour.
            rim = colour + _mean(matched - colour, shape)
            dose = jnp.where(draw(0, 1) < recipe.matched, 1, draw(0, 0.7))
            colour += dose * (jnp.where(shape[..., None], matched, rim) - colour)

        pasted = paint(ops.to_float(patch), colour, alpha)
        if recipe.compression:
            rough = compress(pasted, draw(0, recipe.compression / 255))
            pasted = paint(pasted, rough, jnp.minimum(20 * alpha, 1))
        pasted = ops.to_dtype(pasted, jnp.uint8)
        ids = jnp.where(shape, (index + 1).astype(jnp.uint8), ids)
        image = jax.lax.dynamic_update_slice(canvas[0], pasted, (y, x, 0))
        ids = jax.lax.dynamic_update_slice(canvas[1], ids, (y, x))
        return image, ids, canvas[2].at[index].set(chosen)

    blank = frame, jnp.zeros((height, width), jnp.uint8), jnp.zeros(most, int)
    image, instances, sources = jax.lax.fori_loop(0, count, paste, blank)
    boxes = jax.vmap(lambda k: ops.mask_box(instances == k))(jnp.arange(1, most + 1))
    return Composite(image, (instances > 0) | (confidence > 0.5), instances, boxes, sources)


@functools.partial(jax.jit, static_argnames="recipe")
def composite_batch(
    keys: PRNGKeyArray,
    frames: UInt8[Array, "batch h w 3"],
    confidence: Float[Array, "batch h w"],
    bank: Bank,
    recipe: Recipe,
    spans: Float[Array, " batch"] | None = None,
) -> Composite:
    """`composite` over a batch. Each frame has its own key, so it owes nothing to the others."""

    def one(example: tuple[Array, Array, Array, Array | None]) -> Composite:
        return composite(*example[:3], bank, recipe, example[3])

    # A CPU is fastest on one frame at a time, and then skips the fish that a frame does not get.
    together = None if jax.default_backend() == "cpu" else len(frames)
    return jax.lax.map(one, (keys, frames, confidence, spans), batch_size=together)
