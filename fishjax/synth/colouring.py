"""Matching a pasted fish to its scene's lighting and histogram (Jelea 2024, equation 4)."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fishjax.ops.histograms import LEVELS, histograms, look_up, matching_tables
from fishjax.ops.lowering import materialize
from fishjax.synth.posing import OPAQUE, PosedFish
from fishjax.synth.procedural import Sampler, log_uniform
from fishjax.synth.settings import PasteSettings

type Channels = list[Array]  # Red, green and blue, and perhaps alpha, all of one shape.
type Recolour = Callable[[Channels], Channels]


def _mean(colour: Channels, mask: Bool[Array, " n"]) -> Float[Array, "3"]:
    sums = materialize(jnp.stack([x * mask for x in (*colour, jnp.ones(mask.shape))])).sum(1)
    return materialize(sums[:3] / jnp.maximum(sums[3], 1))


def _unpremultiplied(rgba: Channels) -> Channels:
    return [jnp.minimum(x / jnp.maximum(rgba[3], 1e-4), 1) for x in rgba[:3]]


def _light(draw: Sampler, fish: Array, water: Float[Array, "3"]) -> Recolour:
    """Returns a function that tints and hazes a fish, given its and the water's mean colours."""
    desaturation = draw(0, 0.7)
    light = log_uniform(draw, 0.28, 1.7) * (water + draw(0, 0.25) * (water.mean() - water))
    transmission = draw(0.25, 0.95)
    gain = transmission * light / jnp.maximum(fish.mean(), 0.02)
    gain, haze = materialize((gain, (1 - transmission) * water))

    def lit(colour: Channels) -> Channels:
        grey = sum(colour) / 3
        dulled = [x + desaturation * (grey - x) for x in colour]
        return [jnp.clip(haze[c] + gain[c] * x, 0, 1) for c, x in enumerate(dulled)]

    return lit


def colouring(
    draw: Sampler,
    settings: PasteSettings,
    posed: PosedFish,
    water: Channels,
    target: Int[Array, "3 levels"] | None,
) -> Recolour:
    """Returns the function from a fish's premultiplied RGBA to its final RGB.

    It is fitted at the fish's sample points, where the frame has the colours `water`. The fish is
    matched to the `target` histograms, or to the water's if there are none.
    """
    colours = _unpremultiplied(posed.rgba)
    lit: Recolour = list
    if settings.lighting:
        lit = _light(draw, _mean(colours, posed.visible), _mean(water, posed.visible))
    if settings.match == "none":
        return lambda rgba: lit(_unpremultiplied(rgba))

    fish = materialize(lit(colours))
    target = histograms(water, posed.visible) if target is None else target
    tables = matching_tables(histograms(fish, posed.visible), target).ravel()
    strength = jnp.where(draw(0, 1) < settings.matched, 1, draw(0, 0.7))
    strength *= target.any() & posed.visible.any()

    def change(colour: Channels) -> Channels:
        return materialize([look_up(tables, x, c * LEVELS) - x for c, x in enumerate(colour)])

    # The translucent rim is not in the histogram, so it takes the body's mean change.
    rim = _mean(change(fish), posed.visible)

    def matched(rgba: Channels) -> Channels:
        colour = materialize(lit(_unpremultiplied(rgba)))
        changes = zip(colour, change(colour), rim, strict=True)
        return [x + strength * jnp.where(rgba[3] > OPAQUE, body, edge) for x, body, edge in changes]

    return matched
