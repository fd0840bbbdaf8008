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
        work: writes them from the name and the path, and gives any JSON that is worth keeping.
    """

    stage: str
    workdir: Path
    outputs: Callable[[str], list[Path]]
    work: Callable[[str, Path], Any]

    def _receipt(self, name: str) -> Path:
        return self.workdir / WORKDIR_MARK / self.stage / f"{digest(name)}.json"

    def receipts(self) -> list[dict[str, Any]]:
        """The `name`, `source` and `result` of each file that is done, by this run or another."""
        found = map(read_json, self._receipt("").parent.glob("[!.]*.json"))
        return sorted(found, key=lambda receipt: receipt["name"])

    def _update(self, name: str, path: Path) -> bool:
        receipt, outputs = self._receipt(name), self.outputs(name)
        now = {"name": name, "source": str(path.resolve()), "content": file_digest(path)}
        if receipt.exists():
            before = read_json(receipt)
            if before["content"] == now["content"] and all(out.exists() for out in outputs):
                return False
            if before["content"] != now["content"] and before["source"] != now["source"]:
                raise InputError(
                    f"{self.workdir} holds the result of another {name}, from {before['source']}. "
                    "Use another --workdir."
                )
        for stale in (receipt, *outputs):  # None may outlive its input, even if the new one fails.
            stale.unlink(missing_ok=True)
        write_json(receipt, now | {"result": self.work(name, path)})
        return True

    def run(self, files: dict[str, Path]) -> list[str]:
        """Does the added and changed files. Logs those that fail, and gives their names."""
        failed, new = [], 0
        for name, path in progress(files.items(), self.stage.capitalize()):
            try:
                new += self._update(name, path)
            except (InputError, FileNotFoundError, PermissionError) as error:
                log.error("%s", error)
                failed.append(name)
        log.info(
            "%d files are done, %d of them just now. See %s",
            len(files) - len(failed),
            new,
            self.workdir,
        )
        return failed


def report(failed: list[str], total: int) -> None:
    if failed:
        raise InputError(f"{len(failed)} of {total} files, named above, have no result.")
