"""Giving a pasted fish the light and the histogram of its scene (Jelea 2024, equation 4)."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fishjax.ops.histograms import LEVELS, histograms, look_up, matching_tables
from fishjax.ops.lowering import materialize
from fishjax.synth.posing import OPAQUE, Pose
from fishjax.synth.procedural import Sampler, log_uniform
from fishjax.synth.settings import PasteSettings

Channels = list[Array]  # Red, green and blue, and perhaps alpha, all of one shape.


def _mean(colour: Channels, mask: Bool[Array, " n"]) -> Float[Array, "3"]:
    sums = materialize(jnp.stack([x * mask for x in (*colour, jnp.ones(mask.shape))])).sum(1)
    return materialize(sums[:3] / jnp.maximum(sums[3], 1))


def _straight(rgba: Channels) -> Channels:
    """Undoes premultiplying."""
    return [jnp.minimum(x / jnp.maximum(rgba[3], 1e-4), 1) for x in rgba[:3]]


def _light(draw: Sampler, own: Array, water: Float[Array, "3"]) -> Callable[[Channels], Channels]:
    """Lights a fish whose mean colour is `own` with that of the water, and fades it into that."""
    dull = draw(0, 0.7)
    light = log_uniform(draw, 0.28, 1.7) * (water + draw(0, 0.25) * (water.mean() - water))
    clear = draw(0.25, 0.95)
    gain, haze = materialize((clear * light / jnp.maximum(own.mean(), 0.02), (1 - clear) * water))

    def lit(colour: Channels) -> Channels:
        grey = sum(colour) / 3
        return [
            jnp.clip(haze[c] + gain[c] * (x + dull * (grey - x)), 0, 1)
            for c, x in enumerate(colour)
        ]

    return lit


def colouring(
    draw: Sampler,
    settings: PasteSettings,
    pose: Pose,
    water: Channels,
    wanted: Int[Array, "3 levels"] | None,
) -> Callable[[Channels], Channels]:
    """What takes a fish's RGBA to its final colour. It is worked out on the fish's probes.

    `water` is the frame at those. Unless a histogram is `wanted`, the fish takes the water's.
    """
    lit: Callable[[Channels], Channels] = list
    if settings.lighting:
        lit = _light(draw, _mean(_straight(pose.rgba), pose.seen), _mean(water, pose.seen))
    if settings.match == "none":
        return lambda rgba: lit(_straight(rgba))

    own = materialize(lit(_straight(pose.rgba)))
    wanted = histograms(water, pose.seen) if wanted is None else wanted
    tables = matching_tables(histograms(own, pose.seen), wanted).ravel()
    dose = jnp.where(draw(0, 1) < settings.matched, 1, draw(0, 0.7)) * (
        wanted.any() & pose.seen.any()
    )

    def change(colour: Channels) -> Channels:
        return materialize([look_up(tables, x, c * LEVELS) - x for c, x in enumerate(colour)])

    # The soft rim stays out of the histogram, but has to follow the body's colour.
    rim = _mean(change(own), pose.seen)

    def matched(rgba: Channels) -> Channels:
        colour = materialize(lit(_straight(rgba)))
        changes = zip(colour, change(colour), rim, strict=True)
        return [x + dose * jnp.where(rgba[3] > OPAQUE, body, edge) for x, body, edge in changes]

    return matched
