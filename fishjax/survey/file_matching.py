"""Finding the files that a user's table means, and putting a camera's chapters in order."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import PurePosixPath

from fishjax.errors import InputError

# GOPR0042 and GX010042 are first chapters of recording 42. GP010042 and GX020042 follow them.
_GOPRO = re.compile(r"g(?:opr|[a-z](\d\d))(\d{4})(?!\d)")
_CHAPTER_NUMBER = re.compile(r"(?<!cam)(?<!camera)(?<!\d)\d+")
_SIDE = re.compile(r"(?<![a-z])(?:(l)(?:eft)?|(r)(?:ight)?)(?:cam(?:era)?)?(?![a-z])")


def _folded(name: str) -> str:
    """In lower case, and with accents composed: macOS and a spreadsheet may encode them apart."""
    return unicodedata.normalize("NFC", name).lower().replace("\xa0", " ")


def chapter_key(name: str) -> str:
    """A name that sorts by its numbers, with a GoPro's chapter after the recording's number."""
    name = _GOPRO.sub(lambda match: f"g{match[2]}-{match[1] or 0}", _folded(name))
    return re.sub(r"\d+", lambda match: match[0].zfill(16), name)


def match_files(stated: str, names: Collection[str], where: str, folder: str = "") -> list[str]:
    """The files that a cell of a table means, in the order of their chapters.

    Args:
        stated: a path from the top of `--data`, or a bare name that occurs in one folder only.
            It may hold `*` and `?`, which never match a `/`.
        names: the paths of all files.
        where: the table and line, for messages.
        folder: where several folders have the name, the one that is called this is meant.
    """
    stated = stated.strip().replace("\\", "/").removeprefix("./")
    if stated in names:
        return [stated]
    pattern = _folded(stated).replace("[", "[[]").strip("./") or "/"
    anywhere = [name for name in names if PurePosixPath(_folded(name)).match(pattern)]
    found = [name for name in anywhere if name.count("/") == stated.count("/")]
    if not found and "/" not in stated:
        found = [name for name in anywhere if folder in name.split("/")] or anywhere
    if not found:
        hint = f" There is {anywhere[0]}: start the path at the top of --data." if anywhere else ""
        raise InputError(f"{where}: there is no file {stated!r} under --data.{hint}")
    one_folder = len({name.rpartition("/")[0] for name in found}) == 1
    if len(found) > 1 and not ({"*", "?"} & set(stated) and (one_folder or "/" in stated)):
        raise InputError(f"{where}: {stated!r} could be {found[0]} or {found[-1]}. Give its path.")
    return sorted(found, key=chapter_key)


def match_cell(stated: str, names: Collection[str], where: str, folder: str = "") -> list[str]:
    """What `match_files` gives for each part of a cell, with `|` or `;` between the parts."""
    parts = [stated] if stated in names else re.split("[;|]", stated)
    files = [n for part in parts if part.strip() for n in match_files(part, names, where, folder)]
    if not files:
        raise InputError(f"{where}: no file is named.")
    return files


def chapters_between(first: str, last: str, names: Collection[str], where: str) -> tuple[str, ...]:
    """The files from `first` to `last`, whose names differ only in their numbers."""
    low, high = chapter_key(first), chapter_key(last)
    series = re.compile(re.sub(r"\d+", r"\\d+", re.escape(low)))
    keys = {name: chapter_key(name) for name in names}
    found = [name for name, key in keys.items() if low <= key <= high and series.fullmatch(key)]
    numbers = zip(re.findall(r"\d+", low), re.findall(r"\d+", high), strict=False)
    steps = [int(b) - int(a) for a, b in numbers if a != b]
    if last not in found or (steps and len(found) != steps[-1] + 1):
        raise InputError(
            f"{where}: the chapters from {first} to {last} are not all under --data, or are not "
            "numbered in order. Add them, or list them in a table of files, start and end."
        )
    return tuple(sorted(found, key=chapter_key))


def base_name(name: str) -> str:
    """A file's name without its folders, in the form in which names are compared."""
    return _folded(name).replace("\\", "/").rpartition("/")[2]


def _after_opcode(name: str, opcode: str) -> str | None:
    """What follows the opcode in a path, if it names a folder or begins the file's name."""
    path, code = _folded(name), re.escape(_folded(opcode))
    match = re.search(rf"(?:^|/){code}(/.*|[-_ ][^/]*|\.\w+)$", path)
    return "." if name == opcode else match and match[1]


def _one_camera(names: list[str], opcode: str, where: str) -> tuple[str, ...]:
    """The files in order, if they are in one folder and their names differ only in numbers."""
    series = {
        (name.rpartition("/")[0], _CHAPTER_NUMBER.sub("0", chapter_key(name))) for name in names
    }
    if len(series) > 1:
        raise InputError(
            f"{where}: {min(names)} and {max(names)} both belong to {opcode}, but do not look like "
            "chapters of one camera. Name the files to count in a column called files."
        )
    return tuple(sorted(names, key=chapter_key))


def match_opcode(
    opcode: str, opcodes: Collection[str], names: Collection[str], where: str
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The chapters of a deployment whose table names no files, and those of its right camera.

    They are the files in a folder called after the opcode, or whose names begin with it. Of all
    the table's `opcodes` that fit a file the longest has it, so `A_1.mp4` is not A's if A_1 exists.
    """
    longer = [code for code in opcodes if code != opcode and code.startswith(opcode)]
    sides: dict[str, list[str]] = {"l": [], "r": [], "": []}
    for name in names:
        rest = _after_opcode(name, opcode)
        if rest and not any(_after_opcode(name, code) for code in longer):
            side = _SIDE.search(rest)
            sides[side[1] or side[2] if side else ""].append(name)
    if not sides["l"]:
        return _one_camera(sides[""] + sides["r"], opcode, where), ()
    left = _one_camera(sides["l"] + sides[""], opcode, where)
    return left, _one_camera(sides["r"], opcode, where)
