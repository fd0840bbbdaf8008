"""The shape of a procedural fish: a solid body with flat fins, seen from any side but head-on.

Fish coordinates are in body lengths: x runs from the snout (0) to the root of the tail (1), y
down, and z towards the viewer.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax.synth.procedural import Sampler, log_uniform, ramp, sometimes

_SLICES = 17  # Planes of constant z at which each ray is tested; odd, so that one is z = 0.
type Profile = Callable[[Array], Array]


class Anatomy(NamedTuple):
    """The geometry at each pixel of a fish's image. Masks are soft, from 0 to 1."""

    body: Float[Array, "s s"]
    x: Float[Array, "s s"]  # Where the pixel's ray meets the body.
    y: Float[Array, "s s"]
    level: Float[Array, "s s"]  # From -1 on the back to 1 on the belly.
    facing: Float[Array, "s s"]  # 1 in mid-flank, 0 at the rim.
    fins: Float[Array, "s s"]  # The dorsal, anal and pelvic fins, which are behind the body.
    tail: Float[Array, "s s"]
    pectoral: Float[Array, "s s"]  # The one fin in front of the body.
    rays: Float[Array, "s s"]  # The pattern of the fin rays, from -1 to 1.
    eye_y: Float[Array, ""]


def _profile(draw: Sampler, height: Array, peduncle: Array) -> Profile:
    """Returns the back's or belly's distance from the axis: 0, `height`, then `peduncle`."""
    peak, blunt, taper = draw(0.3, 0.52), draw(0.55, 1.1), draw(1.0, 1.9)

    def profile(x: Array) -> Array:
        head = (1 - (1 - jnp.clip(x / peak, 0, 1)) ** 2) ** blunt
        rear = 0.5 + 0.5 * jnp.cos(jnp.pi * jnp.clip((x - peak) / (0.97 - peak), 0, 1) ** taper)
        return jnp.where(x < peak, height * head, peduncle + (height - peduncle) * rear)

    return profile


def _fin(
    draw: Sampler, x: Array, out: Array, edge: Profile, span: tuple[Array, Array], height: Array
) -> tuple[Array, Array]:
    """Returns the signed distance into a swept fin along `edge`, and its pattern of rays."""
    start, end = span
    beyond = out - edge(x)
    root = x - draw(0.3, 1.3) * jnp.maximum(beyond, 0)
    along = jnp.clip((root - start) / (end - start), 0, 1)
    arch = jnp.abs(jnp.sin(jnp.pi * along ** log_uniform(draw, 0.35, 2.2))) ** draw(0.3, 1.1)
    rays = jnp.sin(root * draw(130, 240))
    reach = height * arch * (1 + sometimes(draw, 0.4, 0, 0.18) * rays)
    within = jnp.minimum(root - start, end - root)
    return jnp.minimum(jnp.minimum(reach - beyond, within), out), rays


def _tail(draw: Sampler, x: Array, y: Array, peduncle: Array, length: Array, span: Array) -> Array:
    """Returns the signed distance into a rounded, square or forked tail."""
    along = (x - 0.93) / (length + 0.07)
    y = y - draw(-0.06, 0.06) * jnp.maximum(along, 0) ** 2
    half = peduncle + (span - peduncle) * jnp.clip(along, 0, 1) ** draw(0.7, 1.25)
    fork, across = draw(-0.35, 0.55), jnp.minimum(jnp.abs(y) / span, 1)
    end = 1 - jnp.where(fork > 0, fork * (1 - across ** draw(1, 2)), -fork * across**2)
    return jnp.minimum(half - jnp.abs(y), jnp.minimum(end - along, along) * length)


