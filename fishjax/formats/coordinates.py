"""Latitudes and longitudes as people type them, converted to decimal degrees."""

import re
from typing import Literal

from fishjax.errors import InputError

type Axis = Literal["latitude", "longitude"]

_HEMISPHERES = {"latitude": ("N", "S"), "longitude": ("E", "W")}
_LIMITS = {"latitude": 90, "longitude": 180}
_MINUS = re.compile("[\N{MINUS SIGN}\N{EN DASH}]")
_WORD = re.compile(r"(?<![A-Z])(?:(N)ORTH|(S)OUTH|(E)AST|(W)EST)")
# Whatever is not a letter, digit or sign separates degrees, minutes and seconds.
_GAP = r"(?:[^A-Z\d.+-]|DEG|MIN|SEC)"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW]?) ?(?P<sign>[+-]?) ?"
    rf"(?P<parts>(?:\d+(?:{_GAP}|-)+){{0,2}}\d*\.?\d+){_GAP}*(?P<after>[NSEW]?)"
)
_PAIRS = (
    re.compile(r"([^NSEW]*\d[^NSEW]*[NS])[ ,;/]*([^NSEW]*\d[^NSEW]*[EW])"),
    re.compile(r"([NS] ?\d[^NSEW]*?)[ ,;/]*([EW] ?\d[^NSEW]*)"),
    re.compile(r"\(?([+-]?\d+\.\d+)°?[ ,;/]+([+-]?\d+\.\d+)°?\)?"),
)


def _normalized(text: str) -> str:
    return _WORD.sub(lambda match: match[0][0], _MINUS.sub("-", text.upper()))


def split_position(text: str) -> tuple[str, str] | None:
    """The latitude and longitude of a cell that has both, in that order. None for other text."""
    for pattern in _PAIRS:
        if match := pattern.fullmatch(_normalized(text)):
            return match[1], match[2]
    return None


def parse_degrees(text: str, axis: Axis, where: str) -> float:
    """Decimal degrees, which are negative to the south and to the west.

    >>> parse_degrees("34°07'30''S", "latitude", "")
    -34.125
    """
    positive, negative = _HEMISPHERES[axis]
    match = _ANGLE.fullmatch(_normalized(text).replace(",", "."))
    if not match:
        raise InputError(
            f"{where}: {text!r} is not a {axis}. Write it as -34.125, or as 34 07.5 {negative}."
        )
    degrees, *fractions = map(float, re.findall(r"[\d.]+", match["parts"]))
    letter = match["before"] + match["after"]
    angle = degrees + sum(part / 60**place for place, part in enumerate(fractions, 1))
    if letter not in ("", positive, negative) or angle > _LIMITS[axis]:
        raise InputError(
            f"{where}: a {axis} is at most {_LIMITS[axis]} degrees {positive} or {negative}, not "
            f"{text!r}. Are the columns swapped, or is a space missing before the minutes?"
        )
    if any(part >= 60 for part in fractions):
        raise InputError(f"{where}: {text!r} has 60 or more minutes or seconds.")
    if (match["sign"], letter) in (("-", positive), ("+", negative)):
        raise InputError(f"{where}: {text!r} is ambiguous, as its sign and its letter disagree.")
    return round(-angle if match["sign"] == "-" or letter == negative else angle, 8)
