"""Dates and times of day as people type them, converted to ISO 8601.

dateutil is not used: it guesses the order of day and month row by row, fills what it cannot read
from today's date, and reads `UTC+8` as eight hours west.
"""

import contextlib
import datetime
import re
from collections.abc import Iterable

from fishjax.errors import InputError

_NUMERIC_DATE = re.compile(r"(\d\d?)([-/. ])(\d\d?)\2(\d{4}|\d\d)")
_DATE_FORMATS = "%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"
_MONTH_NAME = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")
_OFFSET = re.compile(r"(?:z|utc|gmt)|(?:utc|gmt)? ?([+-]?)([01]?\d)(?::?([0-5]\d))?")
_TIME = re.compile(
    r"(\d\d?)(?:[:h.]?(\d\d)(?::?(\d\d)(?:\.\d+)?)?)? ?(?:([ap])\.?m\.?)? ?((?:[+z-]|utc|gmt).*)?"
)
_DATE_AND_TIME = re.compile(r"(.{6,}?)(?:[ ,_]+|(?<=\d)t)(\d\d?(?:[:h]\d\d| ?[ap]\.?m).*)")
_COMPACT_DATE_AND_TIME = re.compile(r"(\d{4}-?\d\d-?\d\d)[ t_](\d{4}.*)")


def _split(text: str) -> tuple[str, str]:
    """The date and the time of a cell, in lower case. The time may be empty."""
    text = " ".join(_FILLER.sub("", text.lower()).split()).strip(", ")
    match = _DATE_AND_TIME.fullmatch(text) or _COMPACT_DATE_AND_TIME.fullmatch(text)
    return (match[1], match[2]) if match else (text, "")


def is_day_first(texts: Iterable[str]) -> bool | None:
    """Whether a column's dates put the day before the month, or None if they do not agree on it.

    One date such as 14/03/2023 settles the whole column. Dots are only used with the day first.
    """
    orders = set()
    for text in texts:
        if match := _NUMERIC_DATE.fullmatch(_split(text)[0]):
            if int(match[3]) > 12:
                orders.add(False)
            elif int(match[1]) > 12 or match[2] == ".":
                orders.add(True)
    return orders.pop() if len(orders) == 1 else None


def _parse_date(text: str, where: str, day_first: bool | None) -> datetime.date:
    formats: Iterable[str] = _DATE_FORMATS
    if match := _NUMERIC_DATE.fullmatch(text):
        if day_first is None and int(match[1]) != int(match[3]):
            raise InputError(
                f"{where}: {text!r} is ambiguous, as the column does not show whether the day or "
                "the month comes first. Write dates as year-month-day, such as 2024-03-14."
            )
        formats = ["%d %m %Y", "%d %m %y"] if day_first else ["%m %d %Y", "%m %d %y"]
    spaced = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    words = re.findall(r"\d+|[^\W\d]+", _MONTH_NAME.sub(r"\1", spaced))
    for layout in formats:
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(" ".join(words), layout).date()
    cause = " It may be a spreadsheet's day number." if re.fullmatch(r"[\d.,]+", text) else ""
    raise InputError(
        f"{where}: {text!r} is not a date.{cause} Write it as year-month-day, such as 2024-03-14."
    )


def parse_offset(text: str) -> str | None:
    """An offset from UTC as `+08:00`, or None if the text is not one."""
    if not (match := _OFFSET.fullmatch(text.lower())):
        return None
    return f"{match[1] or '+'}{int(match[2] or 0):02}:{match[3] or '00'}"


def parse_time(text: str, where: str) -> str:
    """A time of day as `14:05:00`, followed by its offset from UTC if it has one."""
    match = _TIME.fullmatch(text.lower())
    # A lone number, or one such as 10.5 or 0.42, may be hours or a spreadsheet's part of a day.
    if match and (match[2] or match[4]) and not text.startswith("0."):
        hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
        if match[4] and hours <= 12:
            hours = hours % 12 + 12 * (match[4] == "p")
        offset = parse_offset(match[5]) if match[5] else ""
        if hours < 24 and minutes < 60 and seconds < 60 and offset is not None:
            return f"{hours:02}:{minutes:02}:{seconds:02}{offset}"
    raise InputError(
        f"{where}: {text!r} is not a time of day. Write it as 14:05, or with its offset from UTC "
        "as 14:05+08:00. The name of a time zone is not enough, as some have several meanings."
    )


def parse_date_time(text: str, where: str, day_first: bool | None) -> str:
    """A date in ISO 8601, with its time and offset from UTC if it has them.

    Args:
        text: the cell.
        where: the table, line and column, for messages.
        day_first: what `is_day_first` returned for the cell's column.

    >>> parse_date_time("Tue 14th March 2023, 2:05 pm UTC+8", "", None)
    '2023-03-14T14:05:00+08:00'
    """
    date, time = _split(text)
    day = _parse_date(date, where, day_first).isoformat()
    return f"{day}T{parse_time(time, where)}" if time else day
