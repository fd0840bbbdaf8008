"""Classic retinex (Jobson, Rahman and Woodell 1997), on I = image + 1/255."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.filters import wide_gaussian
from fishjax.ops.levels import StatisticFilter, enhancement, no_filter, stretch_planes
from fishjax.ops.pixels import from_planes, to_planes

_SIGMAS = 15.0, 80.0, 250.0


def _retinex(
    image: ArrayLike, sigmas: tuple[float, ...], restore: bool, hold: StatisticFilter
) -> Array:
    light = to_planes(image) + 1 / 255
    surrounds = (jnp.maximum(wide_gaussian(light, sigma), 1 / 255) for sigma in sigmas)
    ratio: Float[Array, "3 h w"] = jnp.log(light) - sum(map(jnp.log, surrounds)) / len(sigmas)
    if restore:
        ratio *= jnp.log(125 * light / (light[0] + light[1] + light[2]))
    return from_planes(stretch_planes(ratio + 0.5, hold), image)  # A flat image turns grey.


@enhancement
def ssr(
    image: Shaped[ArrayLike, "h w 3"], sigma: float = 80.0, *, hold: StatisticFilter = no_filter
) -> Shaped[Array, "h w 3"]:
    """Returns single-scale retinex, log I - log(G * I), stretched to the full range.

    Args:
        image: an RGB image, I.
        sigma: of the Gaussian G, in pixels; at least 2.
        hold: set by `enhance_frame`, to smooth the statistics over time.
    """
    return _retinex(image, (sigma,), False, hold)


@enhancement
def msr(
    image: Shaped[ArrayLike, "h w 3"],
    sigmas: tuple[float, ...] = _SIGMAS,
    *,
    hold: StatisticFilter = no_filter,
) -> Shaped[Array, "h w 3"]:
    """Returns multi-scale retinex: as `ssr`, with the log ratio averaged over `sigmas`."""
    return _retinex(image, sigmas, False, hold)


@enhancement
def msrcr(
    image: Shaped[ArrayLike, "h w 3"],
    sigmas: tuple[float, ...] = _SIGMAS,
    *,
    hold: StatisticFilter = no_filter,
) -> Shaped[Array, "h w 3"]:
    """Returns `msr` with colour restoration: its log ratio times log(125 I / (R + G + B))."""
    return _retinex(image, sigmas, True, hold)
