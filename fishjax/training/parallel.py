"""Data parallelism. Only this module knows that it is done with `jax.pmap`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PyTree

_AXIS = "devices"


def devices() -> int:
    return jax.local_device_count()


def total(value: PyTree) -> PyTree:
    """The sum over devices, inside a function given to `on_devices`."""
    return jax.lax.psum(value, _AXIS)


def mean(value: PyTree) -> PyTree:
    """The mean over devices, inside a function given to `on_devices`."""
    return jax.lax.pmean(value, _AXIS)


def spread(batch: dict[str, PyTree]) -> dict[str, PyTree]:
    """Deals a batch out to the devices, repeating examples where they do not divide it.

    Adds `index`, each example's place in the batch, and `weight`, which is 0 for the repeats.
    """
    size = len(jax.tree.leaves(batch)[0])
    index = np.arange(size + -size % devices())

    def deal(x: np.ndarray) -> np.ndarray:
        return (x if len(x) == len(index) else x[index % size]).reshape(devices(), -1, *x.shape[1:])

    return jax.tree.map(deal, batch | {"index": index, "weight": (index < size).astype(np.float32)})


def collect(batch: PyTree, size: int) -> PyTree:
    """Undoes `spread`, onto the host."""
    return jax.tree.map(lambda x: np.asarray(x).reshape(-1, *x.shape[2:])[:size], batch)


def replicate(tree: PyTree) -> PyTree:
    """A fresh copy of `tree` on every device."""
    everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.local_devices(), (_AXIS,)), jax.P())
    return jax.device_put(jax.tree.map(np.array, tree), everywhere)


def on_devices(
    function: Callable[[Any, Any, Any], tuple[Any, dict[str, Array]]],
) -> Callable[[Any, Any, Any], tuple[Any, dict[str, Array]]]:
    """Compiles `function(state, constants, batch) -> (state, outputs)` to run on every device.

    `state` and `constants` are the same on all of them, and `state` is donated. `batch` comes from
    `spread`, and `outputs` go to `collect`.
    """
    return jax.pmap(function, _AXIS, in_axes=(None, None, 0), out_axes=(None, 0), donate_argnums=0)
