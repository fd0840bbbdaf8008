"""Procedural underwater scenes with no fish: water, sea floor, rocks, weed and drifting specks."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt8

from fishjax import ops
from fishjax.synth.procedural import (
    blend,
    log_uniform,
    ramp,
    smooth_noise,
    sometimes,
    uniform_sampler,
)

_LAYERS = 4  # Bands of floor, rock and weed, from far to near.


def procedural_habitat(key: PRNGKeyArray, height: int, width: int) -> UInt8[Array, "h w 3"]:
    """Returns one random scene, in water from clear blue to murky green or brown."""
    key, noise_key, layers = jax.random.split(key, 3)
    draw = uniform_sampler(key, 32)
    x, y = jnp.moveaxis(ops.pixel_grid(height, width) / height, -1, 0)
    white = jax.random.uniform(noise_key, (height, width))
    broad, lumps, rough = (smooth_noise(white, height * size) for size in (0.07, 0.016, 0.004))

    blue, green, silt = jnp.array([[0.05, 0.45, 0.7], [0.15, 0.52, 0.38], [0.5, 0.47, 0.4]])
    water = blue + draw(0, 1) * (green - blue)
    water = (water + sometimes(draw, 0.4, 0, 1) * (silt - water)) * draw(0.65, 1.15)
    slant = x + draw(-0.5, 0.5) * y
    shafts = jnp.sin(slant * draw(8, 20)) * jnp.sin(slant * draw(20, 45)) * (1 - y) * draw(0, 0.08)
    open_water = water * (1.2 - draw(0.2, 0.6) * y + shafts + 0.02 * broad)[..., None]
    horizon, murk, weedy = draw(0.3, 0.7), draw(0.15, 0.6), draw(0, 1)

    def add_layer(image: Array, layer: tuple[Array, Array]) -> tuple[Array, None]:
        near, draw = layer[0], uniform_sampler(layer[1], 32)
        shift = draw(0, height).astype(int)
        swell, knobs, grit = (
            jnp.roll(jnp.vstack([n, n[::-1]]), shift, 0)[:height] for n in (broad, lumps, rough)
        )
        line = horizon + near * (0.95 - horizon) + draw(0, 0.06) * jnp.sin(x * draw(2, 6) + shift)
        ground = y - line + draw(0.01, 0.09) * swell + draw(0, 0.015) * knobs
        relief = jnp.roll(knobs, 2, 0) - knobs
        light = 1 + draw(0.1, 0.6) * relief + draw(0.03, 0.14) * grit + 0.1 * swell
        light *= 0.7 + 0.4 * jnp.exp(-6 * jnp.abs(ground))
        stone = jnp.array([draw(0.7, 1), draw(0.7, 0.9), draw(0.5, 0.8)]) * draw(0.35, 1)

        sway = x + draw(-0.4, 0.4) * y + 0.012 * swell + 0.02 * jnp.sin(y * draw(3, 10))
        phase = sway * log_uniform(draw, 20, 110)
        tall = jnp.sin(jnp.floor(phase / (2 * jnp.pi)) ** 2 * 1.7 + shift) * draw(0.1, 0.8) * weedy
        blade = jnp.clip((y - line + tall) * 6, 0, 1) * draw(0.1, 0.6) - 1 - jnp.cos(phase)
        leaf = jnp.array([draw(0.2, 0.6), draw(0.35, 0.6), 0.2])
        leaf *= (1 + 0.25 * jnp.sin(phase))[..., None]
        for colour, cover in (
            (leaf * (1 + 0.08 * grit[..., None]), ramp(blade - 0.08, 0.15) * (tall > 0.05)),
            (stone * light[..., None], ramp(ground, 0.012)),
        ):
            lit = colour * (0.25 + 1.3 * water)
            haze = 1 - (1 - murk) * (0.3 + 0.7 * near)
            image = blend(image, lit + haze * (open_water - lit), cover)
        return image, None

    steps = jnp.linspace(0, 1, _LAYERS), jax.random.split(layers, _LAYERS)
    image = jax.lax.scan(add_layer, open_water, steps)[0]
    image = blend(image, 0.85, ramp(rough - draw(3, 4), 0.8) * 0.5)
    return ops.to_dtype(image + (white[..., None] - 0.5) * draw(0, 0.03), jnp.uint8)
