"""Deployments: a camera's chaptered files as one recording, with the parts that count."""

import dataclasses
import fnmatch
import math
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from fishjax.errors import InputError
from fishjax.media.user_tables import Row, read_table


@dataclasses.dataclass(frozen=True)
class Deployment:
    """`start` and `end` are seconds into the joined files; `ignored` regions are x, y, w, h."""

    name: str
    files: tuple[str, ...]
    site: str = ""
    start: float = 0
    end: float = math.inf
    ignored: tuple[tuple[float, ...], ...] = ()

    def hides(self, box: list[float]) -> bool:
        """Whether the centre of the box is in a region to ignore."""
        x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
        return any(0 <= x - left < w and 0 <= y - top < h for left, top, w, h in self.ignored)


def _folded(name: str) -> str:
    """A Mac may spell an accent in a file's name in another way than a spreadsheet does."""
    return unicodedata.normalize("NFC", name).lower().replace("\xa0", " ")


def matching(stated: str, names: Collection[str], where: str) -> list[str]:
    """The files that a user means: by path, by a pattern with `*`, or by a name that is unique."""
    if (stated := stated.strip().replace("\\", "/").removeprefix("./")) in names:
        return [stated]
    pattern = _folded(stated).replace("[", "[[]")
    found = [
        n
        for n in names
        if any(fnmatch.fnmatchcase(_folded(n), p) for p in (pattern, f"*/{pattern}"))
    ]
    if not found:
        raise InputError(f"{where}: there is no file {stated!r} under --data.")
    if len(found) > 1 and not {"*", "?"} & set(stated):
        raise InputError(f"{where}: {stated!r} could be {found[0]} or {found[1]}.")
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(12), name))


def _regions(row: Row) -> tuple[tuple[float, ...], ...]:
    parts = [
        part.replace(",", " ").split()
        for part in re.split("[;|]", row.text("ignore"))
        if part.strip()
    ]
    if not all(len(p) == 4 and all(re.fullmatch(r"\d+(\.\d*)?", x) for x in p) for p in parts):
        raise InputError(
            f"{row.where}: ignore must be `x y width height` in pixels, with | between regions."
        )
    return tuple(tuple(map(float, part)) for part in parts)


def read_deployments(path: Path, names: Collection[str]) -> list[Deployment]:
    found: dict[str, Deployment] = {}
    owners: dict[str, str] = {}
    for row in read_table(path, "files"):
        # A column that is misspelt would silently count what was meant to be left out.
        for column in row.cells:
            if column not in ("start", "end", "ignore") and re.match(
                "start|end|ignor|region", column
            ):
                raise InputError(f"{path}: call the column {column!r} just start, end or ignore.")
        stated = (
            [row.text("files")]
            if row.text("files") in names
            else re.split("[;|]", row.text("files"))
        )
        files = tuple(
            name for part in stated if part.strip() for name in matching(part, names, row.where)
        )
        if not files:
            raise InputError(f"{row.where}: no file is named.")
        for name in files:
            if name in owners:
                raise InputError(f"{row.where}: {name} is already in {owners[name]}.")
            owners[name] = row.where
        start, end = row.seconds("start", 0), row.seconds("end", math.inf)
        if end <= start:
            raise InputError(f"{row.where}: end must come after start.")
        if (name := row.text("deployment") or files[0]) in found:
            raise InputError(f"{row.where}: there are two deployments called {name!r}.")
        found[name] = Deployment(name, files, row.text("site"), start, end, _regions(row))
    return list(found.values())
