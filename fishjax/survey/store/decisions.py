"""People's own tables, as the store remembers them. Rows are only ever added."""

import json
import os
import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fishjax.media.files import digest
from fishjax.survey.store import edits, files
from fishjax.survey.store.database import Store, storable


class UserTable(NamedTuple):
    """A table as the user gave it. `file_ids` has the survey's files by their names at the time."""

    path: Path
    content: bytes
    file_ids: dict[str, int] | None = None


def read_table(store: Store, kind: str) -> UserTable | None:
    """The table of this kind that was last given, unless it has been cleared."""
    rows = store.query(
        "SELECT path, bytes, file_ids FROM user_tables WHERE kind = ? ORDER BY id DESC LIMIT 1",
        kind,
    )
    if not rows or rows[0][1] is None:
        return None
    path, content, file_ids = rows[0]
    return UserTable(Path(os.fsdecode(path)), content, json.loads(file_ids))


def save_table(store: Store, kind: str, table: UserTable | None) -> None:
    """Remembers a table in place of the last one of its kind. None clears that."""
    file_ids = {row.name: row.id for row in files.read_rows(store) if row.present and row.id}
    table = table and table._replace(file_ids=file_ids)
    if table == read_table(store, kind):
        return
    store.query(
        "INSERT INTO user_tables VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        *(kind, table and storable(table.path), table and table.content, json.dumps(file_ids)),
        *(edits.login_name(), edits.now()),
    )


def current_names(store: Store, table: UserTable) -> dict[str, str]:
    """Today's name for each file name that a remembered table may use.

    A table was written for the names that the files had when it was given. A file that has since
    been removed keeps its old name. One that has since been added is listed too, so that a pattern
    can match it, if its name starts from the same folder as the table's names do.
    """
    present = {row.id: row for row in files.read_rows(store) if row.present}
    if table.file_ids is None:
        return {row.name: row.name for row in present.values()}
    names, roots = {}, set()
    for name, id_ in table.file_ids.items():
        row = present.pop(id_, None)
        names[name] = row.name if row else name
        if row and posixpath.dirname(row.name) == posixpath.dirname(name):
            roots.add(row.root)
    return {row.name: row.name for row in present.values() if row.root in roots} | names


def survey_key(store: Store, file: files.SurveyFile) -> str:
    """A code that a saved table gives beside each track of this file, to tie it to its survey.

    Two surveys agree on it only if the same number is the same fish in both. It starts with a
    letter, so that a spreadsheet never takes it for a number.
    """
    settings = store.get("settings")
    tracking = (str(settings[name]) for name in ("--model", "video.fps", "model.variant"))
    return "s" + digest(*tracking, file.content, str(file.first_track), str(file.track_count))[:9]


def survey_keys(store: Store, numbers: Iterable[int]) -> dict[int, str]:
    """The `survey_key` of each of these tracks."""
    found = ((number, files.file_of_track(store, number)) for number in numbers)
    return {number: survey_key(store, file) for number, file in found if file}
