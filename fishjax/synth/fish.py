"""Procedural RGBA fish: skin, markings and light on the shapes of `anatomy`."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from fishjax import ops
from fishjax.synth.anatomy import Anatomy, anatomy
from fishjax.synth.procedural import (
    Sampler,
    blend,
    log_uniform,
    ramp,
    smooth_noise,
    sometimes,
    uniform_sampler,
)

SIZE = 256  # The side of a fish's image, whether procedural or the user's cut-out.


def _colour(draw: Sampler, value: Array, chroma: Array) -> Float[Array, "3"]:
    """Returns a random hue. Half are the browns, olives and yellows that most fish have."""
    hue = jnp.where(draw(0, 1) < 0.5, draw(0.05, 0.2), draw(0, 1))
    wheel = 0.5 + 0.5 * jnp.cos(2 * jnp.pi * (hue - jnp.arange(3) / 3))
    return value * (1 - chroma * (1 - wheel / wheel.max()))


def _markings(
    draw: Sampler, shape: Anatomy, noise: list[Array], skin: Array, chroma: Array
) -> Array:
    """Returns the skin with a random choice of bars, stripes, patches, spots and an eyespot."""
    broad, blotches, specks = noise
    x, y = shape.x + 0.012 * broad, shape.y
    dark, light = _colour(draw, draw(0.02, 0.25), chroma), _colour(draw, draw(0.7, 1), chroma)
    slanted = x + draw(-0.3, 0.3) * y + draw(-0.6, 0.6) * y**2
    bars = jnp.sin(slanted * draw(12, 55) + draw(0, 6.3)) - draw(-0.1, 0.7)
    stripes = jnp.sin((shape.level + 0.05 * broad) * log_uniform(draw, 3, 28) + draw(0, 6.3))
    patch = draw(-1, 1) * (x - draw(0.2, 0.9)) + draw(-1, 1) * y + 0.02 * broad
    eyespot = draw(0.025, 0.06) - jnp.hypot(x - draw(0.55, 0.95), y - draw(-0.1, 0.01))
    for probability, mask in [
        (0.3, ramp(patch, draw(0.02, 0.25))),
        (0.3, ramp(bars, draw(0.3, 1.5)) * ramp(draw(0.2, 2) - shape.level, 0.8)),
        (0.2, ramp(stripes - draw(0, 0.7), draw(0.4, 1.2))),
        (0.25, ramp(blotches - draw(0, 0.8), draw(0.5, 2))),
        (0.2, ramp(specks - draw(0.6, 1.4), 0.6)),
        (0.15, ramp(eyespot, 0.015)),
        (0.1, ramp(0.025 - jnp.abs(slanted - 0.12), 0.015)),
    ]:
        colour = jnp.where(draw(0, 1) < 0.68, dark, light)
        skin = blend(skin, colour, mask * sometimes(draw, probability, 0.3, 0.95))
    return skin


def _face(draw: Sampler, shape: Anatomy, skin: Array) -> Array:
    """Returns the skin with a gill cover, a mouth and an eye."""
    x, y = shape.x, shape.y
    gill = x - draw(0.22, 0.29) + 0.07 * shape.level**2
    skin = blend(skin, 0.0, ramp(0.004 - jnp.abs(gill), 0.012) * shape.facing * draw(0.05, 0.5))
    lips = ramp(0.003 - jnp.abs(y - draw(0, 0.45) * x), 0.008) * (x < draw(0.04, 0.11))
    skin = blend(skin, 0.0, lips * draw(0.1, 0.6))
    radius, distance = draw(0.016, 0.036), jnp.hypot(x - draw(0.09, 0.14), y - shape.eye_y)
    skin = blend(skin, draw(0.2, 0.95), ramp(radius - distance, 0.008) * draw(0.2, 0.9))
    return blend(skin, 0.03, ramp(radius * draw(0.55, 0.85) - distance, 0.008) * draw(0.6, 1))


def procedural_fish(key: PRNGKeyArray, size: int = SIZE) -> UInt8[Array, "size size 4"]:
    """Returns one random fish, with its head to the left. Alpha is not premultiplied."""
    key, noise_key = jax.random.split(key)
    draw = uniform_sampler(key, 200)
    shape = anatomy(draw, size)
    white = jax.random.uniform(noise_key, (size, size))
    widths = draw(0.04, 0.09), draw(0.01, 0.03), draw(0.004, 0.01)
    noise = [smooth_noise(white, size * width) for width in widths]

    chroma, value = draw(0, 1) ** 2, draw(0.2, 0.85)
    flank = _colour(draw, value, chroma)
    skin = blend(flank, flank * draw(0.35, 1), ramp(draw(-0.7, 0) - shape.level, draw(0.6, 1.6)))
    pale = ramp(shape.level - draw(0.1, 0.8), draw(0.6, 1.5)) * draw(0, 0.8)
    skin = blend(skin, _colour(draw, jnp.minimum(value + 0.35, 1), chroma), pale)
    skin = _markings(draw, shape, noise, skin, chroma)
    skin *= 1 + (draw(0, 0.13) * noise[0] + draw(0, 0.06) * noise[1])[..., None]

    fin_colour = _colour(draw, log_uniform(draw, 0.12, 1), jnp.sqrt(chroma))
    fins = blend(skin, fin_colour, sometimes(draw, 0.55, 0.2, 1) * jnp.ones((size, size)))
    fins *= 1 + draw(0, 0.14) * shape.rays[..., None]

    pitch = draw(110, 260)
    scales = jnp.sin(pitch * (shape.x + shape.y)) * jnp.sin(pitch * (shape.x - shape.y))
    texture = draw(0, 0.13) * scales * (shape.x > 0.26) + draw(0, 0.05) * noise[2]
    shade = 1 - draw(0.05, 0.45) * (1 - shape.facing) - draw(-0.05, 0.4) * shape.level
    sheen = jnp.exp(-(((shape.level - draw(-0.7, 0.1)) / draw(0.15, 0.5)) ** 2)) * shape.facing
    skin = _face(draw, shape, skin) * (shade + texture)[..., None]
    skin = blend(skin, 1.0, sheen * sometimes(draw, 0.5, 0, 0.4) * ramp(noise[0] + 0.5, 3))

    solid = shape.body * ramp(1.0 - shape.x, 0.12)
    colour = blend(fins, skin, solid * ramp(1 - jnp.abs(shape.level), draw(0.01, 0.25)) ** 0.5)
    colour = blend(colour, fin_colour, shape.pectoral * draw(0.1, 0.6))
    membrane = jnp.maximum(shape.fins * draw(0.65, 1), shape.tail * draw(0.72, 1))
    alpha = jnp.maximum(shape.body, jnp.maximum(membrane, shape.pectoral * draw(0.5, 0.9)))
    return ops.to_dtype(jnp.dstack([colour, alpha]), jnp.uint8)


def fish_bank(key: PRNGKeyArray, count: int) -> UInt8[np.ndarray, "count size size 4"]:
    """Returns `count` different fish. On a CPU this loop is three times as fast as `lax.map`."""
    one = jax.jit(procedural_fish)
    return np.stack([one(k) for k in jax.random.split(key, count)])
