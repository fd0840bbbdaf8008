"""Processing footage one file at a time, so that a second run does only what is missing.

Each finished file gets a JSON record. Shards each take some of the files, and read all the records.
"""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fishjax.errors import InputError
from fishjax.media.files import WORKDIR_MARK, digest, file_digest, read_json, write_json
from fishjax.media.workdir import turn
from fishjax.progress import log, progress


def _identity(name: str, path: Path) -> dict[str, Any]:
    """Returns a file's name, location, size and times, which change when its content does."""
    stamp = None
    with contextlib.suppress(FileNotFoundError, PermissionError):
        stamp = [(stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return {"name": name, "source": str(path.resolve()), "stamp": stamp}


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError):
        return read_json(path)
    return {}


@dataclasses.dataclass(frozen=True)
class Task:
    """What a stage does with each file.

    Attributes:
        outputs: the files that it writes for the input of a name.
        work: writes them from the name and path, and returns JSON for the record.
        shard: (i, n), to take only every nth file.
    """

    stage: str
    workdir: Path
    outputs: Callable[[str], list[Path]]
    work: Callable[[str, Path], Any]
    shard: tuple[int, int] | None = None

    def _record(self, name: str, kind: str = "json") -> Path:
        return self.workdir / WORKDIR_MARK / self.stage / f"{digest(name)}.{kind}"

    def records(self) -> list[dict[str, Any]]:
        """Returns the `name`, `source` and `result` of each file that any run has finished."""
        found = map(read_json, self._record("").parent.glob("[!.]*.json"))
        return sorted(found, key=lambda record: record["name"])

    def finished(self, files: dict[str, Path], root: Path) -> list[str]:
        """Returns the name of each finished file, unless it is gone from `root`."""
        done = {record["name"]: Path(record["source"]) for record in self.records()}
        return [
            name
            for name, source in done.items()
            if name in files or source != (root / name).resolve() or source.exists()
        ]

    def _update(self, name: str, path: Path) -> bool:
        record, outputs = self._record(name), self.outputs(name)
        before, now = _read(record), _identity(name, path)
        untouched = now.items() <= before.items()
        now["content"] = before["content"] if untouched else file_digest(path)  # Slow on video.
        if before:
            if before["content"] == now["content"] and all(out.exists() for out in outputs):
                if not untouched:
                    write_json(record, before | now)
                return False
            if before["content"] != now["content"] and before["source"] != now["source"]:
                raise InputError(
                    f"{self.workdir} holds the result of another {name}, from {before['source']}. "
                    "Use another --workdir."
                )
        for stale in (record, *outputs):  # None may outlive its input, even if the new one fails.
            stale.unlink(missing_ok=True)
        write_json(record, now | {"result": self.work(name, path)})
        return True

    def _process_all(self, files: dict[str, Path]) -> dict[str, str]:
        failed, new = {}, 0
        for name, path in progress(files.items(), self.stage.capitalize()):
            (note := self._record(name, "failed")).unlink(missing_ok=True)
            try:
                new += self._update(name, path)
            except (InputError, FileNotFoundError, PermissionError) as error:
                log.error("%s", error)
                failed[name] = str(error)
                write_json(note, _identity(name, path) | {"cause": failed[name]})
        done = len(files) - len(failed)
        log.info("%d files are done, %d of them just now. See %s", done, new, self.workdir)
        return failed

    def _outcome(self, name: str, path: Path) -> dict[str, Any] | None:
        """Returns any shard's record of success or failure for the file as it is now."""
        now, notes = _identity(name, path), (self._record(name, k) for k in ("failed", "json"))
        return next((note for note in map(_read, notes) if now.items() <= note.items()), None)

    def run(self, files: dict[str, Path], summarise: Callable[[], None]) -> None:
        """Processes the added and changed files, and raises an error at the end if any failed.

        It calls `summarise` once no shard has any file left.
        """
        index, count = self.shard or (0, 1)
        own = dict(list(files.items())[index::count])
        failed = self._process_all(own)
        with turn(self.workdir) if self.shard else contextlib.nullcontext():
            others = {n: self._outcome(n, path) for n, path in files.items() if n not in own}
            if left := list(others.values()).count(None):
                log.info("Other shards have %d files left. The last one writes the tables.", left)
            else:
                for name, note in others.items():
                    if note and "cause" in note:
                        log.error("%s", failed.setdefault(name, note["cause"]))
                summarise()
        if failed:
            raise InputError(f"{len(failed)} of {len(files)} files, named above, have no result.")
