"""The tab-separated tables that SeaGIS EventMeasure exports.

Their frames count from 0 within a named file. Their times are minutes since the camera's first
chapter, which a table may not name, so the times are written but not read.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from fishjax.errors import InputError
from fishjax.formats.metadata import MISSING
from fishjax.formats.species_list import read_taxon
from fishjax.media.tables import write_table
from fishjax.media.user_tables import Row
from fishjax.progress import log

# The columns by which each table is known, as `parse_table` names them.
PERIOD_HEADER = "filenamestart", "framestart", "frameend"
POINTS_HEADER = "filename", "frame", "imagecol", "number"
LENGTHS_HEADER = "opcode", "filenameleft", "length", "number"

_ATTRIBUTES = "Family Genus Species Code Number Stage Activity Comment Attribute9 Attribute10"
_COLUMNS = {
    "Period": "OpCode PeriodIndex Period FilenameStart FrameStart TimeStart FilenameEnd FrameEnd "
    "TimeEnd HasEnd",
    "Points": "OpCode PointIndex Filename Frame Time Period PeriodTime ImageCol ImageRow RectWidth "
    f"RectHeight {_ATTRIBUTES}",
    "Lengths": "OpCode ImagePtPair FilenameLeft FrameLeft FilenameRight FrameRight Time Period "
    "PeriodTime Length Precision RMS Range Direction HorzDir VertDir MidX MidY MidZ "
    f"{_ATTRIBUTES}",
    "ImagePtPair": "OpCode ImagePtPair Index Lx Ly Rx Ry",
}


class Period(NamedTuple):
    """A part of a deployment that counts. `start` and `end` are a file's name and a frame of it."""

    where: str
    start: tuple[str, int]
    end: tuple[str, int]


def read_periods(rows: list[Row]) -> dict[str, list[Period]]:
    """The periods of each OpCode, which is EventMeasure's name for a deployment."""
    periods = collections.defaultdict(list)
    for row in rows:
        if row.text("hasend").casefold() in ("0", "false") or not row.text("filenameend"):
            raise InputError(f"{row.where}: the period has no end. Set it, and export it again.")
        start = row.text("filenamestart"), row.whole("framestart")
        end = row.text("filenameend"), row.whole("frameend")
        periods[row.text("opcode") or start[0]].append(Period(row.where, start, end))
    return periods


class MovieSequence(NamedTuple):
    """The names of a deployment's chapters, in order, for each camera."""

    where: str
    left: list[str]
    right: list[str]


def read_movie_sequences(rows: list[Row]) -> dict[str, MovieSequence]:
    """The chapters of each OpCode in a MovieSeq table, whose camera 0 is the left one."""
    sequences: dict[str, MovieSequence] = {}
    for row in rows:
        camera = row.text("camera").lower()
        if camera not in ("0", "1", "left", "right"):
            raise InputError(f"{row.where}: the camera must be 0 or 1, not {camera!r}.")
        sequence = sequences.setdefault(row.text("opcode"), MovieSequence(row.where, [], []))
        (sequence.left if camera in ("0", "left") else sequence.right).append(row.text("filename"))
    return sequences


def species_name(row: Row) -> str:
    """`Genus species`, or the family where a row has neither."""
    return read_taxon(row).name


def _number_column(row: Row) -> str:
    return "number" if "number" in row.cells else "count"


def with_fish(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows, without those that have neither a species nor a number and so are comments."""
    for row in rows:
        if row.text(_number_column(row)) not in MISSING or species_name(row):
            yield row
        else:
            log.warning("%s: the point has no species and no number, so it is left out.", row.where)


def _totals(keyed_rows: Iterable[tuple[dict[str, str], Row]]) -> list[Row]:
    """A row for each different key, with the key's cells and the `count` of all its fish."""
    totals: collections.Counter[tuple[tuple[str, str], ...]] = collections.Counter()
    first_lines: dict[tuple[tuple[str, str], ...], str] = {}
    for cells, row in keyed_rows:
        key = (*cells.items(), ("opcode", row.text("opcode")), ("label", species_name(row)))
        totals[key] += row.whole(_number_column(row))
        first_lines.setdefault(key, row.where)
    return [Row(first_lines[key], dict(key, count=str(total))) for key, total in totals.items()]


def read_points(rows: list[Row]) -> list[Row]:
    """A Points table as rows of `opcode,file,frame,label,count`, with a frame's points summed."""
    return _totals(
        ({"file": row.text("filename") or row.text("file"), "frame": str(row.whole("frame"))}, row)
        for row in with_fish(rows)
    )


def read_measured(rows: list[Row]) -> list[Row]:
    """A Lengths table as rows of `opcode,label,count`: how many fish of a species were measured.

    People measure each fish of a MaxN once, in whichever nearby frame shows it best. So the total
    stands for the MaxN, and no single frame's count does.
    """
    return _totals(({}, row) for row in with_fish(rows))


def write(path: Path, kind: str, records: Iterable[Mapping[str, object]]) -> None:
    """Writes a table of one kind, such as `Points`. A column that a record lacks is left empty."""
    columns = _COLUMNS[kind].split()
    rows = ([record.get(column) for column in columns] for record in records)
    cells = ([f"{x:.5f}" if isinstance(x, float) else x for x in row] for row in rows)
    write_table(path, [columns, *cells], delimiter="\t")
