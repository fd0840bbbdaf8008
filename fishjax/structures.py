"""The types that cross layers. Boxes are x, y, width and height, in pixels of their picture."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

type Polygon = Float[np.ndarray, "points 2"]  # x, y from the picture's top-left corner.

UNKNOWN = -1  # The label of a fish whose species is not one of the classes.
MIN_SCORE = 0.05  # Weaker detections are neither kept nor scored.


@dataclasses.dataclass(frozen=True, eq=False)
class Instances:
    """The fish of one picture, best first. It unpacks as `boxes, scores, labels`.

    Attributes:
        boxes: x, y, width and height.
        scores: from 0 to 1.
        labels: indices into a list of class names.
        outlines: a polygon for each fish. A detector gives none.
        areas: the pixels inside each outline.
        lengths: the greatest distance between two points of each outline.
        track_ids: the same number for the same fish in every frame. Only a survey gives them.
    """

    boxes: Float[np.ndarray, "n 4"]
    scores: Float[np.ndarray, " n"]
    labels: Int[np.ndarray, " n"]
    outlines: list[Polygon] | None = None
    areas: Float[np.ndarray, " n"] | None = None
    lengths: Float[np.ndarray, " n"] | None = None
    track_ids: Int[np.ndarray, " n"] | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.boxes, self.scores, self.labels))

    def select(self, which: Bool[np.ndarray, " n"] | Int[np.ndarray, " k"]) -> Self:
        """The fish at a boolean mask or at some indices."""
        indices = np.arange(len(self))[which]
        columns = {
            name: [column[i] for i in indices] if isinstance(column, list) else column[indices]
            for name, column in vars(self).items()
            if column is not None
        }
        return dataclasses.replace(self, **columns)  # type: ignore[arg-type]

    def over(self, threshold: float) -> Self:
        """The fish that score over `threshold`, each under its likeliest label alone."""
        kept = self.select(self.scores > threshold)
        return kept.select(np.sort(np.unique(kept.boxes, axis=0, return_index=True)[1]))

    def resized(self, old: tuple[int, ...], new: tuple[int, ...]) -> "Instances":
        """The boxes, scores and labels for the same picture at a `new` (height, width)."""
        scale = np.tile(np.divide(new, old)[::-1], 2)
        return Instances(self.boxes * scale, self.scores, self.labels)


class FrameInstances(NamedTuple):
    """The fish of one frame of a file. A still is frame 0, at time 0."""

    number: int  # The source's own, from 0.
    time: float  # Seconds since the first frame.
    size: tuple[int, int]  # The upright (height, width).
    instances: Instances


class Annotations(NamedTuple):
    """The true boxes of one picture."""

    boxes: Float[np.ndarray, "n 4"]
    labels: Int[np.ndarray, " n"]
    crowd: Bool[np.ndarray, " n"]  # A region in which a detection of its class is not scored.
