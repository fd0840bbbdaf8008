"""Orbax checkpoints of one phase of training. Only the latest is kept."""

import contextlib
import errno
import shutil
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree
from orbax.checkpoint.experimental import v1 as ocp

from fishjax.errors import InputError


@contextlib.contextmanager
def _open(folder: Path) -> Iterator[ocp.training.Checkpointer]:
    """A checkpointer for the first host alone, which does not wait for the others."""
    context = ocp.Context()
    context.multiprocessing.active_processes = {0}
    latest = ocp.training.preservation_policies.LatestN(1)
    with (
        context,
        ocp.training.Checkpointer(
            folder.resolve(), preservation_policy=latest, cleanup_tmp_directories=True
        ) as checkpointer,
    ):
        yield checkpointer


def _flatten(state: PyTree) -> dict[str, np.ndarray]:
    """Host arrays in a flat dict, which ties a checkpoint to no device count and no class."""
    leaves = jax.tree.leaves_with_path(state)
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(x) for path, x in leaves
    }


def save(folder: Path, step: int, state: PyTree) -> None:
    """Writes a checkpoint. The previous one is removed only when this one is complete."""
    arrays = _flatten(state)
    folder.mkdir(parents=True, exist_ok=True)
    # On a full disk, each of Orbax's threads would print a traceback.
    if shutil.disk_usage(folder).free < 1.05 * sum(x.nbytes for x in arrays.values()) + (1 << 20):
        raise OSError(errno.ENOSPC, "No space left for a checkpoint", str(folder))
    try:
        with _open(folder) as checkpointer:
            checkpointer.save(step, arrays, force=True)
    except ValueError as error:  # TensorStore raises this for errors of the file system.
        raise OSError(errno.EIO, str(error).split(" [")[0], str(folder)) from error


def restore(folder: Path, like: PyTree) -> tuple[int, PyTree]:
    """The latest step and state, or 0 and `like` if none was saved."""
    with _open(folder) as checkpointer:
        if checkpointer.latest is None:
            return 0, like
        wanted = _flatten(like)
        try:
            saved = checkpointer.load(abstract_state=wanted)
        except (ValueError, OSError, KeyError) as error:
            raise InputError(
                f"The checkpoint in {folder} is damaged. Delete that folder to redo its phase."
            ) from error
        leaves = [saved[name] for name in wanted]
        return checkpointer.latest.step, jax.tree.unflatten(jax.tree.structure(like), leaves)
