"""Working through footage a file at a time, so that a second run does only what is missing."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fishjax.data.files import WORKDIR_MARK, digest, file_digest, read_json, write_json
from fishjax.errors import InputError
from fishjax.progress import log, progress


@dataclasses.dataclass(frozen=True)
class Task:
    """What a stage does with each file.

    Attributes:
        outputs: the files that it writes for the input of a name.
        work: writes them from the name, path and digest, and gives any JSON that is worth keeping.
    """

    stage: str
    workdir: Path
    outputs: Callable[[str], list[Path]]
    work: Callable[[str, Path, str], Any]

    def _receipt(self, name: str) -> Path:
        return self.workdir / WORKDIR_MARK / self.stage / f"{digest(name)}.json"

    def receipts(self) -> list[dict[str, Any]]:
        """The `name`, `source` and `result` of each file that is done, by this run or another."""
        found = map(read_json, self._receipt("").parent.glob("[!.]*.json"))
        return sorted(found, key=lambda receipt: receipt["name"])

    def sources(self, files: dict[str, Path], root: Path) -> dict[str, Path]:
        """Where each file that is done lies, unless it was deleted from `root` or renamed there."""
        done = {receipt["name"]: Path(receipt["source"]) for receipt in self.receipts()}
        return {
            name: files.get(name, source)
            for name, source in done.items()
            if name in files or source != (root / name).resolve() or source.exists()
        }

    def _update(self, name: str, path: Path) -> bool:
        receipt, outputs = self._receipt(name), self.outputs(name)
        before, stat = read_json(receipt) if receipt.exists() else {}, path.stat()
        now: dict[str, Any] = {"name": name, "source": str(path.resolve())}
        now["stamp"] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        untouched = all(before.get(key) == value for key, value in now.items())
        now["content"] = before["content"] if untouched else file_digest(path)  # Slow on video.
        if before:
            if before["content"] == now["content"] and all(out.exists() for out in outputs):
                if not untouched:
                    write_json(receipt, before | now)
                return False
            if before["content"] != now["content"] and before["source"] != now["source"]:
                raise InputError(
                    f"{self.workdir} holds the result of another {name}, from {before['source']}. "
                    "Use another --workdir."
                )
        for stale in (receipt, *outputs):  # None may outlive its input, even if the new one fails.
            stale.unlink(missing_ok=True)
        write_json(receipt, now | {"result": self.work(name, path, now["content"])})
        return True

    def run(self, files: dict[str, Path]) -> dict[str, str]:
        """Does the added and changed files. Logs those that fail, and gives the cause of each."""
        failed, new = {}, 0
        for name, path in progress(files.items(), self.stage.capitalize()):
            try:
                new += self._update(name, path)
            except (InputError, FileNotFoundError, PermissionError) as error:
                log.error("%s", error)
                failed[name] = str(error)
        log.info(
            "%d files are done, %d of them just now. See %s",
            len(files) - len(failed),
            new,
            self.workdir,
        )
        return failed


def report(failed: dict[str, str], total: int) -> None:
    if failed:
        raise InputError(f"{len(failed)} of {total} files, named above, have no result.")
