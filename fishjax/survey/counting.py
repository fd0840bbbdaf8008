"""Counts for each frame, and MaxN for each recording."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from fishjax.survey.deployments import Deployment
from fishjax.survey.tracks import Moment, Watched

BINS = 240  # Points of a recording's curve of counts.


class Seen(NamedTuple):
    """A frame, with the fish that count."""

    file: Watched
    moment: Moment


@dataclasses.dataclass(frozen=True)
class Recording:
    """A deployment, or a file that is in none."""

    plan: Deployment
    files: list[Watched]
    threshold: float

    @property
    def span(self) -> tuple[float, float]:
        return self.plan.start, min(self.plan.end, sum(file.seconds for file in self.files))

    def counted(self, file: Watched, least: float | None = None) -> Iterator[tuple[float, Moment]]:
        """The frames of one file that count, by their time in the recording, with their fish.

        `least` stands in for the threshold.
        """
        least = self.threshold if least is None else least
        offset = sum(before.seconds for before in self.files[: self.files.index(file)])
        for moment in file.moments():
            time = round(offset + moment.time, 6)
            if self.plan.includes(file.name, moment.frame, time):
                fish = [f for f in moment.fish if f.score > least and not self.plan.hides(f.box)]
                yield time, moment._replace(fish=fish)


@dataclasses.dataclass
class Summary:
    """Of one recording.

    Attributes:
        peaks: for each label that was seen, MaxN and its first frame.
        totals: for each label, the sum of its counts.
        curve: the highest count of all fish in each of up to `BINS` spans of time.
        tracks: the frames in which each track counted.
    """

    recording: Recording
    frames: int = 0
    peaks: dict[str, tuple[int, Seen]] = dataclasses.field(default_factory=dict)
    totals: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    curve: dict[int, int] = dataclasses.field(default_factory=dict)
    tracks: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)

    def maxn(self, label: str) -> int:
        return self.peaks[label][0] if label in self.peaks else 0


def count(moment: Moment) -> collections.Counter[str]:
    return collections.Counter(fish.label for fish in moment.fish)


def summarise(recording: Recording) -> Summary:
    summary, (start, end) = Summary(recording), recording.span
    for file in recording.files:
        for time, moment in recording.counted(file):
            summary.frames += 1
            summary.totals += (counts := count(moment))
            summary.tracks.update(fish.track for fish in moment.fish)
            place = min(int(BINS * (time - start) / max(end - start, 1e-9)), BINS - 1)
            summary.curve[place] = max(summary.curve.get(place, 0), len(moment.fish))
            for label, number in counts.items():
                if number > summary.maxn(label):
                    summary.peaks[label] = number, Seen(file, moment)
    return summary


def recordings(
    files: dict[str, Watched], plans: list[Deployment], threshold: float
) -> list[Recording]:
    """A deployment with a file that failed is left out whole: its MaxN would be too low."""
    planned = {name for plan in plans for name in plan.files}
    plans = plans + [Deployment(name, (name,)) for name in files if name not in planned]
    return [
        Recording(plan, [files[name] for name in plan.files], threshold)
        for plan in sorted(plans, key=lambda plan: plan.files)
        if set(plan.files) <= files.keys()
    ]
