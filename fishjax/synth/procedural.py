"""Random numbers, noise and soft edges for procedural pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from fishjax import ops
from fishjax.ops.lowering import materialize

Sampler = Callable[[float | Array, float | Array], Float[Array, ""]]


def sampler_from(numbers: Float[Array, " count"]) -> Sampler:
    """Returns `draw(low, high)`, which deals out some uniform `numbers`, one a call."""
    left = iter(materialize(numbers))
    return lambda low, high: low + (high - low) * next(left)


def uniform_sampler(key: PRNGKeyArray, count: int) -> Sampler:
    """Deals up to `count` numbers. One random vector compiles far faster than so many calls."""
    return sampler_from(jax.random.uniform(key, (count,)))


def log_uniform(draw: Sampler, low: float, high: float) -> Float[Array, ""]:
    """A number whose logarithm is uniform."""
    return jnp.exp(draw(jnp.log(low), jnp.log(high)))


def sometimes(draw: Sampler, chance: float, low: float = 1, high: float = 1) -> Float[Array, ""]:
    """A uniform number with probability `chance`, and otherwise 0."""
    return (draw(0, 1) < chance) * draw(low, high)


def smooth_noise(white: Float[Array, "h w"], sigma: ArrayLike) -> Float[Array, "h w"]:
    """Turns white noise into blotches about `sigma` pixels wide, of mean 0 and variance 1."""
    return jax.nn.standardize(ops.gaussian_blur(white, sigma), (0, 1), epsilon=1e-12)


def ramp(distance: Array, width: ArrayLike) -> Array:
    """An edge: 0 where `distance` is negative and 1 where it is positive, over `width`."""
    return jnp.clip(0.5 + distance / width, 0, 1)


def blend(under: Array, colour: ArrayLike, cover: Array) -> Array:
    """Lays `colour` over `under`, as opaque as `cover` says."""
    return under + cover[..., None] * (colour - under)
