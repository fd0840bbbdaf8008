"""Writing exports without ever overwriting a user's corrections."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

from fishjax.media.files import WORKDIR_MARK, atomic_path, file_digest
from fishjax.progress import log


class Ledger:
    """Knows the content of each file that fishjax wrote. One that differs was edited, and stays.

    An entry is added before its file is replaced, so a kill never makes a file look edited.
    """

    def __init__(self, workdir: Path) -> None:
        self._workdir, self._path = workdir, workdir / WORKDIR_MARK / "exported.jsonl"
        self._ours: dict[str, set[str]] = {}
        self._wanted: set[str] = set()
        self.edited: list[str] = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with contextlib.suppress(ValueError):  # A kill may have cut it.
                name, content = json.loads(line)
                self._ours.setdefault(name, set()).add(content)

    def _untouched(self, name: str) -> bool:
        path = self._workdir / name
        return not path.exists() or file_digest(path) in self._ours.get(name, ())

    def hold(self, folder: str, suffixes: tuple[str, ...]) -> bool:
        """Whether a file of these kinds under `folder` was edited."""
        names = (name for name in self._ours if name.startswith(folder) and name.endswith(suffixes))
        self.edited += (edited := [name for name in names if not self._untouched(name)])
        return bool(edited)

    def keep(self, name: str) -> bool:
        """Whether the file is there already. If so it stays as it is."""
        self._wanted.add(name)
        return (self._workdir / name).exists()

    def write(self, name: str, parts: Iterable[bytes]) -> None:
        self._wanted.add(name)
        if not self._untouched(name):
            self.edited.append(name)
            return
        with atomic_path(self._workdir / name) as partial:
            with partial.open("wb") as file:
                file.writelines(parts)
            if (content := file_digest(partial)) not in self._ours.setdefault(name, set()):
                self._ours[name].add(content)
                with self._path.open("a") as entries:
                    entries.write(f"\n{json.dumps([name, content])}")

    def close(self) -> None:
        """Removes what was not written this time, unless someone is at work on the exports."""
        stale = [name for name in self._ours if name not in self._wanted]
        self.edited += [name for name in stale if not self._untouched(name)]
        if self.edited:
            log.warning(
                "%d exports were edited, and are left as they are, such as %s",
                len(self.edited),
                self.edited[0],
            )
            return
        for name in stale:
            (self._workdir / name).unlink(missing_ok=True)
