"""Following fish from frame to frame.

At 5 frames a second a small fish's boxes do not overlap, so the cost is a distance in body lengths
from where the fish was heading. Sure fish are matched before faint ones, as in ByteTrack.
"""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

SURE = 0.5  # A fainter fish carries a track on only if it is close, and after the sure ones.
_LOST = 1.0  # Seconds unseen after which a track ends.
_REACH = 0.7, 2.5  # How far a fish may stray, in body lengths: at once, and in each second.


@dataclasses.dataclass
class _Track:
    number: int
    time: float
    centre: np.ndarray
    size: np.ndarray
    sure: bool
    velocity: np.ndarray | None = None

    def move(self, time: float, centre: np.ndarray, size: np.ndarray, sure: bool) -> None:
        gap = max(time - self.time, 1e-3)
        seen, trust = (centre - self.centre) / gap, min(0.25 + 2 * gap, 0.7)
        self.velocity = trust * seen + (0 if self.velocity is None else (1 - trust) * self.velocity)
        self.time, self.centre, self.size = time, centre, (self.size + size) / 2
        self.sure |= sure


def _costs(tracks: list[_Track], time: float, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Under 1 where a track could have come to a box."""
    gap = np.array([time - track.time for track in tracks])[:, None]
    heading = np.array([np.zeros(2) if t.velocity is None else t.velocity for t in tracks])
    expected = np.array([track.centre for track in tracks]) + heading * np.minimum(gap, 0.4)
    own = np.array([track.size for track in tracks])[:, None]
    length = (own.max(-1) + sizes.max(-1)) / 2
    reach = length * (_REACH[0] + _REACH[1] * np.minimum(gap, 0.5))
    away = np.linalg.norm(expected[:, None] - centres, axis=-1) / reach
    return away + 0.2 * np.abs(np.log(own / sizes)).sum(-1) + 0.3 * (gap - gap.min())


class Tracker:
    """Numbers tracks from 0, in the order that they start."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._started, self._time = 0, 0.0

    def follow(
        self, time: float, boxes: Float[np.ndarray, "n 4"], scores: Float[np.ndarray, " n"]
    ) -> list[int]:
        """The track of each box of the next frame."""
        self._tracks = [t for t in self._tracks if t.time == self._time or time - t.time <= _LOST]
        self._time, sure = time, scores > SURE
        centres, sizes = boxes[:, :2] + boxes[:, 2:] / 2, np.maximum(boxes[:, 2:], 1)
        numbers, free = np.full(len(boxes), -1), list(self._tracks)
        for sure_tracks, sure_boxes in ((True, True), (True, False), (False, True), (False, False)):
            tracks = [track for track in free if track.sure == sure_tracks]
            offered = np.flatnonzero((sure == sure_boxes) & (numbers < 0))
            if not tracks or not len(offered):
                continue
            limit = 1 if sure_boxes else 0.7
            costs = np.minimum(_costs(tracks, time, centres[offered], sizes[offered]), limit)
            for row, column in zip(*linear_sum_assignment(costs), strict=True):
                if costs[row, column] < limit:
                    index, track = offered[column], tracks[row]
                    track.move(time, centres[index], sizes[index], sure[index])
                    numbers[index] = track.number
            free = [track for track in free if track.number not in numbers]
        for index in np.flatnonzero(numbers < 0):
            self._tracks.append(
                _Track(self._started, time, centres[index], sizes[index], sure[index])
            )
            numbers[index], self._started = self._started, self._started + 1
        return numbers.tolist()
