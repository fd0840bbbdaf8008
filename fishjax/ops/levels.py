"""Enhancement by one tone curve for each channel, and what all enhancement methods share."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.lowering import lowered, materialize, one_at_a_time, tally
from fishjax.ops.pixels import from_planes, to_planes

# A method passes each whole-image statistic through its `hold` argument, and uses the result.
# `enhance_frame` gives one that returns a running mean.
type StatisticFilter = Callable[[Array], Array]
_BINS = 8192


def no_filter(statistic: Array) -> Array:
    return statistic


def enhancement[Enhance: Callable[..., Array]](enhance: Enhance) -> Enhance:
    """Returns `enhance`, jitted for each set of arguments that are all Python numbers."""

    @functools.lru_cache(16)
    def compiled(structure: Any, *leaves: float) -> Callable[[Array], Array]:
        settings, named = jax.tree.unflatten(structure, leaves)
        return one_at_a_time(lambda image: enhance(image, *settings, **named))

    @functools.wraps(enhance)
    def wrapped(image: ArrayLike, *settings: Any, **named: Any) -> Array:
        leaves, structure = jax.tree.flatten((settings, named))
        if all(isinstance(leaf, int | float) for leaf in leaves):
            return compiled(structure, *leaves)(jnp.asarray(image))
        return enhance(image, *settings, **named)

    return cast(Enhance, wrapped)


def _exact_order_statistics(values: Float[Array, "c n"], rank: float) -> Float[Array, "2 c"]:
    """Returns the values `rank` places from the minimum and from the maximum, with no sort."""
    whole, fraction = divmod(rank, 1)

    def from_top(x: Array) -> Array:
        top = jax.lax.optimization_barrier(jax.lax.top_k(x, min(int(whole) + 2, x.shape[1])))[0]
        return top[:, int(whole)] + fraction * (top[:, -1] - top[:, int(whole)])

    return jnp.stack([-from_top(-values), from_top(values)])


def _binned_order_statistics(values: Float[Array, "c n"], rank: float) -> Float[Array, "2 c"]:
    """Returns nearly the same from a fine histogram, which a CPU does several times faster."""
    least, most = values.min(1, keepdims=True), values.max(1, keepdims=True)
    step = jnp.maximum(most - least, 1e-20) / (_BINS - 1)
    bins = jnp.clip(((values - least) * (1 / step) + 0.5).astype(jnp.int32), 0, _BINS - 1)
    below = jnp.cumsum(materialize(jnp.stack([tally(x, _BINS) for x in bins])), 1)
    ranks = jnp.array([rank, values.shape[1] - 1 - rank])[:, None, None]
    return least.T + step.T * jnp.sum(materialize(below) <= jnp.round(ranks), 2, jnp.float32)


def percentiles(planes: Float[Array, "c h w"], percent: float) -> Float[Array, "2 c 1 1"]:
    """Returns each channel's percentiles `percent` and 100 - `percent`, to 1/16000 of its range."""
    values = planes.reshape(len(planes), -1)
    rank = (values.shape[1] - 1) * percent / 100
    exact = functools.partial(_exact_order_statistics, rank=rank)
    binned = functools.partial(_binned_order_statistics, rank=rank)
    method = lowered(exact, binned) if values.shape[1] >= 2 * _BINS else exact
    return materialize(method(values))[..., None, None]


def stretch_planes(
    planes: Float[Array, "c h w"], hold: StatisticFilter, percent: float = 0.5
) -> Array:
    planes = materialize(planes)
    low, high = hold(percentiles(planes, percent))
    flat = high - low <= 1e-3
    return jnp.clip((planes - low * ~flat) / jnp.where(flat, 1, high - low), 0, 1)


@enhancement
def stretch(
    image: Shaped[ArrayLike, "h w 3"], percent: float = 0.5, *, hold: StatisticFilter = no_filter
) -> Shaped[Array, "h w 3"]:
    """Returns (image - low) / (high - low) for each channel, clipped. A flat channel is unchanged.

    Args:
        image: an RGB image.
        percent: low and high are the percentiles `percent` and 100 - `percent`.
        hold: set by `enhance_frame`, to smooth the statistics over time.
    """
    return from_planes(stretch_planes(to_planes(image), hold, percent), image)


@enhancement
def balance(
    image: Shaped[ArrayLike, "h w 3"],
    red: float = 0.5,
    percent: float = 0.1,
    gain: float = 3.0,
    grey: float = 0.5,
    *,
    hold: StatisticFilter = no_filter,
) -> Shaped[Array, "h w 3"]:
    """Returns `image` with its red restored, its contrast stretched and its colour cast reduced.

    Args:
        image: an RGB image.
        red: R gains `red` (mean G - mean R) (1 - R) G, because green keeps detail where water has
            absorbed the red (after Ancuti et al. 2018).
        percent: the percentage of each channel that the stretch clips at either end.
        gain: the most that the stretch may amplify a channel, and so its noise.
        grey: the fraction of the way that each channel's mean then moves to the mean of all three.
        hold: set by `enhance_frame`, to smooth the statistics over time.
    """
    x = to_planes(image)
    deficit = hold(jnp.maximum(x[1].mean() - x[0].mean(), 0))
    x = materialize(x.at[0].add(red * deficit * (1 - x[0]) * x[1]))

    low, high = hold(percentiles(x, percent))
    span = jnp.maximum(high - low, 1 / gain)
    x = jnp.clip((x - low * (1 - span) / jnp.maximum(1 - high + low, 1e-6)) / span, 0, 1)

    mean = hold(jnp.clip(x.mean((1, 2), keepdims=True), 0.02, 0.98))
    target = mean + grey * (mean.mean() - mean)
    odds = target * (1 - mean) / (mean * (1 - target))  # Scaling the odds fixes 0 and 1.
    return from_planes(odds * x / (odds * x + 1 - x), image)
