"""Enhancement that gives each channel one curve for the whole picture."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.lowering import lowered, materialize, one_at_a_time, tally
from fishjax.ops.pixels import from_planes, to_planes

# An enhancement passes each whole-picture statistic through one of these, and uses the answer.
# For video, the answer is a running mean.
StatisticFilter = Callable[[Array], Array]
Enhance = TypeVar("Enhance", bound=Callable[..., Array])
_BINS = 8192


def no_filter(statistic: Array) -> Array:
    return statistic


def enhancement[Enhance: Callable[..., Array]](enhance: Enhance) -> Enhance:
    """Compiles it for each set of settings, unless those are arrays or there is a `hold`."""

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


def _ranked(values: Float[Array, "c n"], rank: float) -> Float[Array, "2 c"]:
    """The values that are `rank` places from the least and from the greatest, with no sort."""
    whole, part = divmod(rank, 1)

    def near_top(x: Array) -> Array:
        top = jax.lax.optimization_barrier(jax.lax.top_k(x, min(int(whole) + 2, x.shape[1])))[0]
        return top[:, int(whole)] + part * (top[:, -1] - top[:, int(whole)])

    return jnp.stack([-near_top(-values), near_top(values)])


def _counted(values: Float[Array, "c n"], rank: float) -> Float[Array, "2 c"]:
    """`_ranked` from a fine histogram, which is several times quicker on a large picture."""
    least, most = values.min(1, keepdims=True), values.max(1, keepdims=True)
    step = jnp.maximum(most - least, 1e-20) / (_BINS - 1)
    bins = jnp.clip(((values - least) * (1 / step) + 0.5).astype(jnp.int32), 0, _BINS - 1)
    below = jnp.cumsum(materialize(jnp.stack([tally(x, _BINS) for x in bins])), 1)
    places = jnp.array([rank, values.shape[1] - 1 - rank])[:, None, None]
    return least.T + step.T * jnp.sum(materialize(below) <= jnp.round(places), 2, jnp.float32)


def percentiles(planes: Float[Array, "c h w"], percent: float) -> Float[Array, "2 c 1 1"]:
    """Percentiles `percent` and 100 - `percent` of each channel, within 1/16000 of its range."""
    values = planes.reshape(len(planes), -1)
    rank = (values.shape[1] - 1) * percent / 100
    exact, quick = (functools.partial(way, rank=rank) for way in (_ranked, _counted))
    return materialize((lowered(exact, quick) if values.shape[1] >= 2 * _BINS else exact)(values))[
        ..., None, None
    ]


def stretch_planes(
    planes: Float[Array, "c h w"], hold: StatisticFilter, percent: float = 0.5
) -> Array:
    low, high = hold(percentiles(planes := materialize(planes), percent))
    flat = high - low <= 1e-3
    return jnp.clip((planes - low * ~flat) / jnp.where(flat, 1, high - low), 0, 1)


@enhancement
def stretch(
    image: Shaped[ArrayLike, "h w 3"], percent: float = 0.5, *, hold: StatisticFilter = no_filter
) -> Shaped[Array, "h w 3"]:
    """Takes each channel's darkest and brightest `percent` to 0 and 1. A flat one is left alone."""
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
    """Gives back the red that water absorbs, then stretches and balances the channels gently.

    Args:
        image: an RGB picture.
        red: how much of its shortfall against green the red channel borrows from green, which
            still has detail where red has none (after Ancuti et al. 2018).
        percent: the share of each channel that the stretch clips at either end.
        gain: the most that it may amplify a channel, and its noise.
        grey: how far each channel's mean then moves to the mean of all three.
    """
    x = to_planes(image)
    shortfall = hold(jnp.maximum(x[1].mean() - x[0].mean(), 0))
    x = x.at[0].add(red * shortfall * (1 - x[0]) * x[1])

    low, high = hold(percentiles(x := materialize(x), percent))
    span = jnp.maximum(high - low, 1 / gain)
    x = jnp.clip((x - low * (1 - span) / jnp.maximum(1 - high + low, 1e-6)) / span, 0, 1)

    mean = hold(jnp.clip(x.mean((1, 2), keepdims=True), 0.02, 0.98))
    wanted = mean + grey * (mean.mean() - mean)
    odds = wanted * (1 - mean) / (mean * (1 - wanted))  # This curve keeps black and white.
    return from_planes(odds * x / (odds * x + 1 - x), image)
