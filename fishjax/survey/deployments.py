"""Deployments: a camera's chapter files as one recording, with the parts that count."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from fishjax.errors import InputError
from fishjax.formats import eventmeasure
from fishjax.formats.metadata import MISSING, Metadata, campaign_of, meanings, read_metadata
from fishjax.media.user_tables import Row, parse_table
from fishjax.progress import log
from fishjax.survey.file_matching import (
    base_name,
    chapter_key,
    chapters_between,
    match_cell,
    match_opcode,
)

type Position = tuple[int, int]  # An index into a deployment's files, and a frame of that file.
type Located = list[tuple[str, "Deployment"]]  # Deployments, each with its table and line.

# The columns that say what to count. All others are metadata.
_COLUMNS = "files", "start", "end", "ignore", "right", "calibration", "right_offset"
_NAME_COLUMNS = "deployment", "opcode", "op_code", "sample"
_EXCLUSION = re.compile("ignor|exclu|skip|omit|mask")
_TIME_OR_REGION = re.compile(
    r"start|begin|stop|finish|until|time|frame|offset|duration|window|period|trim|crop|region"
    r"|(^|_)(end|roi|b?box|rect|cut|sec(s|onds?)?($|_)|minutes)"
    r"|^(from|to|in|out|t_?\d?|mins?|[xy][12]|w|h|width|height)(_(s|min|px))?$"
)
_CLOCK_OR_BOX = re.compile(r"\d+:\d\d:\d\d[.,\d]*|(\d[.\d]*[ ,|]+){3,}\d[.\d]*")


@dataclasses.dataclass(frozen=True)
class Deployment:
    """One drop of a camera, or of a stereo rig.

    Attributes:
        files: its chapters, in order. Of a stereo rig, those of the left camera.
        start, end: the part that counts, in seconds since the start of the first file.
        ignored: regions that do not count, as x, y, width and height.
        periods: if there are any, only the frames from a period's start to its end count.
        metadata: the other cells of the user's row, such as depth or latitude.
        right: the right camera's chapters as the table gives them: names or patterns, with `|`
            between them. `right_files` finds them.
        calibration: the rig's calibration file. The table gives it from its own folder.
        right_offset: the seconds to add to a time of the left camera to get that of the right.
    """

    name: str
    files: tuple[str, ...]
    start: float = 0
    end: float = math.inf
    ignored: tuple[tuple[float, ...], ...] = ()
    periods: tuple[tuple[Position, Position], ...] = ()
    metadata: Metadata = dataclasses.field(default_factory=Metadata, hash=False)
    right: str = ""
    calibration: Path | None = None
    right_offset: float | None = None

    @property
    def site(self) -> str:
        return self.metadata.columns.get("site", "")

    def right_files(self, names: Collection[str]) -> list[str]:
        """Those of `names` that are its right camera's chapters, in order. All must be there."""
        if not self.right:
            return []
        return match_cell(self.right, names, f"The right camera of {self.name}", self.name)

    def includes(self, file: str, frame: int, seconds: float) -> bool:
        """Whether a frame of `file` counts. `seconds` is its time since the first file began."""
        position = self.files.index(file), frame
        in_period = any(first <= position <= last for first, last in self.periods)
        return self.start <= seconds <= self.end and (in_period or not self.periods)

    def hides(self, box: list[float]) -> bool:
        """Whether the centre of the box is in a region to ignore."""
        x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
        return any(0 <= x - left < w and 0 <= y - top < h for left, top, w, h in self.ignored)


def right_cameras(deployments: Sequence[Deployment], names: Collection[str]) -> set[str]:
    """Those of `names` that belong to a right camera, and so are no sample of their own."""
    found: set[str] = set()
    for deployment in deployments:
        with contextlib.suppress(InputError):  # Its files are in another folder.
            found.update(deployment.right_files(names))
    return found


def _row_name(row: Row) -> str:
    return next(filter(None, map(row.text, _NAME_COLUMNS)), "")


def _warn_of_absent(opcodes: Sequence[str], total: int, source: str) -> None:
    """A campaign's table may list more deployments than are surveyed, but one must have footage."""
    if opcodes and len(opcodes) == total:
        raise InputError(
            f"{source}: there is no footage under --data for {opcodes[0]!r} or any other of its "
            "deployments. If the table names no files, add a column called files, or put each "
            "deployment's videos in a folder called after it."
        )
    if opcodes:
        log.warning("%s: no footage is under --data for %s.", source, ", ".join(opcodes))


