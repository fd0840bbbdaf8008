"""CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from fishjax.media.files import atomic_path
from fishjax.structures import Instances

DETECTION_COLUMNS = "file", "frame", "time_s", "track", "label", "score", "x", "y", "w", "h"


def _text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(_text, row) for row in rows)
    return text.getvalue().encode(errors="surrogateescape")


def write_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        csv.writer(file).writerows(map(_text, row) for row in rows)


def detection_rows(
    name: str, frame: int, time: Fraction, found: Instances, classes: Sequence[str]
) -> Iterator[tuple[object, ...]]:
    """With `track` empty: only a survey follows fish from frame to frame."""
    for box, score, label in zip(*(column.tolist() for column in found), strict=True):
        place = (round(value, 1) for value in box)
        yield name, frame, round(float(time), 4), "", classes[label], round(score, 4), *place
