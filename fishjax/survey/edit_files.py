"""Edits from a CSV file, one in each row. docs/review.md describes it."""

from pathlib import Path

from fishjax.errors import InputError
from fishjax.media.user_tables import Row, read_table
from fishjax.progress import log
from fishjax.survey import editing
from fishjax.survey.editing import Fish, FrameEditor
from fishjax.survey.session import Session
from fishjax.survey.store import edits
from fishjax.survey.store.files import SurveyFile, file_of_track

FROM_FILE = "file"
_ACTIONS = "add", "delete", "split", "rename", "name", "confirm", "verify", "undo"
_COLUMNS = {
    *("action", "file", "frame", "x", "y", "w", "h"),
    *("track", "species", "parts", "author", "note"),
}


def find_file(session: Session, stated: str, source: Path) -> SurveyFile | None:
    """The survey's file of this name, or else the one whose path ends most like it."""
    if stated in session.files:
        return session.files[stated]
    found = session.file_index.find(stated, source)
    return session.files[found[0]] if found else None


def _file(session: Session, row: Row, source: Path) -> SurveyFile:
    if row.text("track") and not row.text("file"):
        if file := file_of_track(session.store, row.whole("track")):
            return file
    elif file := find_file(session, row.text("file"), source):
        return file
    raise InputError(f"The survey has no file {row.text('file')!r}.")


def _place(row: Row) -> list[float]:
    return [row.number(column) for column in ("xywh" if row.text("w") or row.text("h") else "xy")]


def _target(editor: FrameEditor, row: Row) -> Fish:
    """The fish that a row means. It may be one that is already deleted."""
    everything = [*editor.fish, *editor.deleted]
    if row.text("track"):
        fish = next((one for one in everything if one.track == row.whole("track")), None)
    else:
        fish = editing.fish_at(everything, _place(row))
    if not fish:
        raise InputError("No fish that counts is at that place or has that track in this frame.")
    return fish


def _change_fish(session: Session, editor: FrameEditor, row: Row, action: str) -> None:
    fish = _target(editor, row)
    if fish not in editor.fish:
        log.warning("%s: that fish is deleted or split already.", row.where)
    elif action == "delete":
        editor.delete(fish)
    elif action == "split":
        editor.split(fish, row.whole("parts") if row.text("parts") else 2)
    elif action == "rename":
        editor.rename(fish, row.text("species"))
    else:
        editor.edits.append(editing.name_track(session.survey, fish.track, row.text("species")))


def _apply_row(session: Session, row: Row, source: Path, author: str) -> None:
    action, author = row.text("action").lower(), row.text("author") or author
    if action not in _ACTIONS:
        raise InputError(f"The action must be one of {', '.join(_ACTIONS)}, not {action!r}.")
    if action == "undo":
        if not (newest := edits.undo_stacks(session.store)[0]):
            raise InputError("There is no edit to undo.")
        session.set_undone(newest[-1], True, FROM_FILE, author)
        return
    if action in ("name", "rename") and row.text("track") and not row.text("frame"):
        edit = editing.name_track(session.survey, row.whole("track"), row.text("species"))
        session.save([edit], FROM_FILE, author)
        return
    file = _file(session, row, source)
    frame = row.whole("frame") if file.is_video or row.text("frame") else 0
    editor = FrameEditor(session.survey, file, frame)
    species = row.text("species") or session.survey.tracks.classes[0]
    if action == "add" and editor.has_added(_place(row)):
        log.warning("%s: that fish is added already.", row.where)
    elif action == "add":
        editor.add(_place(row), species)
    elif action in ("confirm", "verify"):
        if not row.text("species") and len(session.survey.tracks.classes) > 1:
            raise InputError(f"Say which species to {action}.")
        editor.confirm(species)
    else:
        _change_fish(session, editor, row, action)
    saved = session.save(editor.edits, FROM_FILE, author)
    if action == "verify":
        label = editing.checked_name(session.survey, species)
        session.verify(session.deployment_of(file, frame), label, FROM_FILE, author, saved)


def apply_table(session: Session, path: Path, author: str) -> int:
    """Applies the rows of a file in order, and returns how many it has."""
    rows = read_table(path, "action")
    for row in rows:
        for column in (name for name in row.cells if name not in _COLUMNS and row.cells[name]):
            raise InputError(f"{path} has a column {column!r}. Call it note, if it is only that.")
        try:
            _apply_row(session, row, path, author)
        except InputError as error:
            message = str(error).removeprefix(f"{row.where}: ")
            raise InputError(f"{row.where}: {message} No edit was applied.") from error
    return len(rows)
