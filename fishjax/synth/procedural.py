"""Random numbers, noise and soft edges for procedural pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from fishjax import ops
from fishjax.ops.lowering import materialize

type Sampler = Callable[[float | Array, float | Array], Float[Array, ""]]


def sampler_from(numbers: Float[Array, " count"]) -> Sampler:
    """Returns `draw(low, high)`, which scales the next of the uniform `numbers` to that range."""
    remaining = iter(materialize(numbers))
    return lambda low, high: low + (high - low) * next(remaining)


def uniform_sampler(key: PRNGKeyArray, count: int) -> Sampler:
    """Returns a sampler of up to `count` numbers. One random vector compiles much faster."""
    return sampler_from(jax.random.uniform(key, (count,)))


def log_uniform(draw: Sampler, low: float, high: float) -> Float[Array, ""]:
    """Returns a number whose logarithm is uniform."""
    return jnp.exp(draw(jnp.log(low), jnp.log(high)))


def sometimes(
    draw: Sampler, probability: float, low: float = 1, high: float = 1
) -> Float[Array, ""]:
    """Returns a uniform number with the given probability, and otherwise 0."""
    return (draw(0, 1) < probability) * draw(low, high)


def smooth_noise(white: Float[Array, "h w"], sigma: ArrayLike) -> Float[Array, "h w"]:
    """Returns `white` noise blurred by `sigma` pixels, with mean 0 and variance 1."""
    return jax.nn.standardize(ops.gaussian_blur(white, sigma), (0, 1), epsilon=1e-12)


def ramp(distance: Array, width: ArrayLike) -> Array:
    """Returns a soft step from 0 to 1, over `width`, where the signed `distance` crosses 0."""
    return jnp.clip(0.5 + distance / width, 0, 1)


def blend(under: Array, colour: ArrayLike, alpha: Array) -> Array:
    """Returns `colour` alpha-blended over `under`."""
    return under + alpha[..., None] * (colour - under)
