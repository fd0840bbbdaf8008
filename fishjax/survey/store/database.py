"""Opening a survey's SQLite file.

It uses SQLite's rollback journal, which keeps it one file and works on network disks. Any number
of processes may read it at once. A writer waits for them, so every query is read to its end at
once, and transactions are short.
"""

import contextlib
import errno
import importlib.metadata
import importlib.resources
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fishjax.errors import InputError
from fishjax.media.workdir import refuse_changes

STORE_NAME = "survey.sqlite"
SCHEMA_VERSION = 1
_BUSY_SECONDS = 60
_FULL_DISK_BYTES = 1 << 20  # With less room than this, a write that fails is put down to the disk.


def storable(text: str | Path) -> str | bytes:
    """A path as SQLite can hold it: bytes if it is not valid UTF-8. `os.fsdecode` reads both."""
    try:
        return str(text).encode().decode()
    except UnicodeEncodeError:
        return os.fsencode(text)


class Store:
    """An open survey database. The other modules of this package read and write its tables."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection

    def query(self, sql: str, *values: object) -> list[Any]:
        """All the rows of a statement. Outside a `transaction`, a change is saved at once."""
        return self.connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: object) -> Any:
        """The first cell of a query, or None if it has no rows."""
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Runs a statement for each row, in one transaction."""
        with self.transaction():
            self.connection.executemany(sql, rows)

    @contextlib.contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        """Saves all the changes made inside it, or none. An inner one joins the outer one.

        The `mode` DEFERRED is for reading several tables as they are at one moment.
        """
        if self.connection.in_transaction:
            yield
            return
        self.connection.execute(f"BEGIN {mode}")
        with self.connection:
            yield

    def get(self, name: str, default: Any = None) -> Any:
        """One of the survey's properties."""
        text = self.value("SELECT value FROM properties WHERE name = ?", name)
        return default if text is None else json.loads(text)

    def set(self, name: str, value: Any) -> None:
        """Saves a property, which may be anything that JSON holds."""
        self.query("REPLACE INTO properties VALUES (?, ?)", name, json.dumps(value))


def _create_or_check(store: Store) -> None:
    version = store.value("PRAGMA user_version")
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{store.path} was written by a newer fishjax: its schema is version {version}, and "
            f"this one reads up to {SCHEMA_VERSION}. Upgrade fishjax."
        )
    if version:
        return
    if store.value("SELECT count(*) FROM sqlite_master"):
        raise InputError(f"{store.path} was not written by fishjax. Use another --workdir.")
    schema = importlib.resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
    with store.connection:
        store.connection.executescript(f"BEGIN; {schema} PRAGMA user_version = {SCHEMA_VERSION};")
        store.set("fishjax_version", importlib.metadata.version("fishjax"))


def _explain(error: sqlite3.Error, path: Path) -> Exception:
    """The error to show a user. A fault in fishjax's own SQL is returned as it is."""
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY:
            if shutil.disk_usage(path.parent).free < _FULL_DISK_BYTES:
                return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
            return OSError(f"{path} cannot be written: {error}")
        case sqlite3.SQLITE_BUSY:
            return InputError(f"Another program has locked {path}. Close it, and run again.")
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return InputError(
                f"{path} is damaged: {error}. Restore a copy of it, or use another --workdir."
            )
    return error


@contextlib.contextmanager
def explained_errors(path: Path) -> Iterator[None]:
    """Turns SQLite's errors into ones that a user can act on. A full disk raises `OSError`."""
    try:
        yield
    except sqlite3.Error as error:
        raise _explain(error, path) from error


@contextlib.contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """Opens the database, and creates it if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with explained_errors(path):
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        with contextlib.closing(connection):
            store = Store(path, connection)
            _create_or_check(store)
            yield store


def remember_settings(store: Store, settings: dict[str, Any], classes: Sequence[str]) -> None:
    """Records what decides the results, and refuses a run that differs from the first one."""
    before = store.get("settings", {})
    refuse_changes(store.path.parent, before, settings)
    with store.transaction():
        store.set("settings", before | settings)
        store.set("model_digest", settings["--model"])
        store.set("classes", list(classes))
        store.set("fishjax_version", importlib.metadata.version("fishjax"))
