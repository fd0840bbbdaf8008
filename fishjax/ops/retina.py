"""The retina model of Chen 2022, equations 1 to 10. docs/methods.md lists where it departs."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.filters import box_mean, minimum_filter, separable
from fishjax.ops.levels import StatisticFilter, enhancement, no_filter, stretch_planes
from fishjax.ops.lowering import materialize
from fishjax.ops.pixels import Planes, from_planes, to_planes

_TINY = 1e-6
Rgb = Float[Array, "3 h w"]


def _gaussian(x: Planes, sigma: float, radius: int) -> Planes:
    return separable(x, [math.exp(-0.5 * (i / sigma) ** 2) for i in range(-radius, radius + 1)])


def _centre(x: Planes) -> Planes:
    return _gaussian(x, 0.3, 1)


def _surround(x: Planes) -> Planes:
    return _gaussian(x, 0.9, 3)


def _wide(x: Planes) -> Planes:
    """The horizontal cells' field: half as wide again as the picture's shorter side."""
    return box_mean(x, int(1.5 * min(x.shape[-2:])) | 1)


def _joined(*planes: Float[Array, "h w"]) -> Rgb:
    return materialize(jnp.stack(materialize(planes)))


def _grey(x: Rgb) -> Float[Array, "h w"]:
    return (x[0] + x[1] + x[2]) / 3


def _least(x: Rgb) -> Float[Array, "h w"]:
    return jnp.minimum(jnp.minimum(x[0], x[1]), x[2])


def _cones(f: Rgb) -> Rgb:
    """Equations 1 and 2: each channel over its surroundings. Red counts only where it is bright."""
    bright = (f[0] > 0.2).astype(f.dtype)
    lit, share = _wide(f[0] * (bright + 0.01)), _wide(bright) + 0.01
    return materialize(f / jnp.maximum(_joined(lit / share, *_wide(f[1:])), 0.1))


def _pathway(x: Rgb, field: Rgb, opponency: float, hold: StatisticFilter) -> Rgb:
    """Bipolar cells under rod gain (equation 3), then ganglion cells (equations 7 and 4)."""
    rod = _centre(_grey(x)) - _grey(field)
    gain = materialize(jnp.where(rod > 0, jnp.sqrt(jnp.maximum(rod, 1e-12)), 0) + _TINY)
    bipolar = materialize(jnp.maximum(_centre(x * gain) * (1 / hold(gain.mean())) - field, 0))
    m = opponency * hold(
        materialize((3 * _least(bipolar) + _TINY) / (3 * _grey(bipolar) + _TINY)).mean()
    )
    red, green = _surround(bipolar[:2])
    opponent = _joined(green, red, (red + green) / 2)
    return stretch_planes(jnp.maximum((1 + m) * _centre(bipolar) - m * opponent, 0), hold)


def _fuse(on: Rgb, off: Rgb) -> Rgb:
    """Equations 8 to 10: a weighted mean in each band of an undecimated wavelet transform."""
    response = jax.nn.sigmoid(10 * (on - 0.5))
    weight, lead, fused = *materialize((response / (on + response), on - off)), off
    for level in range(3):  # The bands of `off` sum to itself, so only the difference is split.
        low, low_weight = (separable(x, (1, 4, 6, 4, 1), 2**level) for x in (lead, weight))
        fused, lead, weight = fused + weight * (lead - low), low, low_weight
    return fused + weight * lead


@enhancement
def retina_enhance(
    image: Shaped[ArrayLike, "h w 3"],
    inhibition: float = 0.5,
    opponency: float = 0.3,
    *,
    hold: StatisticFilter = no_filter,
) -> Shaped[Array, "h w 3"]:
    """Removes colour cast and haze as the layers of a fish's retina would.

    `inhibition` scales the paper's k (equation 6), and `opponency` its m (equation 7).

    >>> round(float(jax.jit(retina_enhance)(jnp.full((8, 8, 3), 0.5))[0, 0, 0]), 3)
    0.634
    """
    signal = _cones(to_planes(image))
    haze = minimum_filter(_least(signal), 15)  # Equation 5's dark channel.
    k = inhibition * hold(jnp.clip(haze.mean(), 0, 1))
    cone = materialize(jax.nn.sigmoid(signal - 1))
    field = _surround(_wide(cone))
    on = _pathway(cone, k * field, opponency, hold)
    off = _pathway(1 - cone, k * (1 - field), opponency, hold)
    return from_planes(_fuse(on, 1 - off), image)
