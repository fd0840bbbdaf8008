"""Several processes that train together. With one, everything here is plain.

The first host alone keeps files. The others need the same data, but no shared disk.
"""

import io
import ipaddress
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from fishjax.errors import InputError
from fishjax.threads import threaded_map

T = TypeVar("T")
Arrays = Sequence[np.ndarray]


def join(coordinator: str, place: tuple[int, int] | None) -> None:
    """Waits for the other hosts. With `auto`, JAX asks Slurm, MPI or a TPU pod who they are."""
    if coordinator == "auto":
        try:
            return jax.distributed.initialize()
        except ValueError as error:
            raise InputError(
                "--coordinator=auto found no cluster. Give --coordinator=HOST:PORT and --shard=I/N."
            ) from error
    if not (address := re.fullmatch(r"\[?(.+?)\]?:\d+", coordinator)) or not place:
        raise InputError("--coordinator is auto, or the first host's HOST:PORT with --shard=I/N.")
    # Nobody is asked for a password, so a run on one machine does not listen to the network.
    bound = coordinator if _is_loopback(address[1]) else None
    return jax.distributed.initialize(
        coordinator,
        num_processes=place[1],
        process_id=place[0],
        cluster_detection_method="deactivate",
        coordinator_bind_address=bound,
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


def from_first(tree: PyTree) -> PyTree:
    """The first host's arrays. Every host gives a tree of the same shapes."""
    return tree if count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def joined(tree: PyTree) -> PyTree:
    """The arrays of all hosts, end to end along their first axis."""
    return tree if count() == 1 else multihost_utils.process_allgather(tree, tiled=True)


def gathered(arrays: Arrays) -> list[Arrays]:
    """What each host gives: any number of arrays, of any shapes."""
    if count() == 1:
        return [arrays]
    np.savez(file := io.BytesIO(), *arrays)
    content = np.frombuffer(file.getvalue(), np.uint8)
    lengths = joined(np.array([len(content)], np.int32))
    room = 1 << int(lengths.max()).bit_length()  # So that few sizes are compiled.
    rows = joined(np.pad(content, (0, room - len(content)))[None])
    return [
        list(np.load(io.BytesIO(row[:n])).values()) for row, n in zip(rows, lengths, strict=True)
    ]


def map_over_hosts[T](work: Callable[[T], Arrays], items: Sequence[T]) -> Iterator[Arrays]:
    """`map`, in which each host works on its own items, and gets the results of all."""
    results = threaded_map(work, items[jax.process_index() :: count()])
    for start in range(0, len(items), count()):
        yield from gathered(next(results, ()))[: len(items) - start]


def require_same(what: str, fingerprint: str) -> None:
    if len({str(given[0]) for given in gathered([np.array(fingerprint)])}) > 1:
        raise InputError(f"The hosts differ in {what}. Give each the same command and files.")
