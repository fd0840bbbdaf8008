"""The retina model of Chen 2022, equations 1 to 10. docs/methods.md lists where it departs."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.filters import box_mean, minimum_filter, separable
from fishjax.ops.levels import StatisticFilter, enhancement, no_filter, stretch_planes
from fishjax.ops.lowering import materialize
from fishjax.ops.pixels import Planes, from_planes, to_planes

_EPSILON = 1e-6
type Rgb = Float[Array, "3 h w"]


def _gaussian(x: Planes, sigma: float, radius: int) -> Planes:
    return separable(x, [math.exp(-0.5 * (i / sigma) ** 2) for i in range(-radius, radius + 1)])


def _centre(x: Planes) -> Planes:
    return _gaussian(x, 0.3, 1)


def _surround(x: Planes) -> Planes:
    return _gaussian(x, 0.9, 3)


def _receptive_field(x: Planes) -> Planes:
    """Returns the horizontal cells' local mean, over 1.5 times the image's shorter side."""
    return box_mean(x, int(1.5 * min(x.shape[-2:])) | 1)


def _stack(*planes: Float[Array, "h w"]) -> Rgb:
    return materialize(jnp.stack(materialize(planes)))


def _grey(x: Rgb) -> Float[Array, "h w"]:
    return (x[0] + x[1] + x[2]) / 3


def _darkest(x: Rgb) -> Float[Array, "h w"]:
    return jnp.minimum(jnp.minimum(x[0], x[1]), x[2])


def _cones(f: Rgb) -> Rgb:
    """Returns each channel over its local mean; red's is of bright pixels (equations 1 and 2)."""
    bright = (f[0] > 0.2).astype(f.dtype)
    red_sum = _receptive_field(f[0] * (bright + 0.01))
    coverage = _receptive_field(bright) + 0.01
    local_mean = _stack(red_sum / coverage, *_receptive_field(f[1:]))
    return materialize(f / jnp.maximum(local_mean, 0.1))


def _pathway(x: Rgb, field: Rgb, opponency: float, hold: StatisticFilter) -> Rgb:
    """Returns the response of bipolar cells (equation 3), then of ganglion cells (7 and 4)."""
    rod = _centre(_grey(x)) - _grey(field)
    gain = materialize(jnp.where(rod > 0, jnp.sqrt(jnp.maximum(rod, 1e-12)), 0) + _EPSILON)
    bipolar = materialize(jnp.maximum(_centre(x * gain) * (1 / hold(gain.mean())) - field, 0))
    greyness = (3 * _darkest(bipolar) + _EPSILON) / (3 * _grey(bipolar) + _EPSILON)
    m = opponency * hold(materialize(greyness).mean())
    red, green = _surround(bipolar[:2])
    opponent = _stack(green, red, (red + green) / 2)
    return stretch_planes(jnp.maximum((1 + m) * _centre(bipolar) - m * opponent, 0), hold)


def _fuse(on: Rgb, off: Rgb) -> Rgb:
    """Returns a weighted mean of the pathways in each undecimated wavelet band (8 to 10)."""
    response = jax.nn.sigmoid(10 * (on - 0.5))
    weight, difference = materialize((response / (on + response), on - off))
    fused = off
    for level in range(3):  # The bands of `off` sum to itself, so only the difference is split.
        low, low_weight = (separable(x, (1, 4, 6, 4, 1), 2**level) for x in (difference, weight))
        fused, difference, weight = fused + weight * (difference - low), low, low_weight
    return fused + weight * difference


@enhancement
def retina_enhance(
    image: Shaped[ArrayLike, "h w 3"],
    inhibition: float = 0.5,
    opponency: float = 0.3,
    *,
    hold: StatisticFilter = no_filter,
) -> Shaped[Array, "h w 3"]:
    """Returns `image` with less colour cast and haze (Chen 2022, equations 1 to 10).

    Each channel is divided by its local mean, passed through an ON and an OFF pathway, and fused.

    Args:
        image: an RGB image.
        inhibition: a factor on k, the weight of the surround that removes haze (equation 6).
        opponency: a factor on m, the weight of the opponent colour (equation 7).
        hold: set by `enhance_frame`, to smooth the statistics over time.

    >>> round(float(jax.jit(retina_enhance)(jnp.full((8, 8, 3), 0.5))[0, 0, 0]), 3)
    0.634
    """
    signal = _cones(to_planes(image))
    haze = minimum_filter(_darkest(signal), 15)  # Equation 5's dark channel.
    k = inhibition * hold(jnp.clip(haze.mean(), 0, 1))
    cone = materialize(jax.nn.sigmoid(signal - 1))
    field = _surround(_receptive_field(cone))
    on = _pathway(cone, k * field, opponency, hold)
    off = _pathway(1 - cone, k * (1 - field), opponency, hold)
    return from_planes(_fuse(on, 1 - off), image)
