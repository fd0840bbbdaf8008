"""Reading the Period and Points tables that SeaGIS EventMeasure exports.

Their frames count from 0 within a named file. Their times are minutes since the camera's first
chapter, which a table may not name, so the times are not used.
"""

import collections
from typing import NamedTuple

from fishjax.errors import InputError
from fishjax.formats.species_list import read_taxon
from fishjax.media.user_tables import Row
from fishjax.progress import log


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


def read_points(rows: list[Row]) -> list[Row]:
    """A Points table as rows of `opcode,file,frame,label,count`, with a frame's points summed.

    A point with neither a species nor a number only carries a comment, and is left out.
    """
    totals: collections.Counter[tuple[str, ...]] = collections.Counter()
    first_lines: dict[tuple[str, ...], str] = {}
    for row in rows:
        number = "number" if "number" in row.cells else "count"
        if not row.text(number) and not species_name(row):
            log.warning("%s: the point has no species and no number, so it is left out.", row.where)
            continue
        file = row.text("filename") or row.text("file")
        key = row.text("opcode"), file, str(row.whole("frame")), species_name(row)
        totals[key] += row.whole(number)
        first_lines.setdefault(key, row.where)
    columns = "opcode", "file", "frame", "label", "count"
    return [
        Row(first_lines[key], dict(zip(columns, (*key, str(total)), strict=True)))
        for key, total in totals.items()
    ]
