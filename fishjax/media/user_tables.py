"""Reading tables as spreadsheets and annotation programs save them."""

import codecs
import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fishjax.errors import InputError
from fishjax.media.files import read_limited
from fishjax.media.tables import unescape

_UNCLOSED_QUOTE = re.compile(r'(^|\t)"[^"\t]*(\t[^"\n]*$|\Z)', re.MULTILINE)
_SNIFFED_LENGTH = 1 << 16  # Characters. Titles and comments may come before the first real row.

type NumberedRow = tuple[int, list[str]]  # The line's number from 1, and the cells.


class Row(NamedTuple):
    """A row of a table, whose methods raise `InputError` for a cell that they cannot read."""

    where: str  # The file and the line, for messages.
    cells: dict[str, str]  # One for every column, in the header's order.
    repeated: frozenset[str] = frozenset()  # Column names that the header has more than once.

    def text(self, column: str) -> str:
        """The cell, or "" if the table has no such column."""
        if column in self.repeated:
            raise InputError(f"{self.where}: there are two columns called {column}.")
        return unescape(self.cells.get(column, ""))

    def _match(self, column: str, pattern: str, wanted: str) -> re.Match[str]:
        text = self.text(column)
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise InputError(
                f"{self.where}: {column} {text!r} is ambiguous, as the comma may mark thousands "
                f"or decimals. Write {text.replace(',', '')} or {text.replace(',', '.')}."
            )
        if not (match := re.fullmatch(pattern, text.replace(",", "."))):
            raise InputError(f"{self.where}: {column} must be {wanted}, not {text!r}.")
        return match

    def whole(self, column: str) -> int:
        """The cell as an integer of 0 or more."""
        return int(self._match(column, r"(\d{1,15})(\.0{1,2})?", "a whole number")[1])

    def number(self, column: str) -> float:
        """The cell as a number of 0 or more, with a decimal point or a decimal comma."""
        return float(self._match(column, r"\d+\.?\d*|\.\d+", "a number")[0])

    def seconds(self, column: str, blank: float = math.nan) -> float:
        """The cell as a time. An empty cell gives `blank`, if that is given."""
        if not self.text(column) and not math.isnan(blank):
            return blank
        # A spreadsheet reads 5:30 as hours and a person as minutes, so two parts are refused.
        pattern = r"(?:(\d+):([0-5]?\d):)?(\d+(?:\.\d*)?)"
        match = self._match(column, pattern, "seconds, or hours:minutes:seconds")
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return 3600 * hours + 60 * minutes + seconds


def decode_text(content: bytes, name: str | Path) -> str:
    """The text of a file in UTF-8, or in UTF-16 with a byte order mark."""
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: this is not UTF-8. Save it as UTF-8.") from error


def _split(text: str, name: str | Path, delimiter: str) -> Iterator[NumberedRow]:
    # EventMeasure quotes nothing, so a comment of its tab-separated files may open with a `"`.
    unquoted = delimiter == "\t" and _UNCLOSED_QUOTE.search(text)
    quoting: Any = csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: this is not CSV: {error}.") from error


def sniff_rows(
    text: str, name: str | Path, is_expected: Callable[[list[str]], bool]
) -> list[NumberedRow]:
    """The rows that are not blank, with trimmed cells, or none if no delimiter fits.

    The delimiter is the comma, semicolon or tab that makes one of the first rows `is_expected`.
    """
    for delimiter in ",;\t":
        first_rows = _split(text[:_SNIFFED_LENGTH], name, delimiter)
        if any(is_expected(cells) for _, cells in first_rows):
            rows = list(_split(text, name, delimiter))
            if text.count('"') % 2 and any("\n" in cell for _, cells in rows for cell in cells):
                raise InputError(
                    f'{name} has a " that is never closed, which hides the rows below.'
                )
            return rows
    return []


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in cells]


def parse_table(content: bytes, name: str | Path, *column_sets: Sequence[str]) -> list[Row]:
    """The rows below the header. Column names are normalised: `Time (s)` becomes `time_s`.

    Args:
        content: the file, separated by commas, semicolons or tabs.
        name: what messages call it.
        *column_sets: the header is the first row that has all the columns of one of these.
    """

    def is_header(cells: list[str]) -> bool:
        return any(set(columns) <= set(_column_names(cells)) for columns in column_sets)

    rows = sniff_rows(decode_text(content, name).replace("\xa0", " "), name, is_header)
    rows = list(itertools.dropwhile(lambda row: not is_header(row[1]), rows))
    if not rows:
        wanted = "; or ".join(", ".join(columns) for columns in column_sets)
        raise InputError(f"{name} must be a CSV file whose first row names: {wanted}.")
    header = _column_names(rows[0][1])
    repeated = frozenset(column for column in header if header.count(column) > 1)
    table = []
    for line, cells in rows[1:]:
        where = f"{name}, line {line}"
        if any(cells[len(header) :]):
            raise InputError(
                f"{where}: there are more cells than columns. Quote a cell that has a comma or a "
                "semicolon in it."
            )
        table.append(
            Row(where, dict(zip(header, cells + [""] * len(header), strict=False)), repeated)
        )
    return table


def read_table(path: Path, *columns: str) -> list[Row]:
    """The rows of a file whose header has all of `columns`. See `parse_table`."""
    return parse_table(read_limited(path), path, columns)
