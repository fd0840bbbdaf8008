"""Data parallelism, over the devices of all hosts. Only this module knows that it is `jax.pmap`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, PyTree

from fishjax.errors import InputError
from fishjax.training import hosts

_AXIS = "devices"


def device_count() -> int:
    return jax.device_count()


def psum(value: PyTree) -> PyTree:
    """The sum over devices, inside a function given to `pmap`."""
    return jax.lax.psum(value, _AXIS)


def pmean(value: PyTree) -> PyTree:
    """The mean over devices, inside a function given to `pmap`."""
    return jax.lax.pmean(value, _AXIS)


def _local_positions(size: int) -> Int[np.ndarray, " n"]:
    """This host's positions in a batch that is padded to a multiple of the device count."""
    if jax.local_device_count() * hosts.count() != device_count():
        raise InputError("Every host needs the same number of devices.")
    return np.arange(size + -size % device_count()).reshape(hosts.count(), -1)[jax.process_index()]


def local_examples(examples: range) -> list[int]:
    """The examples of a batch that this host reads. Some repeat, to pad it."""
    return [examples[i % len(examples)] for i in _local_positions(len(examples))]


def shard(batch: dict[str, PyTree], size: int) -> dict[str, PyTree]:
    """This host's `local_examples` of a batch of `size`, with a leading axis for its devices.

    Adds `index`, each example's position in the batch, and `weight`, which is 0 for the repeats.
    """
    index = _local_positions(size)
    batch = batch | {"index": index, "weight": (index < size).astype(np.float32)}
    return jax.tree.map(lambda x: x.reshape(jax.local_device_count(), -1, *x.shape[1:]), batch)


def unshard(batch: PyTree, size: int) -> PyTree:
    """Undoes `shard`: each host gets the whole batch."""
    local = jax.tree.map(lambda x: np.asarray(x).reshape(-1, *x.shape[2:]), batch)
    return jax.tree.map(lambda x: x[:size], hosts.concatenate(local))


def replicate(tree: PyTree) -> PyTree:
    """A fresh copy of `tree` on every device of this host."""
    everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.local_devices(), (_AXIS,)), jax.P())
    return jax.device_put(jax.tree.map(np.array, tree), everywhere)


def pmap(
    function: Callable[[Any, Any, Any], tuple[Any, dict[str, Array]]],
) -> Callable[[Any, Any, Any], tuple[Any, dict[str, Array]]]:
    """Compiles `function(state, constants, batch) -> (state, outputs)` to run on every device.

    `state` and `constants` are the same on all of them, and `state` is donated. `batch` comes from
    `shard`, and `outputs` go to `unshard`.
    """
    return jax.pmap(function, _AXIS, in_axes=(None, None, 0), out_axes=(None, 0), donate_argnums=0)
