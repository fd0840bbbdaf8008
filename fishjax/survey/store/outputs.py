"""Writing a survey's derived files without losing anything that a user has changed.

The store has the digest of each file as fishjax last wrote it, so a file that differs was edited.
An edited table or report is copied to `edited/` and written anew. An edited or deleted export stays
as it is, since people correct exports in place.
"""

import collections
import contextlib
import itertools
import os
import shutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fishjax.media.files import WORKDIR_MARK, atomic_path, digest, file_digest, write_file
from fishjax.progress import log
from fishjax.survey.store.database import Store, storable

_EXPORTS = "exports"
_EDITED = "edited"


class _Record(NamedTuple):
    digest: str
    pending: bool
    inputs: str | None


class _Staged(NamedTuple):
    path: Path
    inputs: str | None


def record_output(store: Store, name: str, content: str, pending: bool = False) -> None:
    """Notes that fishjax wrote a file with this digest, at this path under the workdir."""
    store.query("REPLACE INTO outputs VALUES (?, ?, ?, NULL)", storable(name), content, pending)


def is_own_output(store: Store, path: Path) -> bool:
    """Whether a file is one of the survey's outputs, just as fishjax wrote it."""
    workdir, path = store.path.parent.resolve(), path.resolve()
    if not path.is_relative_to(workdir):
        return False
    name = storable(path.relative_to(workdir).as_posix())
    query = "SELECT 1 FROM outputs WHERE name = ? AND digest = ?"
    return bool(store.query(query, name, file_digest(path)))


