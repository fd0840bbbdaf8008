"""A survey's counts beside those that a person made."""

import collections
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from fishjax.errors import InputError
from fishjax.formats import eventmeasure
from fishjax.media.discovery import is_video
from fishjax.media.user_tables import Row, parse_table
from fishjax.progress import log
from fishjax.survey.deployments import Deployment
from fishjax.survey.file_matching import base_name, match_cell
from fishjax.survey.naming import UNNAMED, clean_name, nearly_same


class Sample(NamedTuple):
    """What a person counted: one frame, by its number or its time, or else the MaxN of `files`."""

    name: str  # Of a file or a deployment.
    files: tuple[str, ...]
    frame: int | None
    time: float | None


class ManualCount(NamedTuple):
    where: str
    sample: Sample
    label: str  # Empty for all fish.
    manual: int
    from_points: bool  # EventMeasure's names come from a list, and its points may lie in no period.


class FileCounts(NamedTuple):
    """What fishjax counted in one file: only the frames that its deployment includes."""

    frames: Int[np.ndarray, " n"]
    times: Float[np.ndarray, " n"]  # Seconds since the start of this file.
    counts: Mapping[str, Int[np.ndarray, " n"]]  # By label. One that was not seen may be absent.
    offset: float = 0  # The seconds of its deployment's earlier chapters.
    verified: Mapping[str, int] = {}  # By label, its deployment's MaxN as a person verified it.


class Compared(NamedTuple):
    """A row of `comparison.csv`."""

    file: str  # Or the name of a deployment.
    label: str
    frame: int | None  # The nearest that was sampled; None for a MaxN.
    manual: int
    fishjax: int
    difference: int


def _sample(row: Row, names: Collection[str], deployments: Mapping[str, Deployment]) -> Sample:
    """A file's name means that chapter alone, even if it also names an unnamed deployment."""
    stated, code = row.text("file"), row.text("deployment") or row.text("opcode")
    if "mean_count" in row.cells and code in deployments:  # An edited copy of our own maxn.csv.
        stated = ""
    frame = row.whole("frame") if row.text("frame") and "maxn" not in row.cells else None
    time = row.seconds("time_s") if row.text("time_s") and "maxn" not in row.cells else None
    is_maxn = frame is None and time is None
    if is_maxn and stated and code in deployments and len(deployments[code].files) > 1:
        raise InputError(f"{row.where}: is this the MaxN of {stated} or of {code}? Give only one.")
    name = stated or code
    if name in deployments and stated not in names:
        files = deployments[name].files
    elif name and not stated and name not in names:
        raise InputError(f"{row.where}: --deployments has no deployment called {code!r}.")
    else:
        files = tuple(match_cell(name, names, row.where, code))
        joined = [one.name for one in deployments.values() if one.files == files]
        if len(files) > 1 and not joined:
            raise InputError(f"{row.where}: {stated!r} is more than one file, but no deployment.")
        name = joined[0] if len(files) > 1 else files[0]
    if frame is not None and len(files) > 1:
        raise InputError(f"{row.where}: {name} has several files. Name the one with that frame.")
    timed = any(re.match("time|frame|sec|min", column) for column in row.cells)
    if is_maxn and timed and "maxn" not in row.cells and is_video(Path(files[0])):
        raise InputError(f"{row.where}: give its moment in a column called frame or time_s.")
    return Sample(name, files, frame, time if frame is None else None)


def _file_of(row: Row) -> str:
    return row.text("filename") or row.text("filenameleft") or row.text("file")


def _of_this_footage(rows: list[Row], source: str, names: Collection[str]) -> list[Row]:
    """The rows of an EventMeasure table whose OpCodes have footage. It may cover a campaign."""
    base_names = set(map(base_name, names))
    present = {row.text("opcode") for row in rows if base_name(_file_of(row)) in base_names}
    if absent := sorted({row.text("opcode") for row in rows} - present):
        if not present:
            raise InputError(
                f"{rows[0].where}: there is no file {_file_of(rows[0])!r} under --data."
            )
        log.warning("%s: no footage is under --data for %s.", source, ", ".join(absent))
    return [row for row in rows if row.text("opcode") in present]


def _measured(rows: list[Row], deployments: Collection[str]) -> list[Row]:
    """A Lengths table as MaxN. An OpCode that is no deployment stands for its files."""
    log.warning(
        "The fish in a Lengths table are compared with MaxN. Those that could not be measured are "
        "not in it, so the Points table is the better one to give."
    )
    files: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for row in rows:
        files[row.text("opcode")][_file_of(row)] = None
    totals = eventmeasure.read_measured(rows)
    for row in (row for row in totals if row.text("opcode") not in deployments):
        row.cells["file"] = "|".join(files[row.text("opcode")])
    return totals


