"""Deployments: a camera's chapter files as one recording, with the parts that count."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Collection
from pathlib import PurePosixPath

from fishjax.errors import InputError
from fishjax.formats import eventmeasure
from fishjax.media.user_tables import Row, parse_table

type Position = tuple[int, int]  # An index into a deployment's files, and a frame of that file.

_COLUMNS = "files", "deployment", "site", "start", "end", "ignore"
_EXCLUSION = re.compile("ignor|exclu|skip|omit|mask")
_TIME_OR_REGION = re.compile(
    r"start|begin|stop|finish|until|time|frame|offset|duration|window|period|trim|crop|region"
    r"|(^|_)(end|roi|b?box|rect|cut|sec(s|onds?)?($|_)|minutes)"
    r"|^(from|to|in|out|t_?\d?|mins?|[xy][12]|w|h|width|height)(_(s|min|px))?$"
)
_CLOCK_OR_BOX = re.compile(r"\d+:\d\d:\d\d[.,\d]*|(\d[.\d]*[ ,|]+){3,}\d[.\d]*")
# GOPR0042 and GX010042 are first chapters of recording 42. GP010042 and GX020042 follow them.
_GOPRO = re.compile(r"g(?:opr|[a-z](\d\d))(\d{4})(?!\d)")


@dataclasses.dataclass(frozen=True)
class Deployment:
    """One drop of a camera.

    Attributes:
        files: its chapters, in order.
        start, end: the part that counts, in seconds since the start of the first file.
        ignored: regions that do not count, as x, y, width and height.
        periods: if there are any, only the frames from a period's start to its end count.
        columns: the other cells of the user's row, such as depth or latitude.
    """

    name: str
    files: tuple[str, ...]
    site: str = ""
    start: float = 0
    end: float = math.inf
    ignored: tuple[tuple[float, ...], ...] = ()
    periods: tuple[tuple[Position, Position], ...] = ()
    columns: dict[str, str] = dataclasses.field(default_factory=dict, hash=False)

    def includes(self, file: str, frame: int, seconds: float) -> bool:
        """Whether a frame of `file` counts. `seconds` is its time since the first file began."""
        position = self.files.index(file), frame
        in_period = any(first <= position <= last for first, last in self.periods)
        return self.start <= seconds <= self.end and (in_period or not self.periods)

    def hides(self, box: list[float]) -> bool:
        """Whether the centre of the box is in a region to ignore."""
        x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
        return any(0 <= x - left < w and 0 <= y - top < h for left, top, w, h in self.ignored)


def _folded(name: str) -> str:
    """In lower case, and with accents composed: macOS and a spreadsheet may encode them apart."""
    return unicodedata.normalize("NFC", name).lower().replace("\xa0", " ")


def _chapter_key(name: str) -> str:
    """A name that sorts by its numbers, with a GoPro's chapter after the recording's number."""
    name = _GOPRO.sub(lambda match: f"g{match[2]}-{match[1] or 0}", _folded(name))
    return re.sub(r"\d+", lambda match: match[0].zfill(16), name)


def match_files(stated: str, names: Collection[str], where: str, folder: str = "") -> list[str]:
    """The files that a cell of a table means, in the order of their chapters.

    Args:
        stated: a path from the top of `--data`, or a bare name that occurs in one folder only.
            It may hold `*` and `?`, which never match a `/`.
        names: the paths of all files.
        where: the table and line, for messages.
        folder: where several folders have the name, the one that is called this is meant.
    """
    stated = stated.strip().replace("\\", "/").removeprefix("./")
    if stated in names:
        return [stated]
    pattern = _folded(stated).replace("[", "[[]").strip("./") or "/"
    anywhere = [name for name in names if PurePosixPath(_folded(name)).match(pattern)]
    found = [name for name in anywhere if name.count("/") == stated.count("/")]
    if not found and "/" not in stated:
        found = [name for name in anywhere if folder in name.split("/")] or anywhere
    if not found:
        hint = f" There is {anywhere[0]}: start the path at the top of --data." if anywhere else ""
        raise InputError(f"{where}: there is no file {stated!r} under --data.{hint}")
    one_folder = len({name.rpartition("/")[0] for name in found}) == 1
    if len(found) > 1 and not ({"*", "?"} & set(stated) and (one_folder or "/" in stated)):
        raise InputError(f"{where}: {stated!r} could be {found[0]} or {found[-1]}. Give its path.")
    return sorted(found, key=_chapter_key)


def match_cell(stated: str, names: Collection[str], where: str, folder: str = "") -> list[str]:
    """What `match_files` gives for each part of a cell, with `|` or `;` between the parts."""
    parts = [stated] if stated in names else re.split("[;|]", stated)
    files = [n for part in parts if part.strip() for n in match_files(part, names, where, folder)]
    if not files:
        raise InputError(f"{where}: no file is named.")
    return files


def _chapters(first: str, last: str, names: Collection[str], where: str) -> tuple[str, ...]:
    """The files from `first` to `last`, whose names differ only in their numbers."""
    low, high = _chapter_key(first), _chapter_key(last)
    series = re.compile(re.sub(r"\d+", r"\\d+", re.escape(low)))
    keys = {name: _chapter_key(name) for name in names}
    found = [name for name, key in keys.items() if low <= key <= high and series.fullmatch(key)]
    numbers = zip(re.findall(r"\d+", low), re.findall(r"\d+", high), strict=False)
    steps = [int(b) - int(a) for a, b in numbers if a != b]
    if last not in found or (steps and len(found) != steps[-1] + 1):
        raise InputError(
            f"{where}: the chapters from {first} to {last} are not all under --data, or are not "
            "numbered in order. Add them, or list them in a table of files, start and end."
        )
    return tuple(sorted(found, key=_chapter_key))


def _from_periods(
    opcode: str, periods: list[eventmeasure.Period], names: Collection[str]
) -> Deployment:
    files: set[str] = set()
    limits = []
    for where, start, end in periods:
        first, last = (match_cell(file, names, where, opcode)[0] for file, _ in (start, end))
        if (_chapter_key(last), end[1]) < (_chapter_key(first), start[1]):
            raise InputError(f"{where}: the period ends before it starts.")
        files.update(_chapters(first, last, names, where))
        limits.append((first, start[1], last, end[1]))
    order = tuple(sorted(files, key=_chapter_key))
    spans = tuple(((order.index(a), i), (order.index(b), j)) for a, i, b, j in limits)
    return Deployment(opcode, order, periods=spans)


def _regions(row: Row) -> tuple[tuple[float, ...], ...]:
    cells = re.split("[;|]", row.text("ignore"))
    parts = [cell.replace(",", " ").split() for cell in cells if cell.strip()]
    if not all(len(p) == 4 and all(re.fullmatch(r"\d+(\.\d*)?", x) for x in p) for p in parts):
        raise InputError(
            f"{row.where}: ignore must be `x y width height` in pixels, with | between regions."
        )
    return tuple(tuple(map(float, part)) for part in parts)


def _other_columns(row: Row) -> dict[str, str]:
    """The cells that are only carried along. One that may be meant to limit a count is refused."""
    others = {column: row.text(column) for column in row.cells if column not in _COLUMNS}
    for column, text in others.items():
        if not text or re.match("note|comment|date", column):
            continue
        numeric = _TIME_OR_REGION.search(column) and re.search(r"\d", text)
        if numeric or _EXCLUSION.search(column) or _CLOCK_OR_BOX.fullmatch(text):
            raise InputError(
                f"{row.where}: {text!r} in the column {column!r} looks like a time or a region, "
                "but fishjax reads just start, end or ignore, in seconds and pixels. Put it there, "
                f"or call the column note_{column} if it must not limit the count. Give "
                "EventMeasure's Period table with its own column names."
            )
    return {column: text for column, text in others.items() if column}


def _from_row(row: Row, names: Collection[str]) -> Deployment:
    columns = _other_columns(row)
    files = tuple(match_cell(row.text("files"), names, row.where))
    start, end = row.seconds("start", 0), row.seconds("end", math.inf)
    if end <= start:
        raise InputError(f"{row.where}: end must come after start.")
    name = row.text("deployment") or row.text("opcode") or files[0]
    return Deployment(name, files, row.text("site"), start, end, _regions(row), (), columns)


def parse_deployments(content: bytes, source: str, names: Collection[str]) -> list[Deployment]:
    """The deployments of a user's table, or of EventMeasure's Period table.

    Args:
        content: the table's bytes.
        source: what messages call the table.
        names: the paths of the survey's files.
    """
    rows = parse_table(content, source, ["files"], ["filenamestart", "framestart", "frameend"])
    if rows and "files" not in rows[0].cells:
        grouped = eventmeasure.read_periods(rows).items()
        found = [(spans[0].where, _from_periods(code, spans, names)) for code, spans in grouped]
    else:
        found = [(row.where, _from_row(row, names)) for row in rows]
    deployments: dict[str, Deployment] = {}
    owners: dict[str, str] = {}
    for where, deployment in found:
        for file in deployment.files:
            if file in owners:
                raise InputError(f"{where}: {file} is already in {owners[file]}.")
            owners[file] = where
        if deployments.setdefault(deployment.name, deployment) is not deployment:
            raise InputError(f"{where}: there are two deployments called {deployment.name!r}.")
    return list(deployments.values())