class Outputs:
    """One run's outputs, by their paths under the workdir.

    They are written to a hidden folder, and `commit` puts them all in place. Each is recorded
    before it is moved, so a kill never makes a file look edited or deleted.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.workdir = store.path.parent
        self._staging = self.workdir / WORKDIR_MARK / "outputs"
        self._staged: dict[str, _Staged] = {}
        self._kept: set[str] = set()
        self._left_alone: set[str] = set()
        self._properties: dict[str, object] = {}
        self._records: dict[str, list[_Record]] = collections.defaultdict(list)
        for name, *record in store.query("SELECT * FROM outputs"):
            self._records[os.fsdecode(name)].append(_Record(*record))
        # Deleting a whole folder of exports is the way to have it written afresh.
        self._forgotten = [
            name
            for name in self._records
            if not self.workdir.joinpath(*PurePosixPath(name).parts[:2]).exists()
        ]
        for name in self._forgotten:
            del self._records[name]
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir(parents=True, exist_ok=True)

    def names(self, folder: str) -> list[str]:
        """The files under a folder that earlier runs wrote."""
        return [name for name in self._records if name.startswith(f"{folder}/")]

    def is_edited(self, name: str) -> bool:
        """Whether the file is there, and is not what fishjax last wrote."""
        path = self.workdir / name
        written = {record.digest for record in self._records.get(name, ())}
        return path.is_file() and file_digest(path) not in written

    def is_deleted(self, name: str) -> bool:
        """Whether fishjax wrote the file, and someone has deleted it."""
        was_written = any(not record.pending for record in self._records.get(name, ()))
        return was_written and not (self.workdir / name).exists()

    def is_current(self, name: str, inputs: str) -> bool:
        """Whether the file is there, and was made from the same `inputs`."""
        records = self._records.get(name, [])
        is_same = [(record.pending, record.inputs) for record in records] == [(False, inputs)]
        return is_same and (self.workdir / name).exists()

    def keep(self, name: str) -> None:
        """Leaves a file as it is, be it there or not. `commit` removes all other old outputs."""
        self._kept.add(name)

    def stage(self, name: str, inputs: str | None = None) -> Path:
        """The path at which to write a file. If it replaces an edited one, that goes to `edited/`.

        `inputs` is a digest of what the file is made from, for `is_current`.
        """
        self._staged[name] = _Staged(self._staging / digest(name), inputs)
        return self._staged[name].path

    def write(self, name: str, content: bytes) -> None:
        """Stages a file whose content is at hand, unless it is there already."""
        inputs = digest(content)
        if self.is_current(name, inputs):
            self.keep(name)
        else:
            self.stage(name, inputs).write_bytes(content)

    def stage_export(self, name: str, even_if_deleted: bool = False) -> Path | None:
        """What `stage` gives, or None if the user has edited or deleted the file."""
        if self.is_edited(name) or (self.is_deleted(name) and not even_if_deleted):
            self._left_alone.add(name)
            return None
        return self.stage(name)

    def amend(self, name: str, content: bytes) -> None:
        """Adds to an edited export at once. It stays the user's, and their copy is also kept."""
        self._keep_copy(name)
        write_file(self.workdir / name, content)

    def set_on_commit(self, name: str, value: object) -> None:
        """Saves a property of the survey together with the record of these outputs."""
        self._properties[name] = value

    def _keep_copy(self, name: str) -> None:
        """Copies a file to `edited/`, under a name that no other version of it has."""
        content, first = file_digest(self.workdir / name), self.workdir / _EDITED / name
        later = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
        target = next(
            path
            for path in itertools.chain([first], later)
            if not path.exists() or file_digest(path) == content
        )
        with atomic_path(target) as partial:
            shutil.copyfile(self.workdir / name, partial)
        how = "has been edited" if name in self._records else "may have been edited"
        log.warning("%s %s, so that copy is kept as %s", name, how, target)

    def _replace(self, name: str, content: str) -> None:
        path = self.workdir / name
        if path.is_file() and file_digest(path) == content:
            return
        if self.is_edited(name):
            self._keep_copy(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._staged[name].path.replace(path)

    def _remove(self, name: str) -> None:
        if self.is_edited(name):
            self._keep_copy(name)
        (self.workdir / name).unlink(missing_ok=True)
        # The folders of the kinds of export stay, as deleting one of them has a meaning.
        top = 2 if name.startswith(f"{_EXPORTS}/") else 0
        with contextlib.suppress(OSError):
            for folder in PurePosixPath(name).parents[: -1 - top]:
                (self.workdir / folder).rmdir()

    def commit(self) -> None:
        """Puts the staged files in place, and removes the old outputs that are no longer wanted."""
        stale = self._records.keys() - self._staged.keys() - self._kept - self._left_alone
        for name in (name for name in stale if name.startswith(f"{_EXPORTS}/")):
            if self.is_edited(name):
                self._left_alone.add(name)
            elif self.is_deleted(name):
                self._kept.add(name)
        stale -= self._left_alone | self._kept
        contents = {name: file_digest(staged.path) for name, staged in self._staged.items()}

        store = self._store
        forget = "DELETE FROM outputs WHERE name = ?"
        with store.transaction():
            store.execute_many(forget, ([storable(name)] for name in self._forgotten))
            store.execute_many(
                "UPDATE outputs SET pending = 1 WHERE name = ?",
                ([storable(name)] for name in stale | contents.keys()),
            )
            for name, content in contents.items():
                record_output(store, name, content, pending=True)
            for name, value in self._properties.items():
                store.set(name, value)
        for name in sorted(stale):  # First, as some disks take `a.mp4` and `A.mp4` for one name.
            self._remove(name)
        for name, content in contents.items():
            self._replace(name, content)
        with store.transaction():
            store.execute_many(forget, ([storable(name)] for name in stale | contents.keys()))
            store.execute_many(
                "INSERT INTO outputs VALUES (?, ?, 0, ?)",
                ((storable(n), content, self._staged[n].inputs) for n, content in contents.items()),
            )
        shutil.rmtree(self._staging)
        if self._left_alone:
            log.warning(
                "%d exports were edited or deleted, and are left so, such as %s",
                len(self._left_alone),
                min(self._left_alone),
            )
