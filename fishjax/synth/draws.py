"""Random numbers, noise and soft edges for procedural pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from fishjax import ops
from fishjax.ops.lowering import materialize

Draw = Callable[[float | Array, float | Array], Float[Array, ""]]


def deal(numbers: Float[Array, " count"]) -> Draw:
    """Returns `draw(low, high)`, which deals out some uniform `numbers`, one a call."""
    left = iter(materialize(numbers))
    return lambda low, high: low + (high - low) * next(left)


def dealer(key: PRNGKeyArray, count: int) -> Draw:
    """Deals up to `count` numbers. One random vector compiles far faster than so many calls."""
    return deal(jax.random.uniform(key, (count,)))


def log_uniform(draw: Draw, low: float, high: float) -> Float[Array, ""]:
    """A number whose logarithm is uniform."""
    return jnp.exp(draw(jnp.log(low), jnp.log(high)))


def sometimes(draw: Draw, chance: float, low: float = 1, high: float = 1) -> Float[Array, ""]:
    """A uniform number with probability `chance`, and otherwise 0."""
    return (draw(0, 1) < chance) * draw(low, high)


def smooth(white: Float[Array, "h w"], sigma: ArrayLike) -> Float[Array, "h w"]:
    """Turns white noise into blotches about `sigma` pixels wide, of mean 0 and variance 1."""
    return jax.nn.standardize(ops.gaussian_blur(white, sigma), (0, 1), epsilon=1e-12)


def ramp(distance: Array, width: ArrayLike) -> Array:
    """An edge: 0 where `distance` is negative and 1 where it is positive, over `width`."""
    return jnp.clip(0.5 + distance / width, 0, 1)


def paint(under: Array, colour: ArrayLike, cover: Array) -> Array:
    """Lays `colour` over `under`, as opaque as `cover` says."""
    return under + cover[..., None] * (colour - under)
