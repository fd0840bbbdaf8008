"""Hints that make XLA's CPU code faster. On an accelerator they change nothing."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Int


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@jax.jit
def _barrier[T](arrays: T) -> T:
    return jax.lax.optimization_barrier(arrays)


def materialize[T](arrays: T) -> T:
    """Returns the same arrays, and makes XLA compute them once and store them.

    XLA otherwise fuses them into each consumer, which repeats the work and often loses vector
    instructions. It removes a bare `optimization_barrier` before fusing, but not a call to one.
    """
    if not on_cpu():
        return arrays
    with set_xla_metadata(inlineable="false"):
        return _barrier(arrays)


def take(table: Array, index: Int[Array, "..."]) -> Array:
    """Returns `table[index]` with no bounds check."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def tally(index: Int[Array, "..."], length: int) -> Int[Array, " length"]:
    """Returns `bincount(index)` with no bounds check."""
    bins = jnp.zeros(length, jnp.int32).at[index.ravel()]
    return bins.add(1, mode="promise_in_bounds", wrap_negative_indices=False)


def lowered[T](reference: Callable[..., T], fast: Callable[..., T]) -> Callable[..., T]:
    """Returns `reference`, except that on a CPU `fast` computes its values (not its gradients)."""
    on_fast_path = jax.custom_jvp(lambda *arrays: fast(*arrays))
    on_fast_path.defjvp(functools.partial(jax.jvp, reference))
    return lambda *arrays: (on_fast_path if on_cpu() else reference)(*arrays)


def one_at_a_time[T](function: Callable[..., T]) -> Callable[..., T]:
    """Returns `function` jitted. Under `vmap` a CPU loops, so that each image stays in cache."""
    return jax.jit(lowered(function, jax.custom_batching.sequential_vmap(function)))