def _with_periods(
    deployment: Deployment, periods: list[eventmeasure.Period], names: Collection[str]
) -> Deployment:
    """The deployment with only these periods counted. With no files, it gets those they cover."""
    covered: set[str] = set()
    limits = []
    for where, start, end in periods:
        first, last = (match_cell(x, names, where, deployment.name)[0] for x, _ in (start, end))
        limits.append((where, first, start[1], last, end[1]))
        if not deployment.files:
            low, high = sorted((first, last), key=chapter_key)
            covered.update(chapters_between(low, high, names, where))
    files = deployment.files or tuple(sorted(covered, key=chapter_key))
    spans = []
    for where, first, first_frame, last, last_frame in limits:
        spans.append(((files.index(first), first_frame), (files.index(last), last_frame)))
        if spans[-1][1] < spans[-1][0]:
            raise InputError(f"{where}: the period ends before it starts.")
    return dataclasses.replace(deployment, files=files, periods=tuple(spans))


def _from_periods(rows: list[Row], source: str, names: Collection[str]) -> Located:
    base_names = set(map(base_name, names))
    found, absent = [], []
    for opcode, periods in eventmeasure.read_periods(rows).items():
        stated = {base_name(file) for period in periods for file, _ in (period.start, period.end)}
        if stated & base_names:
            found.append((periods[0].where, _with_periods(Deployment(opcode, ()), periods, names)))
        else:
            absent.append(opcode)
    _warn_of_absent(absent, len(found) + len(absent), source)
    return found


def _from_movie_sequences(rows: list[Row], source: str, names: Collection[str]) -> Located:
    base_names = set(map(base_name, names))
    found, absent = [], []
    for opcode, (where, left, right) in eventmeasure.read_movie_sequences(rows).items():
        if base_names.isdisjoint(map(base_name, left)):
            absent.append(opcode)
            continue
        files = tuple(match_cell("|".join(left), names, where, opcode))
        found.append((where, Deployment(opcode, files, right="|".join(right))))
    _warn_of_absent(absent, len(found) + len(absent), source)
    return found


def _regions(row: Row) -> tuple[tuple[float, ...], ...]:
    cells = re.split("[;|]", row.text("ignore"))
    parts = [cell.replace(",", " ").split() for cell in cells if cell.strip()]
    if not all(len(p) == 4 and all(re.fullmatch(r"\d+(\.\d*)?", x) for x in p) for p in parts):
        raise InputError(
            f"{row.where}: ignore must be `x y width height` in pixels, with | between regions."
        )
    return tuple(tuple(map(float, part)) for part in parts)


def _refuse_unread_limits(row: Row) -> None:
    """Raises `InputError` for a cell that may be meant to limit a count, but that would not."""
    known = {"", "site", *_COLUMNS, *_NAME_COLUMNS, *meanings(list(row.cells))}
    for column in (column for column in row.cells if column not in known):
        text = row.text(column)
        if text in MISSING or re.search("note|comment|date", column):
            continue
        numeric = _TIME_OR_REGION.search(column) and re.search(r"\d", text)
        if numeric or _EXCLUSION.search(column) or _CLOCK_OR_BOX.fullmatch(text):
            raise InputError(
                f"{row.where}: {text!r} in the column {column!r} looks like a time or a region, "
                "but fishjax reads just start, end or ignore, in seconds and pixels. Put it there, "
                f"or call the column note_{column} if it must not limit the count. Give "
                "EventMeasure's Period table with its own column names."
            )


def _right_offset(row: Row) -> float | None:
    text = row.text("right_offset")
    if text in MISSING:
        return None
    seconds = Row(row.where, {"right_offset": text.lstrip("+-")}).seconds("right_offset")
    return -seconds if text.startswith("-") else seconds


def _from_row(row: Row, files: tuple[str, ...], right: str, folder: Path) -> Deployment:
    start, end = row.seconds("start", 0), row.seconds("end", math.inf)
    if end <= start:
        raise InputError(f"{row.where}: end must come after start.")
    calibration = row.text("calibration").replace("\\", "/")
    return Deployment(
        *(_row_name(row) or files[0], files, start, end, _regions(row)),
        right=right if row.text("right") in MISSING else row.text("right"),
        calibration=None if calibration in MISSING else folder / calibration,
        right_offset=_right_offset(row),
    )


def _metadata(rows: Sequence[Row]) -> list[Metadata]:
    skipped = "deployment", *_COLUMNS
    cells = (
        {name: text for name, text in row.cells.items() if name not in skipped} for row in rows
    )
    return read_metadata([row._replace(cells=own) for row, own in zip(rows, cells, strict=True)])


