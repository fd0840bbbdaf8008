"""What a table says about a deployment: where, when, how deep, and any other column."""

import dataclasses
import re
from collections.abc import Sequence

from fishjax.errors import InputError
from fishjax.formats import coordinates, dates
from fishjax.media.user_tables import Row

MISSING = frozenset({"", "NA", "N/A", "#N/A", "n/a", "NaN", "-", "?"})  # Cells with no value.

_ANGLE_UNITS = "dd|ddm|dm|dms|deg|degrees|wgs84"
# The columns that fishjax understands, under GlobalArchive's name where it has one.
_MEANINGS = {
    "latitude_dd": rf"(decimal_?)?lat(itude)?(_({_ANGLE_UNITS}|n|s))?",
    "longitude_dd": rf"(decimal_?)?(lon|long|lng|longitude)(_({_ANGLE_UNITS}|e|w))?",
    "position": r"position|coordinates|gps|lat_?long?",
    "date_time": r"(deployment_|sampling_|survey_|event_?)?date(_?time)?(_utc|_local)?",
    "time": r"(deployment_|drop_|local_|event_?)?time(_utc|_local|_of_day)?",
    "utc_offset": r"utc_offset(_h)?|time_?zone",
    "depth_m": r"(water_)?depth(_(m|metres|meters|ft|feet))?",
    "visibility_m": r"visibility(_m)?",
    "campaignid": r"campaign(_?id)?",
    "observer_count": r"observer(_count)?",
    "successful_count": r"successful_count",
    "successful_length": r"successful_length",
    "status": r"status",
}
_SPELLINGS = {
    "status": {"fished": "Fished", "no-take": "No-take", "no take": "No-take", "notake": "No-take"},
    "successful": dict.fromkeys(("yes", "y", "true", "1"), "Yes")
    | dict.fromkeys(("no", "n", "false", "0"), "No"),
}
_DISTANCE = re.compile(r"-?(\d+(?:\.\d*|,\d\d?)?) ?(m|metres|meters|ft|feet)?")
_METRES_PER_FOOT = 0.3048


@dataclasses.dataclass(frozen=True)
class Metadata:
    """A row of a table, with dates in ISO 8601 and positions in decimal degrees.

    Attributes:
        columns: every cell, under the user's name for its column.
        standard: the same, with GlobalArchive's names for those columns that it knows.
    """

    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    standard: dict[str, str] = dataclasses.field(default_factory=dict)


def meanings(columns: Sequence[str]) -> dict[str, str]:
    """The standard name of each column that has one. Of several, the most exact one gets it."""
    found = {}
    for name, pattern in _MEANINGS.items():
        matches = [column for column in columns if re.fullmatch(pattern, column)]
        if matches:
            found[name] = name if name in matches else matches[0]
    if "date_time" not in found:  # With no date, a time may be a place in the video.
        found.pop("time", None)
    return {column: name for name, column in found.items()}


def _metres(text: str, column: str) -> str:
    """A depth or a distance in metres. One that is no number, such as `10-12`, stays as it is."""
    if not (match := _DISTANCE.fullmatch(text.lower())):
        return text
    number = match[1].replace(",", ".")
    in_feet = (match[2] or column).endswith(("ft", "feet"))
    return f"{float(number) * _METRES_PER_FOOT:.2f}" if in_feet else number


def _degrees(text: str, axis: coordinates.Axis, where: str, column: str = "") -> str:
    degrees = coordinates.parse_degrees(text, axis, where)
    if column.endswith(("_s", "_w")) and not re.search("[NEne]", text):
        degrees = -abs(degrees)
    return f"{degrees:.8f}".rstrip("0").rstrip(".")


def _clean(row: Row, column: str, name: str, day_first: bool | None) -> str:
    """A cell of the column whose standard name is `name`, in its standard form."""
    text, where = row.text(column), f"{row.where}, column {column}"
    if text in MISSING:
        return ""
    match name:
        case "latitude_dd":
            return _degrees(text, "latitude", where, column)
        case "longitude_dd":
            return _degrees(text, "longitude", where, column)
        case "date_time":
            return dates.parse_date_time(text, where, day_first)
        case "time":
            return dates.parse_time(text, where)
        case "depth_m" | "visibility_m":
            return _metres(text, column)
        case "status":
            return _SPELLINGS["status"].get(text.lower(), text)
        case "successful_count" | "successful_length":
            if text.lower() not in _SPELLINGS["successful"]:
                raise InputError(f"{where}: write Yes or No, not {text!r}.")
            return _SPELLINGS["successful"][text.lower()]
    return text


def _with_time(date: str, time: str, offset: str) -> str:
    """An ISO date with the time and the offset of other columns, where it lacks its own."""
    day, _, own_time = date.partition("T")
    if not time or own_time not in ("", "00:00:00"):  # A spreadsheet adds midnight to a date.
        time = own_time
    if not day or not time:
        return day
    return f"{day}T{time}{'' if re.search('[+-]', time) else offset}"


def _read_row(row: Row, names: dict[str, str], day_first: bool | None) -> Metadata:
    columns = {column: row.text(column) for column in row.cells if column}
    cleaned = {column: _clean(row, column, name, day_first) for column, name in names.items()}
    standard = {names.get(column, column): text for column, text in (columns | cleaned).items()}
    standard = {name: "" if text in MISSING else text for name, text in standard.items()}
    position = coordinates.split_position(standard.get("position", ""))
    if position and not standard.get("latitude_dd"):
        standard["latitude_dd"] = _degrees(position[0], "latitude", row.where)
        standard["longitude_dd"] = _degrees(position[1], "longitude", row.where)
    if "date_time" in standard:
        is_utc = any(column.endswith("_utc") for column in names)
        offset = dates.parse_offset("UTC" if is_utc else standard.get("utc_offset", "")) or ""
        standard["date_time"] = _with_time(standard["date_time"], standard.pop("time", ""), offset)
    # Under its own name, a depth keeps its own unit.
    converted = {column: text for column, text in cleaned.items() if names[column][-2:] != "_m"}
    return Metadata(columns | converted, standard)


def read_metadata(rows: Sequence[Row]) -> list[Metadata]:
    """The metadata of each row. A date or a position that is unclear raises `InputError`."""
    names = meanings(list(rows[0].cells)) if rows else {}
    date_columns = [column for column, name in names.items() if name == "date_time"]
    day_first = dates.is_day_first(row.text(column) for row in rows for column in date_columns)
    return [_read_row(row, names, day_first) for row in rows]


def campaign_of(source: str) -> str:
    """The campaign in a file name such as `2023-03_reef_Metadata.csv`, or "" if there is none."""
    pattern = r"([^/\\]+)_(metadata|period|movieseq|points|lengths)\.(csv|txt)"
    match = re.search(pattern, source, re.IGNORECASE)
    return match[1] if match else ""
