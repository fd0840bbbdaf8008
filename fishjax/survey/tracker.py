"""Tracking fish from frame to frame. The rest of fishjax uses `Tracker.update` and `final_score`.

At 5 frames a second a small fish's boxes do not overlap, so the cost of a match is the distance, in
body lengths, from where the fish was heading. High scores are matched first, as in ByteTrack.
"""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

_HIGH_SCORE = 0.5  # A detection with a lower score continues a track only if it is close to it.
_MAX_GAP = 1.0  # Seconds without a detection after which a track ends.
_MAX_DISTANCE = 0.7, 2.5  # From the expected place, in body lengths: at once, and for each second.
_SHORT_TRACK = 0.25  # Seconds. A shorter track loses some of its score.


@dataclasses.dataclass
class _Track:
    number: int
    time: float
    centre: np.ndarray
    size: np.ndarray
    high: bool  # Whether it has had a detection with a high score.
    velocity: np.ndarray | None = None

    def move(self, time: float, centre: np.ndarray, size: np.ndarray, high: bool) -> None:
        gap = max(time - self.time, 1e-3)
        measured, gain = (centre - self.centre) / gap, min(0.25 + 2 * gap, 0.7)
        self.velocity = gain * measured + (
            0 if self.velocity is None else (1 - gain) * self.velocity
        )
        self.time, self.centre, self.size = time, centre, (self.size + size) / 2
        self.high |= high


def _costs(tracks: list[_Track], time: float, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The cost of each track (row) and box (column). It is under 1 where they could match."""
    gap = np.array([time - track.time for track in tracks])[:, None]
    heading = np.array([np.zeros(2) if t.velocity is None else t.velocity for t in tracks])
    expected = np.array([track.centre for track in tracks]) + heading * np.minimum(gap, 0.4)
    own = np.array([track.size for track in tracks])[:, None]
    length = (own.max(-1) + sizes.max(-1)) / 2
    reach = length * (_MAX_DISTANCE[0] + _MAX_DISTANCE[1] * np.minimum(gap, 0.5))
    away = np.linalg.norm(expected[:, None] - centres, axis=-1) / reach
    return away + 0.2 * np.abs(np.log(own / sizes)).sum(-1) + 0.3 * (gap - gap.min())


class Tracker:
    """Numbers tracks from 0, in the order that they start."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._started, self._time = 0, 0.0

    def update(
        self, time: float, boxes: Float[np.ndarray, "n 4"], scores: Float[np.ndarray, " n"]
    ) -> list[int]:
        """The track of each box of the next frame. The same frames always give the same tracks."""
        self._tracks = [
            t for t in self._tracks if t.time == self._time or time - t.time <= _MAX_GAP
        ]
        self._time, high = time, scores > _HIGH_SCORE
        centres, sizes = boxes[:, :2] + boxes[:, 2:] / 2, np.maximum(boxes[:, 2:], 1)
        numbers, free = np.full(len(boxes), -1), list(self._tracks)
        for high_tracks, high_boxes in ((True, True), (True, False), (False, True), (False, False)):
            tracks = [track for track in free if track.high == high_tracks]
            candidates = np.flatnonzero((high == high_boxes) & (numbers < 0))
            if not tracks or not len(candidates):
                continue
            limit = 1 if high_boxes else 0.7
            costs = np.minimum(_costs(tracks, time, centres[candidates], sizes[candidates]), limit)
            for row, column in zip(*linear_sum_assignment(costs), strict=True):
                if costs[row, column] < limit:
                    index, track = candidates[column], tracks[row]
                    track.move(time, centres[index], sizes[index], high[index])
                    numbers[index] = track.number
            free = [track for track in free if track.number not in numbers]
        for index in np.flatnonzero(numbers < 0):
            self._tracks.append(
                _Track(self._started, time, centres[index], sizes[index], high[index])
            )
            numbers[index], self._started = self._started, self._started + 1
        return numbers.tolist()


def final_score(score: float, total: float, frames: int, interval: float, seconds: float) -> float:
    """A detection's score, blended with its track's mean, and lowered if the track is short.

    `total` is the sum of the track's scores over its `frames`. `interval` is the time between
    sampled frames, which is 0 for a still, and `seconds` is the length of the file.
    """
    length = min(frames * interval / min(_SHORT_TRACK, seconds), 1) if interval else 1
    return round((0.6 * score + 0.4 * total / frames) * (0.6 + 0.4 * length), 4)
