"""What a whole track says about each of its sightings: one label, and a steadier score."""

import base64
import collections
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fishjax.survey import sightings
from fishjax.survey.naming import NOT_A_FISH

_PORTRAITS = 3
_BRIEF = 0.25  # Seconds. A fish that is seen for less loses some of its score.


@dataclasses.dataclass(slots=True)
class Track:
    number: int  # Over the whole survey.
    start: float
    end: float = 0
    frames: int = 0
    total: float = 0  # Of its scores.
    votes: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    portraits: list[tuple[int, int]] = dataclasses.field(default_factory=list)  # Line start, fish.
    label: str = ""
    named_by: str = "model"


class Fish(NamedTuple):
    """One fish in one frame, in source pixels. A detector's has no outline, area or length."""

    track: int
    label: str
    score: float
    box: list[float]
    outline: list[list[float]] | None
    area: float | None
    length: float | None


class Moment(NamedTuple):
    frame: int
    time: float
    size: tuple[int, int]
    fish: list[Fish]


@dataclasses.dataclass
class Watched:
    """A file that the model has seen. Its sightings stay on disk.

    Attributes:
        content: the digest of the source.
        step: the seconds between the frames that were looked at; 0 for a still.
    """

    name: str
    source: Path
    content: str
    lines: Path
    tracks: dict[int, Track]
    frames: int
    seconds: float
    step: float

    def score(self, track: Track, own: float) -> float:
        seen = min(track.frames * self.step / min(_BRIEF, self.seconds), 1) if self.step else 1
        return round((0.6 * own + 0.4 * track.total / track.frames) * (0.6 + 0.4 * seen), 4)

    def moments(self) -> Iterator[Moment]:
        for record in sightings.read(self.lines):
            fish = []
            for one in record["fish"]:
                track = self.tracks[one["track"]]
                if track.label == NOT_A_FISH:
                    continue
                shape = (one.get(key) for key in ("outline", "area", "length"))
                score = self.score(track, one["votes"][0][1])
                fish.append(Fish(track.number, track.label, score, one["box"], *shape))
            fish.sort(key=lambda one: -one.score)
            yield Moment(record["frame"], record["time"], tuple(record["size"]), fish)

    def portraits(self, track: Track) -> list[bytes]:
        """As JPEG, the best first."""
        found = []
        with self.lines.open("rb") as lines:
            for start, index in reversed(track.portraits):
                lines.seek(start)
                found.append(
                    base64.b64decode(json.loads(lines.readline())["fish"][index]["portrait"])
                )
        return found


def watched(
    name: str, source: Path, content: str, lines: Path, first: int, classes: Sequence[str]
) -> Watched:
    """Sums up the tracks of a file, and numbers them from `first`."""
    tracks: dict[int, Track] = {}
    start, frames, time = 0, 0, 0.0
    with lines.open("rb") as file:
        for line in file:
            record = json.loads(line)
            time = record["time"]
            for index, one in enumerate(record["fish"]):
                track = tracks.get(one["track"]) or Track(first + one["track"], time)
                track.end, track.frames = time, track.frames + 1
                track.total += one["votes"][0][1]
                track.votes.update(dict(one["votes"]))
                if "portrait" in one:
                    track.portraits = [*track.portraits, (start, index)][-_PORTRAITS:]
                tracks[one["track"]] = track
            start, frames = start + len(line), frames + 1
    for track in tracks.values():
        track.label = classes[track.votes.most_common(1)[0][0]]
    step = time / max(frames - 1, 1)
    return Watched(name, source, content, lines, tracks, frames, time + step, step)
