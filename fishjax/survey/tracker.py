"""Tracking fish from frame to frame, by their motion and their appearance.

At 5 frames a second a small fish's boxes do not overlap, so the cost of a match is the distance, in
body lengths, from where the fish was heading. A change of size or of colour adds to it. High scores
are matched first, as in ByteTrack.
"""

import dataclasses

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.optimize import linear_sum_assignment

from fishjax.media.images import Rgb

_HIGH_SCORE = 0.5  # A detection with a lower score continues a track only if it is close to it.
_MAX_GAP = 1.0  # Seconds without a detection after which a track ends.
_MAX_DISTANCE = 0.7, 2.5  # From the expected place, in body lengths: at once, and for each second.
_USUAL_CHANGE = 12  # Of a fish's appearance. A smaller change lowers the cost of a match.
_APPEARANCE_WEIGHT = 0.3
_LAB_WEIGHTS = np.tile([1, 3, 3], 3)  # Hue says more than brightness, which changes in a turn.
_SAMPLES = np.linspace(0.2, 0.8, 5)  # Across a box, and down it.

type Appearances = UInt8[np.ndarray, "n 9"]


def appearances(image: Rgb, boxes: Float[np.ndarray, "n 4"]) -> Appearances:
    """The low, median and high L, a and b in the middle of each box. A fish may face either way."""
    if not len(boxes):
        return np.zeros((0, 9), np.uint8)
    points = (boxes[:, :2, None] + boxes[:, 2:, None] * _SAMPLES).astype(int)
    x, y = points.clip(0, np.subtract(image.shape[1::-1], 1)[:, None]).swapaxes(0, 1)
    colours = cv2.cvtColor(
        image[y[:, :, None], x[:, None]].reshape(len(x), -1, 3), cv2.COLOR_RGB2Lab
    )
    return np.sort(colours, 1)[:, [2, 12, 22]].reshape(-1, 9)


@dataclasses.dataclass
class _Track:
    number: int
    time: float
    centre: np.ndarray
    size: np.ndarray
    high: bool  # Whether it has had a detection with a high score.
    appearance: np.ndarray
    velocity: np.ndarray | None = None

    def move(
        self, time: float, centre: np.ndarray, size: np.ndarray, high: bool, appearance: np.ndarray
    ) -> None:
        gap = max(time - self.time, 1e-3)
        measured, gain = (centre - self.centre) / gap, min(0.25 + 2 * gap, 0.7)
        self.velocity = gain * measured + (
            0 if self.velocity is None else (1 - gain) * self.velocity
        )
        self.time, self.centre, self.size = time, centre, (self.size + size) / 2
        self.high |= high
        is_known = not np.isnan(self.appearance).any()
        self.appearance = (self.appearance + appearance) / 2 if is_known else appearance


def _costs(
    tracks: list[_Track], time: float, centres: np.ndarray, sizes: np.ndarray, looks: np.ndarray
) -> np.ndarray:
    """The cost of each track (row) and box (column). It is under 1 where they could match."""
    gap = np.array([time - track.time for track in tracks])[:, None]
    heading = np.array([np.zeros(2) if t.velocity is None else t.velocity for t in tracks])
    expected = np.array([track.centre for track in tracks]) + heading * np.minimum(gap, 0.4)
    own = np.array([track.size for track in tracks])[:, None]
    length = (own.max(-1) + sizes.max(-1)) / 2
    reach = length * (_MAX_DISTANCE[0] + _MAX_DISTANCE[1] * np.minimum(gap, 0.5))
    away = np.linalg.norm(expected[:, None] - centres, axis=-1) / reach
    change = np.abs(np.array([track.appearance for track in tracks])[:, None] - looks).mean(-1)
    unlike = np.nan_to_num(np.log((change + 2) / (_USUAL_CHANGE + 2)))
    resized = np.abs(np.log(own / sizes)).sum(-1)
    return away + 0.2 * resized + 0.3 * (gap - gap.min()) + _APPEARANCE_WEIGHT * unlike


class Tracker:
    """Numbers tracks from 0, in the order that they start."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._started, self._time = 0, 0.0

    def update(
        self,
        time: float,
        boxes: Float[np.ndarray, "n 4"],
        scores: Float[np.ndarray, " n"],
        appearances: Appearances | None = None,
    ) -> list[int]:
        """The track of each box of the next frame. The same frames always give the same tracks."""
        looks = (
            np.full((len(boxes), 9), np.nan) if appearances is None else appearances * _LAB_WEIGHTS
        )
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
            costs = _costs(tracks, time, centres[candidates], sizes[candidates], looks[candidates])
            costs = np.minimum(costs, limit)
            for row, column in zip(*linear_sum_assignment(costs), strict=True):
                if costs[row, column] < limit:
                    index, track = candidates[column], tracks[row]
                    track.move(time, centres[index], sizes[index], high[index], looks[index])
                    numbers[index] = track.number
            free = [track for track in free if track.number not in numbers]
        for index in np.flatnonzero(numbers < 0):
            self._tracks.append(
                _Track(self._started, time, centres[index], sizes[index], high[index], looks[index])
            )
            numbers[index], self._started = self._started, self._started + 1
        return numbers.tolist()