def anatomy(draw: Sampler, size: int) -> Anatomy:
    """Returns a random body shape in a random pose, ray-marched into a square image."""
    depth = 0.15 + 0.62 * draw(0, 1) ** 0.5 * draw(0.3, 1)
    back_share, peduncle = draw(0.44, 0.62), draw(0.03, 0.05) + 0.04 * depth
    back = _profile(draw, depth * back_share, peduncle)
    belly = _profile(draw, depth * (1 - back_share), peduncle)
    girth = draw(0.055, 0.085) + 0.06 * depth
    tail_length, tail_span = draw(0.14, 0.3), draw(0.07, 0.15) + 0.18 * depth
    yaw = jnp.sign(draw(-1, 1)) * (draw(0, 0.55) + sometimes(draw, 0.35, 0.2, 0.8))
    roll = draw(-0.3, 0.3) + sometimes(draw, 0.1, -0.8, 0.8)

    view_width = jnp.maximum((1 + tail_length) * jnp.cos(yaw), 1.3 * depth + 0.42) * 1.14
    pixel = view_width / size
    screen = (jnp.arange(size) - size / 2 + 0.5) * pixel

    def ray(z: Array) -> tuple[Array, Array]:
        x = (1 + tail_length) / 2 + (screen - z * jnp.sin(yaw)) / jnp.cos(yaw)
        return x, (screen[:, None] - z * jnp.sin(roll)) / jnp.cos(roll)

    def section(x: Array, y: Array) -> tuple[Array, Array, Array]:
        top, bottom = back(x), belly(x)
        radius = jnp.maximum((top + bottom) / 2, 1e-4)
        thickness = girth * (2 * radius / depth) ** 0.7 * jnp.clip(3.2 * (1.04 - x), 0, 1)
        return (y - (bottom - top) / 2) / radius, radius, jnp.maximum(thickness, 1e-4)

    def advance(state: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], None]:
        """Steps every ray to the next slice. One that enters the body stops where it crossed."""
        before, travelled = state
        x, y = ray(z)
        level, radius, thickness = section(x, y)
        inside = (1 - jnp.sqrt(level**2 + (z / thickness) ** 2)) * radius
        after = jnp.maximum(before, jnp.minimum(inside, jnp.minimum(x, 1 - x)))
        part = jnp.minimum(before, 0) / jnp.minimum(before - after, -1e-9)
        return (after, travelled + jnp.where(after > 0, part, 1)), None

    outside = jnp.full((size, size), -1.0), jnp.full((size, size), -1.0)
    deepest, travelled = jax.lax.scan(advance, outside, jnp.linspace(girth, -girth, _SLICES))[0]
    body = ramp(deepest, pixel)
    z = jnp.where(deepest > 0, girth * (1 - 2 * travelled / (_SLICES - 1)), 0)
    skin_x, skin_y = ray(z)
    level = jnp.clip(section(skin_x, skin_y)[0], -1, 1)

    x, y = ray(jnp.zeros(()))
    fin_height = draw(0.3, 1) * (0.6 + depth)
    spiny = draw(0.22, 0.4), draw(0.55, 0.9)
    root = draw(0.28, 0.4)  # Of the pelvic fin.
    fins = [
        _fin(draw, x, -y, back, spiny, fin_height * draw(0.02, 0.15)),
        _fin(draw, x, -y, back, (draw(0.55, 0.7), draw(0.8, 0.92)), fin_height * draw(0.04, 0.17)),
        _fin(draw, x, y, belly, (draw(0.52, 0.7), draw(0.8, 0.91)), fin_height * draw(0.05, 0.18)),
        _fin(draw, x, y, belly, (root, root + draw(0.05, 0.11)), sometimes(draw, 0.7, 0.03, 0.15)),
    ]
    tail = ramp(_tail(draw, x, y, peduncle, tail_length, tail_span), pixel)
    tail_rays = jnp.sin(jnp.arctan2(y, x - 0.85) * draw(30, 60))
    rays = jnp.where(x > 0.97, tail_rays, jnp.where(y < 0, fins[0][1], fins[2][1]))

    # The pectoral fin stands off the flank, so it shows beside the body of a turned fish.
    x, y = ray(girth * draw(1, 1.7))
    x, y = x - draw(0.25, 0.32), y - depth * draw(0.02, 0.2)
    angle = jnp.arctan2(y, x) - draw(-0.2, 1.0)
    fan = draw(0.12, 0.26) * (1 - (angle / draw(0.2, 0.5)) ** 2) - jnp.hypot(x, y)
    return Anatomy(
        body=body,
        x=skin_x,
        y=skin_y,
        level=level,
        facing=jnp.sqrt(1 - level**2) * jnp.clip(skin_x * 8 + 0.3, 0, 1),
        fins=ramp(jnp.stack([inside for inside, _ in fins]).max(0), pixel),
        tail=tail,
        pectoral=ramp(fan, 2 * pixel),
        rays=rays,
        eye_y=-back(jnp.array(0.11)) * draw(0.15, 0.5),
    )
