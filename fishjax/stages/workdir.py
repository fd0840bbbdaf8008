"""A workdir belongs to one run at a time, and remembers what that run was."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from fishjax.data.files import WORKDIR_MARK, read_json, write_json
from fishjax.errors import InputError
from fishjax.stages.job import Job

_OUTPUTS = (
    *("model", "masks", "images", "labels", "enhanced"),
    *("annotations.json", "data.yaml", "metrics.json", "detections.csv", "species.csv"),
    *("counts.csv", "maxn.csv", "individuals.csv", "tracks.csv", "comparison.csv"),
    *("report.html", "exports", "overlays"),
)


@contextlib.contextmanager
def claimed(
    job: Job, record: str | None = None, facts: dict[str, Any] | None = None
) -> Iterator[Path]:
    """Locks the workdir. The first run keeps its `facts` in `record`; later ones must match."""
    workdir = job.workdir
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"--workdir={workdir} is a file.")
    if job.dataset.name != "demo" and workdir.resolve() == job.dataset.root.resolve():
        raise InputError(
            "--workdir is the --data folder itself. Name a folder inside or beside it."
        )
    if not (workdir / WORKDIR_MARK).exists():
        for name in _OUTPUTS:
            if (workdir / name).exists():
                raise InputError(
                    f"{workdir / name} was not written by fishjax. Use another --workdir."
                )
    (workdir / WORKDIR_MARK).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / WORKDIR_MARK / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another run is using {workdir}. Wait for it, or use another --workdir."
        ) from None
    with lock:
        if record:
            remember(workdir / record, facts or {})
        yield workdir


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
