"""The log of people's edits. Rows are only ever added, so undoing an edit adds a row too.

`corrections` says what the edits mean, and `editing` makes them.
"""

import datetime
import getpass
import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile, file_of_track

type Box = tuple[float, ...]  # x, y, width and height.
type Kind = Literal[
    "name", "snapshot", "keep", "add", "delete", "rename", "confirm", "verify", "measure"
]

FROM_TABLE = "table"  # The origin of a name that was given with --names.
_MAX_ANCHORS = 5


class Edit(NamedTuple):
    """A row of the `edits` table, which `schema.sql` describes. `save` fills in the last five."""

    kind: Kind
    content: str
    frame: int
    box: Box | None = None
    track: int | None = None
    species: str | None = None
    details: Mapping[str, Any] = {}
    origin: str = ""
    author: str = ""
    time: str = ""
    action: int | None = None
    id: int = 0


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user that has no name.
        return "unknown"


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def last_id(store: Store) -> int:
    """The id of the newest row, which changes with every edit and every undo."""
    return store.value("SELECT max(id) FROM edits") or 0


def _select(store: Store, condition: str, *values: object) -> list[Edit]:
    rows = store.query(
        f"""SELECT kind, content, frame, x, y, w, h, track, species, details,
            origin, author, time, action, id
        FROM edits WHERE content NOT NULL AND {condition}""",
        *values,
    )
    return [
        Edit(kind, content, frame, w and (x, y, w, h), track, species, json.loads(details), *rest)
        for kind, content, frame, x, y, w, h, track, species, details, *rest in rows
    ]


def read(store: Store, after: int = 0) -> list[Edit]:
    """The edits that are not undone, oldest first, from the id `after` on."""
    undone = {
        action
        for action, kind, _ in store.query(
            "SELECT action, kind, max(id) FROM edits WHERE content IS NULL GROUP BY action"
        )
        if kind == "undo"
    }
    return [e for e in _select(store, "id > ? ORDER BY id", after) if e.action not in undone]


def has_species_besides(store: Store, names: Collection[str]) -> bool:
    """Whether any edit, even an undone one, has given a species that is not one of `names`."""
    return any(name and name not in names for (name,) in store.query("SELECT species FROM edits"))


def has_undo(store: Store, after: int) -> bool:
    """Whether an action has been undone or redone since the id `after`."""
    return bool(store.value("SELECT 1 FROM edits WHERE content IS NULL AND id > ?", after))


def undo_stacks(store: Store) -> tuple[list[int], list[int]]:
    """The actions that can be undone, and those that can be redone. The last of each is next."""
    done: dict[int, None] = {}
    undone: dict[int, None] = {}
    for action, kind in store.query(
        "SELECT action, kind FROM edits WHERE action NOT NULL AND origin != ? ORDER BY id",
        FROM_TABLE,
    ):
        if kind == "undo":
            undone[action] = done.pop(action, None)
        elif kind == "redo":
            done[action] = undone.pop(action, None)
        else:
            done[action] = None
            undone.clear()
    return list(done), list(undone)


def read_action(store: Store, action: int) -> list[Edit]:
    return _select(store, "action = ? ORDER BY id", action)


def read_actions(store: Store, count: int) -> list[list[Edit]]:
    """The edits of the newest `count` actions, newest first, be they undone or not."""
    newest = "SELECT DISTINCT action FROM edits WHERE action NOT NULL AND origin != ?"
    condition = f"action IN ({newest} ORDER BY 1 DESC LIMIT ?) ORDER BY action DESC, id"
    rows = _select(store, condition, FROM_TABLE, count)
    return [list(group) for _, group in itertools.groupby(rows, lambda edit: edit.action)]


def save(
    store: Store, edits: Sequence[Edit], origin: str, author: str, action: int | None = None
) -> int:
    """Appends edits to `action`, or as a new one, and returns it. It is undone as a whole."""
    time = now()
    with store.transaction():
        action = action or last_id(store) + 1
        store.execute_many(
            "INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (
                    None if edit.kind in ("snapshot", "keep") else action,
                    *(edit.kind, edit.content, edit.frame, *(edit.box or [None] * 4)),
                    *(edit.track, edit.species, json.dumps(edit.details), origin, author, time),
                )
                for edit in edits
            ),
        )
    return action


def set_undone(store: Store, action: int, is_undone: bool, origin: str, author: str) -> None:
    """Undoes an action, or does it again."""
    store.query(
        "INSERT INTO edits (action, kind, origin, author, time) VALUES (?, ?, ?, ?, ?)",
        *(action, "undo" if is_undone else "redo", origin, author, now()),
    )


def new_track_number(store: Store) -> int:
    """A number for a fish that a person adds."""
    with store.transaction():
        number = store.get("next_track")
        store.set("next_track", number + 1)
    return number


def track_anchors(store: Store, file: SurveyFile, number: int) -> list[list[float]]:
    """The frame and box of a track's best detection in each of a few parts of it, best first.

    They find the same fish again among the tracks of another model.
    """
    detections = results.read_track(store, file.content, number - file.first_track)
    step = max(-(-len(detections) // _MAX_ANCHORS), 1)
    parts = (detections[start : start + step] for start in range(0, len(detections), step))
    best = [max(part, key=lambda detection: detection[1]) for part in parts]
    best.sort(key=lambda detection: -detection[1])
    return [[frame, *box] for frame, score, box in best if score >= best[0][1] / 2]


def name_edit(store: Store, number: int, species: str) -> Edit | None:
    """The edit that names the track of this number, or None if the survey has no such track."""
    if file := file_of_track(store, number):
        anchors = track_anchors(store, file, number)
        frame, *box = anchors[0]
        details = {"anchors": anchors}
        return Edit("name", file.content, int(frame), tuple(box), number, species, details)
    # The fish may be a person's own, or a track of an earlier model.
    for edit in _select(store, "track = ? ORDER BY id DESC LIMIT 1", number):
        return Edit("name", edit.content, edit.frame, edit.box, number, species, edit.details)
    return None


class TableNames(NamedTuple):
    """How a new `--names` table differs from the last one. Each name is an action of its own."""

    withdrawn: frozenset[int] = frozenset()  # Actions.
    added: Sequence[Edit] = ()

    def applied_to(self, edits: Sequence[Edit]) -> list[Edit]:
        """The edits as they will be once this is saved."""
        first = edits[-1].id + 1 if edits else 1
        saved = (edit._replace(origin=FROM_TABLE, author=login_name()) for edit in self.added)
        added = (edit._replace(id=id_) for id_, edit in enumerate(saved, first))
        return [*(edit for edit in edits if edit.action not in self.withdrawn), *added]

    def save(self, store: Store) -> None:
        with store.transaction():
            for action in sorted(self.withdrawn):
                set_undone(store, action, True, FROM_TABLE, login_name())
            for edit in self.added:
                save(store, [edit], FROM_TABLE, login_name())


def read_table_names(store: Store) -> dict[int, Edit]:
    """The names of the last `--names` table, by track number."""
    return {edit.track: edit for edit in read(store) if edit.origin == FROM_TABLE and edit.track}


def compare_names(store: Store, names: Mapping[int, str]) -> TableNames:
    """The change from the last table to `names`. A row that stays does not override newer edits."""
    before = read_table_names(store)
    kept = {number for number, edit in before.items() if names.get(number) == edit.species}
    withdrawn = (edit.action for number, edit in before.items() if number not in kept)
    added = (name_edit(store, number, names[number]) for number in names if number not in kept)
    return TableNames(frozenset(filter(None, withdrawn)), list(filter(None, added)))
