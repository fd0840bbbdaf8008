"""A workdir belongs to one run at a time, or to its shards, and remembers what that run was."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from fishjax.errors import InputError
from fishjax.media.files import WORKDIR_MARK, digest, read_json, write_json
from fishjax.stages.job import Job
from fishjax.training import hosts

_OUTPUTS = (
    *("model", "masks", "images", "labels", "enhanced"),
    *("annotations.json", "data.yaml", "metrics.json", "detections.csv", "species.csv"),
    *("counts.csv", "maxn.csv", "individuals.csv", "tracks.csv", "comparison.csv"),
    *("report.html", "exports", "overlays"),
)


def turn(workdir: Path) -> filelock.BaseFileLock:
    """Held to enter a workdir, and to write what its shards share. The others wait for it."""
    return filelock.FileLock(workdir / WORKDIR_MARK / "turn")


def _check(job: Job) -> None:
    workdir = job.workdir
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"--workdir={workdir} is a file.")
    if job.dataset.name != "demo" and workdir.resolve() == job.dataset.root.resolve():
        raise InputError(
            "--workdir is the --data folder itself. Name a folder inside or beside it."
        )
    found = [workdir / name for name in _OUTPUTS if (workdir / name).exists()]
    if found and not (workdir / WORKDIR_MARK).exists():
        raise InputError(f"{found[0]} was not written by fishjax. Use another --workdir.")


@contextlib.contextmanager
def claimed(
    job: Job, record: str | None = None, facts: dict[str, Any] | None = None
) -> Iterator[Path]:
    """Locks the workdir. The first run keeps its `facts` in `record`; later ones must match."""
    _check(job)
    (mark := job.workdir / WORKDIR_MARK).mkdir(parents=True, exist_ok=True)
    own = mark / ("lock.{}.{}".format(*job.shard) if job.shard else "lock")
    with contextlib.ExitStack() as held:
        with turn(job.workdir):
            rivals = [
                p for p in mark.glob("lock*") if p != own and p.suffix != (own.suffix or None)
            ]
            try:
                for path in rivals:
                    with filelock.FileLock(path, timeout=0):
                        pass
                held.enter_context(filelock.FileLock(own, timeout=0))
            except filelock.Timeout:
                raise InputError(
                    f"Another run is using {job.workdir}. Wait for it, or use another --workdir."
                ) from None
            if record:
                remember(job.workdir / record, facts or {})
        hosts.require_same("their settings or data", digest(json.dumps(facts)))
        yield job.workdir


def remember(path: Path, facts: dict[str, Any]) -> None:
    facts = json.loads(json.dumps(facts))
    if not path.exists():
        write_json(path, facts)
        return
    before = read_json(path)
    changed = [name for name in facts if name in before and before[name] != facts[name]]
    if changed:
        listed = "; ".join(
            f"{name} was {before[name]!r} and is now {facts[name]!r}" for name in changed[:4]
        )
        raise InputError(f"{path.parent} holds a different run: {listed}. Use another --workdir.")
