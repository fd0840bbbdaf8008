"""Reading the small tables that users make in a spreadsheet."""

import codecs
import csv
import io
import math
import re
from pathlib import Path
from typing import NamedTuple

from fishjax.errors import InputError
from fishjax.media.files import read_limited

_TITLES = 10  # The header is one of so many first rows.


class Row(NamedTuple):
    where: str
    cells: dict[str, str]

    def text(self, column: str) -> str:
        """Without the apostrophe that fishjax puts before what looks like a formula."""
        return re.sub(r"^'(?=[=+\-@])", "", self.cells.get(column, ""))

    def _wrong(self, column: str, wanted: str) -> InputError:
        return InputError(f"{self.where}: {column} must be {wanted}, not {self.text(column)!r}.")

    def whole(self, column: str) -> int:
        if not (match := re.fullmatch(r"(\d{1,15})([.,]0{1,2})?", self.text(column))):
            raise self._wrong(column, "a whole number")
        return int(match[1])

    def seconds(self, column: str, blank: float = math.nan) -> float:
        text = self.text(column).replace(",", ".")
        if not text and not math.isnan(blank):
            return blank
        # A spreadsheet reads 5:30 as hours and a person as minutes, so two parts are refused.
        if not (match := re.fullmatch(r"(?:(\d+):([0-5]?\d):)?(\d+(?:\.\d*)?)", text)):
            raise self._wrong(column, "seconds, or hours:minutes:seconds")
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        return 3600 * hours + 60 * minutes + seconds


def read_table(path: Path, *needed: str) -> list[Row]:
    """The rows that are not blank. Cells are trimmed, and a column `Time (s)` is `time_s`."""
    content = read_limited(path)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig").replace("\xa0", " ")
        for delimiter in ",;\t":
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
            )
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
            rows = [(line, row) for line, row in rows if any(row)]
            tops = [
                [re.sub(r"\W+", "_", c.lower()).strip("_") for c in row]
                for _, row in rows[:_TITLES]
            ]
            if header := next((names for names in tops if set(needed) <= set(names)), []):
                rows = rows[tops.index(header) :]
                break
        else:
            raise InputError(
                f"{path} must be a CSV file whose first row names: {', '.join(needed)}."
            )
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from error
    if doubled := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns called {doubled[0]}.")
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: there are more cells than columns. Quote a cell that "
                f"has {delimiter!r} in it."
            )
    return [
        Row(f"{path}, line {line}", dict(zip(header, row, strict=False))) for line, row in rows[1:]
    ]
