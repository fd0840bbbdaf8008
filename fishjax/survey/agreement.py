"""How well a survey's counts agree with manual ones, by abundance and at other thresholds."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fishjax.survey.counting import Survey
from fishjax.survey.manual import Compared, FileCounts, ManualCount, compare
from fishjax.survey.recordings import Recording

_ABUNDANCE_EDGES = 0, 1, 2, 5, 10, 20, math.inf
_THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9


class Errors(NamedTuple):
    """Of some compared counts, in fish. A negative `bias` means that fishjax counts too few."""

    counts: int
    mean_error: float
    bias: float
    exact: float  # The share of counts that are equal.


class Agreement(NamedTuple):
    compared: list[Compared]
    by_abundance: dict[str, Errors]  # By a range of the manual count, and last for all counts.
    by_threshold: dict[float, Errors]


def _errors(differences: Sequence[int]) -> Errors:
    values = np.array(differences)
    return Errors(len(values), np.abs(values).mean(), values.mean(), np.mean(values == 0))


def _by_abundance(compared: Sequence[Compared]) -> dict[str, Errors]:
    groups = {}
    for low, high in itertools.pairwise(_ABUNDANCE_EDGES):
        name = f"{low} or more" if high == math.inf else f"{low} to {high - 1}"
        if differences := [row.difference for row in compared if low <= row.manual < high]:
            groups[str(low) if high == low + 1 else name] = _errors(differences)
    return groups | {"all": _errors([row.difference for row in compared])}


def _file_counts(recordings: Sequence[Recording]) -> dict[str, FileCounts]:
    return {
        counted.file.name: FileCounts(
            *(counted.frames, counted.times, counted.counts, counted.offset),
            {label: verified.peak.maxn for label, verified in recording.verified.items()},
        )
        for recording in recordings
        for counted in recording.files
    }


def _by_threshold(
    survey: Survey, recordings: Sequence[Recording], manual: Sequence[ManualCount]
) -> dict[float, Errors]:
    """The errors over the same counts at each threshold. People's corrections stay as they are."""
    named = {file for count in manual for file in count.sample.files}
    needed = [one for one in recordings if not named.isdisjoint(one.deployment.files)]
    files = {counted.file.name: counted.file for one in needed for counted in one.files}
    differences = {}
    for threshold in sorted({*_THRESHOLDS, survey.threshold}):
        other = dataclasses.replace(survey, threshold=threshold)
        counts = _file_counts([other.count(one.deployment, files) for one in needed])
        rows = compare(manual, counts, survey.tracks.classes, warn=False)
        differences[threshold] = _numbered(rows)
    # A species that only fishjax finds has no row at the thresholds where it is right.
    keys = {key for own in differences.values() for key in own}
    return {t: _errors([own.get(key, 0) for key in keys]) for t, own in differences.items()}


def _numbered(rows: Sequence[Compared]) -> dict[tuple[object, ...], int]:
    """The differences by what is compared. Two manual frames may share a nearest sampled one."""
    differences: dict[tuple[object, ...], int] = {}
    for row in rows:
        keys = ((row.file, row.label, row.frame, number) for number in itertools.count())
        differences[next(key for key in keys if key not in differences)] = row.difference
    return differences


def measure_agreement(
    survey: Survey, recordings: Sequence[Recording], manual: Sequence[ManualCount]
) -> Agreement:
    """The comparison and its errors. All three are empty if there is nothing to compare."""
    compared = compare(manual, _file_counts(recordings), survey.tracks.classes)
    if not compared:
        return Agreement([], {}, {})
    return Agreement(compared, _by_abundance(compared), _by_threshold(survey, recordings, manual))
