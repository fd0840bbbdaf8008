"""Locking a workdir for one run or its shards, and recording that run's settings in it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from fishjax.errors import InputError
from fishjax.media.files import WORKDIR_MARK, read_json, write_json

_OUTPUTS = (
    *("model", "masks", "images", "labels", "enhanced"),
    *("annotations.json", "data.yaml", "metrics.json", "detections.csv", "species.csv"),
    *("counts.csv", "maxn.csv", "individuals.csv", "tracks.csv", "comparison.csv"),
    *("report.html", "exports", "overlays"),
)


def turn(workdir: Path) -> filelock.BaseFileLock:
    """Returns the lock that shards take in turn, to enter a workdir or write a shared file."""
    return filelock.FileLock(workdir / WORKDIR_MARK / "turn")


@contextlib.contextmanager
def lock_workdir(workdir: Path, shard: tuple[int, int] | None = None) -> Iterator[None]:
    """Makes the workdir, and keeps out every other run but the other shards of this one."""
    mark = workdir / WORKDIR_MARK
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"--workdir={workdir} is a file.")
    found = [workdir / name for name in _OUTPUTS if (workdir / name).exists()]
    if found and not mark.exists():
        raise InputError(f"{found[0]} was not written by fishjax. Use another --workdir.")
    mark.mkdir(parents=True, exist_ok=True)
    own = mark / ("lock.{}.{}".format(*shard) if shard else "lock")
    with contextlib.ExitStack() as held:
        with turn(workdir):
            # The shards of one run have the same suffix, which is their count.
            rivals = [p for p in mark.glob("lock*") if p != own and p.suffix != own.suffix]
            try:
                for path in rivals:
                    with filelock.FileLock(path, timeout=0):
                        pass
                held.enter_context(filelock.FileLock(own, timeout=0))
            except filelock.Timeout:
                raise InputError(
                    f"Another run is using {workdir}. Wait for it, or use another --workdir."
                ) from None
        yield


def _differs(before: Any, now: Any) -> bool:
    if isinstance(before, dict) and isinstance(now, dict):
        return any(_differs(before[name], now[name]) for name in before.keys() & now.keys())
    return before != now


def refuse_changes(workdir: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    """Raises an error that names the values that differ. One that either side lacks is skipped."""
    now = json.loads(json.dumps(now))
    changed = [name for name in now if name in before and _differs(before[name], now[name])]
    if changed:
        listed = "; ".join(f"{k} was {before[k]!r} and is now {now[k]!r}" for k in changed[:4])
        raise InputError(f"{workdir} holds a different run: {listed}. Use another --workdir.")


def check_run_settings(path: Path, values: dict[str, Any]) -> None:
    """Saves a first run's `values` in the JSON file at `path`. A later run must have the same."""
    with turn(path.parent):
        if not path.exists():
            write_json(path, values)
    refuse_changes(path.parent, read_json(path), values)
