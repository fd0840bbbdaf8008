"""Communication between the processes of a multi-host run. All of it also works with one.

Only the first host writes files. The others need the same data, but no shared disk.
"""

import io
import ipaddress
import re
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from fishjax.errors import InputError
from fishjax.threads import threaded_map

type Arrays = Sequence[np.ndarray]


def join(coordinator: str, shard: tuple[int, int] | None) -> None:
    """Waits for the other hosts. With `auto`, JAX finds them through Slurm, MPI or the TPU pod."""
    # This service would catch SIGTERM, and leave the process running.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator == "auto":
        try:
            return jax.distributed.initialize()
        except ValueError as error:
            raise InputError(
                "--coordinator=auto found no cluster. Give --coordinator=HOST:PORT and --shard=I/N."
            ) from error
    if not (address := re.fullmatch(r"\[?(.+?)\]?:\d+", coordinator)) or not shard:
        raise InputError("--coordinator is auto, or the first host's HOST:PORT with --shard=I/N.")
    # JAX has no authentication, so a run on one machine listens only on loopback.
    bind_address = coordinator if _is_loopback(address[1]) else None
    return jax.distributed.initialize(
        coordinator,
        num_processes=shard[1],
        process_id=shard[0],
        cluster_detection_method="deactivate",
        coordinator_bind_address=bind_address,
    )


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def count() -> int:
    return jax.process_count()


def is_first() -> bool:
    return jax.process_index() == 0


def broadcast(tree: PyTree) -> PyTree:
    """The first host's arrays. Every host gives a tree of the same shapes."""
    return tree if count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def concatenate(tree: PyTree) -> PyTree:
    """The arrays of all hosts, concatenated along their first axis."""
    return tree if count() == 1 else multihost_utils.process_allgather(tree, tiled=True)


def all_gather(arrays: Arrays) -> list[Arrays]:
    """Every host's list of arrays, by host. They may differ in number and in shape."""
    if count() == 1:
        return [arrays]
    file = io.BytesIO()
    np.savez(file, *arrays)
    content = np.frombuffer(file.getvalue(), np.uint8)
    lengths = concatenate(np.array([len(content)], np.int32))
    padded_length = 1 << int(lengths.max()).bit_length()  # A power of two, to limit compilation.
    rows = concatenate(np.pad(content, (0, padded_length - len(content)))[None])
    return [
        list(np.load(io.BytesIO(row[:n])).values()) for row, n in zip(rows, lengths, strict=True)
    ]


def map_over_hosts[T](function: Callable[[T], Arrays], items: Sequence[T]) -> Iterator[Arrays]:
    """`map`, in which each host works on its own items, and gets the results of all."""
    results = threaded_map(function, items[jax.process_index() :: count()])
    for start in range(0, len(items), count()):
        yield from all_gather(next(results, ()))[: len(items) - start]


def require_same(what: str, fingerprint: str) -> None:
    if len({str(given[0]) for given in all_gather([np.array(fingerprint)])}) > 1:
        raise InputError(f"The hosts differ in {what}. Give each the same command and files.")