def parse_manual(
    content: bytes, source: str, names: Collection[str], deployments: Sequence[Deployment]
) -> list[ManualCount]:
    """The counts of a user's table, or of EventMeasure's Points or Lengths table.

    The arguments are those of `parse_deployments`, and what it returned.
    """
    headers = itertools.product(("file", "deployment", "opcode"), ("maxn", "count"))
    exports = eventmeasure.POINTS_HEADER, eventmeasure.LENGTHS_HEADER
    rows = parse_table(content, source, *headers, *exports)
    lengths = any("filenameleft" in row.cells for row in rows)
    points = any({"pointindex", "imagecol"} & row.cells.keys() for row in rows)
    has_species = any(map(eventmeasure.species_name, rows))
    by_name = {deployment.name: deployment for deployment in deployments}
    found: dict[tuple[Sample, str], ManualCount] = {}
    if points or lengths:
        rows = _of_this_footage(rows, source, names)
        rows = eventmeasure.read_points(rows) if points else _measured(rows, by_name)
    for row in rows:
        sample = _sample(row, names, by_name)
        label = clean_name(row.text("label") or eventmeasure.species_name(row))
        if (points or lengths) and has_species and not label:
            label = UNNAMED  # One fish of no species, where a blank label would mean all fish.
        number = row.whole("maxn" if "maxn" in row.cells else "count")
        count = ManualCount(row.where, sample, label, number, points or lengths)
        if (first := found.setdefault((sample, label.casefold()), count)) is not count:
            raise InputError(f"{row.where} counts the same fish as {first.where}. Keep one total.")
    return list(found.values())


def _counted(sample: Sample, files: list[FileCounts]) -> tuple[int | None, dict[str, int]] | None:
    """The frame to compare, and its count by label, with all fish under "". None if not counted."""
    frames = np.concatenate([file.frames for file in files])
    if not len(frames):
        return None
    counts = {
        label: np.concatenate([f.counts.get(label, np.zeros_like(f.frames)) for f in files])
        for label in {label for file in files for label in file.counts}
    }
    counts[""] = sum(counts.values(), np.zeros_like(frames))
    wanted = sample.time if sample.frame is None else sample.frame
    if wanted is None:
        peaks = {label: int(column.max()) for label, column in counts.items()}
        verified = files[0].verified
        if list(counts) == [UNNAMED, ""] and UNNAMED in verified:
            verified = {**verified, "": verified[UNNAMED]}
        return None, {label: min(peak, verified.get(label, peak)) for label, peak in peaks.items()}
    times = np.concatenate([file.times + file.offset - files[0].offset for file in files])
    places = times if sample.frame is None else frames
    nearest = np.abs(places - wanted).argmin()
    step = np.median(np.diff(places)) if len(places) > 1 else 0
    if abs(places[nearest] - wanted) > step:
        return None
    return int(frames[nearest]), {label: int(column[nearest]) for label, column in counts.items()}


def _by_label(rows: list[ManualCount], labels: Collection[str]) -> dict[str, int]:
    """One sample's manual counts by the survey's labels, or their sum if it has no species."""
    known = {label.casefold(): label for label in ("", *labels)}
    unknown = [row for row in rows if row.label.casefold() not in known]
    pooled = bool(unknown) and known.keys() == {"", UNNAMED}
    sample = rows[0].sample
    has_moment = sample.frame is not None or sample.time is not None
    if pooled and (has_moment or not is_video(Path(sample.files[0]))):
        totals = [row for row in rows if not row.label]
        return {"": sum(row.manual for row in totals or rows)}
    for row in unknown:
        # The MaxNs of several species do not add up to that of all fish.
        if pooled or (not row.from_points and any(nearly_same(row.label, x) for x in labels)):
            raise InputError(
                f"{row.where}: the survey has no label {row.label!r}. Leave it blank to compare "
                f"all fish, or choose from: {', '.join(labels)}."
            )
    return {known.get(row.label.casefold(), row.label): row.manual for row in rows}


def compare(
    manual: Sequence[ManualCount],
    counts: Mapping[str, FileCounts],
    labels: Collection[str],
    warn: bool = True,
) -> list[Compared]:
    """Both counts of each sample. A species that only one side found is compared with 0.

    Args:
        manual: what `parse_manual` returned.
        counts: by file; only those of the samples are read. A file that failed is absent, and
            its samples are left out.
        labels: all the survey's labels: the model's classes, and the names that were given.
        warn: whether to log the samples that are left out, and the labels that are unknown.
    """
    samples = collections.defaultdict(list)
    for row in manual:
        if all(file in counts for file in row.sample.files):
            samples[row.sample].append(row)
    # In EventMeasure people mark a species only where it reaches a new MaxN. So a frame with no
    # points for it says nothing of it, unless it is marked nowhere.
    marked = {x.label.casefold() for x in manual if x.from_points and x.sample.frame is not None}
    compared = []
    for sample, rows in samples.items():
        theirs = _by_label(rows, labels)
        counted = _counted(sample, [counts[file] for file in sample.files])
        if counted is None:
            message = f"{rows[0].where}: that moment of {sample.name} was not counted."
            if not rows[0].from_points:
                raise InputError(message)
            if warn:
                log.warning("%s It is left out of the comparison.", message)
            continue
        frame, ours = counted
        if theirs.keys() - {"", UNNAMED}:
            found = sorted(label for label in ours.keys() - {"", UNNAMED} if ours[label])
            theirs |= {
                label: 0
                for label in found
                if label not in theirs and label.casefold() not in marked
            }
        for label, number in theirs.items():
            own = ours.get(label, 0)
            compared.append(Compared(sample.name, label, frame, number, own, own - number))
    unknown = sorted({row.label for row in compared} - {"", *labels})
    if unknown and warn:
        log.warning("The survey has no such label, so it counts 0 of: %s.", ", ".join(unknown))
    return compared
