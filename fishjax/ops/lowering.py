"""Hints that make XLA quick on a CPU. On an accelerator they change nothing."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Int

T = TypeVar("T")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@jax.jit
def _handed_on[T](arrays: T) -> T:
    return jax.lax.optimization_barrier(arrays)


def materialize[T](arrays: T) -> T:
    """The same arrays, worked out once and stored.

    XLA otherwise fuses them into each reader, which then repeats their work, and often stops using
    vector instructions. It removes a bare `optimization_barrier` first, but not a call.
    """
    if not on_cpu():
        return arrays
    with set_xla_metadata(inlineable="false"):
        return _handed_on(arrays)


def take(table: Array, index: Int[Array, "..."]) -> Array:
    """`table[index]`, for indices that are known to be in range."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def tally(index: Int[Array, "..."], length: int) -> Int[Array, " length"]:
    """How often each index occurs. All must be in range."""
    places = jnp.zeros(length, jnp.int32).at[index.ravel()]
    return places.add(1, mode="promise_in_bounds", wrap_negative_indices=False)


def lowered[T](plain: Callable[..., T], quick: Callable[..., T]) -> Callable[..., T]:
    """A function of arrays whose values come from `quick` on a CPU. All else is from `plain`."""
    either = jax.custom_jvp(lambda *arrays: quick(*arrays))
    either.defjvp(functools.partial(jax.jvp, plain))
    return lambda *arrays: (either if on_cpu() else plain)(*arrays)


def one_at_a_time[T](function: Callable[..., T]) -> Callable[..., T]:
    """Compiles it. Under `vmap` a CPU loops over the batch, so each picture stays in its cache."""
    return jax.jit(lowered(function, jax.custom_batching.sequential_vmap(function)))
