"""Writing CSV files that a spreadsheet opens safely."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from fishjax.media.files import atomic_path

_FORMULA_STARTS = frozenset("=+-@\t\r")


def _is_formula(text: str) -> bool:
    """Whether a spreadsheet may run the text. A negative number, such as a latitude, is safe."""
    return text[:1] in _FORMULA_STARTS and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text)


def _escape(row: Sequence[object]) -> list[object]:
    """The cells, with an apostrophe before any text that a spreadsheet would run as a formula."""
    return [f"'{c}" if isinstance(c, str) and _is_formula(c) else c for c in row]


def unescape(cell: str) -> str:
    """The text without the apostrophe that `write_table` puts before a possible formula."""
    return re.sub(r"^'(?=[=+\-@])", "", cell)


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A UTF-8 file to write, which replaces `path` only when it is complete."""
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        yield file


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """The content of the file that `write_table` would write."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape, rows))
    return text.getvalue().encode(errors="surrogateescape")


def write_table(path: Path, rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    """Writes the rows as they come. None becomes an empty cell."""
    with open_text(path) as file:
        csv.writer(file, delimiter=delimiter).writerows(map(_escape, rows))
