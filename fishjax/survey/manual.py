"""A survey's counts beside those that a person made."""

import collections
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.errors import InputError
from fishjax.media.discovery import is_video
from fishjax.media.user_tables import read_table
from fishjax.survey.counting import Summary, count
from fishjax.survey.deployments import Deployment, matching


class Manual(NamedTuple):
    """A count of one frame, by its number or time, or else a MaxN. No label means all fish."""

    where: str
    file: str
    label: str
    frame: int | None
    time: float | None
    manual: int


class Compared(NamedTuple):
    file: str
    label: str
    frame: int | None  # The nearest that was looked at; None for a MaxN.
    manual: int
    fishjax: int
    difference: int


class _Count(NamedTuple):
    frame: int
    time: float
    fish: collections.Counter[str]


def read_manual(path: Path, names: Collection[str], plans: Sequence[Deployment]) -> list[Manual]:
    found, deployed = [], {plan.name: plan.files[0] for plan in plans}
    for row in read_table(path, "file"):
        stated = row.text("file")
        file, *others = (
            [deployed[stated]] if stated in deployed else matching(stated, names, row.where)
        )
        if others:
            raise InputError(f"{row.where}: {stated!r} is more than one file.")
        label = row.text("label") or row.text("species")
        if "maxn" in row.cells:
            found.append(Manual(row.where, file, label, None, None, row.whole("maxn")))
        else:
            frame = row.whole("frame") if row.text("frame") else None
            time = row.seconds("time_s") if row.text("time_s") else None
            timed = [name for name in row.cells if re.match("time|frame|sec", name)]
            if frame is None and time is None and timed and is_video(Path(file)):
                raise InputError(
                    f"{row.where}: give its moment in a column called frame or time_s."
                )
            found.append(Manual(row.where, file, label, frame, time, row.whole("count")))
    return found


def _beside(row: Manual, summary: Summary, counts: list[_Count]) -> Compared:
    frame, ours = None, summary.maxn(row.label) if row.label else max(summary.curve.values())
    if (wanted := row.time if row.frame is None else row.frame) is not None:
        places = np.array([c.time if row.frame is None else c.frame for c in counts])
        if not counts or np.abs(places - wanted).min() > np.diff(places).max(initial=0):
            raise InputError(f"{row.where}: that moment of {row.file} was not counted.")
        frame, _, fish = counts[np.abs(places - wanted).argmin()]
        ours = fish[row.label] if row.label else fish.total()
    return Compared(row.file, row.label, frame, row.manual, ours, ours - row.manual)


def compare(
    manual: Sequence[Manual], summaries: Sequence[Summary], labels: Collection[str]
) -> list[Compared]:
    """Rows for a file that failed are left out."""
    known, by_file = {label.casefold(): label for label in labels}, collections.defaultdict(list)
    for row in manual:
        if row.label and row.label.casefold() not in known:
            raise InputError(
                f"{row.where}: the survey has no label {row.label!r}. Leave it blank to compare "
                f"all fish, or choose from: {', '.join(labels)}."
            )
        by_file[row.file].append(row._replace(label=known.get(row.label.casefold(), "")))
    compared = []
    for summary in summaries:
        for file in (file for file in summary.recording.files if file.name in by_file):
            counts = [_Count(m.frame, m.time, count(m)) for _, m in summary.recording.counted(file)]
            compared += [_beside(row, summary, counts) for row in by_file[file.name]]
    return compared