def _from_rows(rows: list[Row], source: str, names: Collection[str]) -> Located:
    opcodes = [_row_name(row) for row in rows]
    for row in rows:
        _refuse_unread_limits(row)
    found, absent = [], []
    for row, opcode, metadata in zip(rows, opcodes, _metadata(rows), strict=True):
        right: tuple[str, ...] = ()
        if "files" in row.cells:
            left = tuple(match_cell(row.text("files"), names, row.where, opcode))
        elif opcode:
            left, right = match_opcode(opcode, opcodes, names, row.where)
        else:
            raise InputError(f"{row.where}: the deployment has no name.")
        if left:
            deployment = _from_row(row, left, "|".join(right), Path(source).parent)
            found.append((row.where, dataclasses.replace(deployment, metadata=metadata)))
        else:
            absent.append(opcode)
    _warn_of_absent(absent, len(rows), source)
    return found


def _with_metadata(deployment: Deployment, added: Metadata, source: str) -> Deployment:
    """The deployment with more metadata, and with the campaign of a table's name if it has none."""
    own = deployment.metadata
    standard = own.standard | added.standard
    if not standard.get("campaignid") and (campaign := campaign_of(source)):
        standard["campaignid"] = campaign
    return dataclasses.replace(deployment, metadata=Metadata(own.columns | added.columns, standard))


def parse_deployments(content: bytes, source: str, names: Collection[str]) -> list[Deployment]:
    """The deployments of a user's table, GlobalArchive's metadata, or a Period or MovieSeq table.

    Args:
        content: the table's bytes.
        source: its path, which messages use.
        names: the paths of the survey's files.
    """
    rows = parse_table(
        content, source, ["files"], eventmeasure.PERIOD_HEADER, *([x] for x in _NAME_COLUMNS)
    )
    columns = rows[0].cells.keys() if rows else set()
    if "files" in columns:
        found = _from_rows(rows, source, names)
    elif columns >= set(eventmeasure.PERIOD_HEADER):
        found = _from_periods(rows, source, names)
    elif columns >= {"camera", "filename"}:
        found = _from_movie_sequences(rows, source, names)
    elif columns & {"file", "filename", "filenameleft", "video", "videos"}:
        raise InputError(f"{source} must be a table of deployments whose first row names: files.")
    else:
        found = _from_rows(rows, source, names)
    deployments: dict[str, Deployment] = {}
    owners: dict[str, str] = {}
    for where, deployment in found:
        for file in deployment.files:
            if file in owners:
                raise InputError(f"{where}: {file} is already in {owners[file]}.")
            owners[file] = where
        if deployments.setdefault(deployment.name, deployment) is not deployment:
            raise InputError(f"{where}: there are two deployments called {deployment.name!r}.")
    return [_with_metadata(one, Metadata(), source) for one in deployments.values()]


def add_periods(deployments: Sequence[Deployment], content: bytes, source: str) -> list[Deployment]:
    """The deployments, each limited to its periods in EventMeasure's Period table."""
    periods = eventmeasure.read_periods(parse_table(content, source, eventmeasure.PERIOD_HEADER))
    for deployment in deployments:
        if deployment.name not in periods:
            log.warning("%s has no period for %s, which is counted whole.", source, deployment.name)
    return [
        _with_periods(one, periods[one.name], one.files) if one.name in periods else one
        for one in deployments
    ]


def parse_metadata(content: bytes, source: str) -> dict[str, Metadata]:
    """The rows of GlobalArchive's metadata, by the name of their deployment."""
    rows = parse_table(content, source, *([column] for column in _NAME_COLUMNS))
    found: dict[str, Metadata] = {}
    for row, metadata in zip(rows, _metadata(rows), strict=True):
        if unread := [column for column in _COLUMNS if row.text(column)]:
            raise InputError(f"{row.where}: {unread[0]} is read only from --deployments.")
        if not (name := _row_name(row)):
            raise InputError(f"{row.where}: the deployment has no name.")
        if found.setdefault(name, metadata) is not metadata:
            raise InputError(f"{row.where}: there are two deployments called {name!r}.")
    return found


def add_metadata(
    deployments: Sequence[Deployment], content: bytes, source: str
) -> list[Deployment]:
    """The deployments, each with its row of GlobalArchive's metadata."""
    metadata = parse_metadata(content, source)
    lacking = [deployment.name for deployment in deployments if deployment.name not in metadata]
    if lacking and len(lacking) == len(deployments):
        raise InputError(f"{source} has no row for {lacking[0]!r}, or for any other deployment.")
    if lacking:
        log.warning("%s has no row for %s.", source, ", ".join(lacking))
    return [_with_metadata(one, metadata.get(one.name, Metadata()), source) for one in deployments]
