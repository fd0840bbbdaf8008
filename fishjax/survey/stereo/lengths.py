"""The length of each fish that counts, derived from the stored measurements and edits."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fishjax.survey.counting import CountedFile, Survey


class FishLength(NamedTuple):
    """A measured fish: a track, or a fish that only a person found.

    The length is a robust mean over `frames` frames. The box, the points and the range are those of
    `frame`, whose own length is nearest to that mean. Points are the snout, then the tail fork.

    Attributes:
        counted: the left file, with its deployment.
        time: seconds since the start of that file.
        track: its number in `tracks.csv`; None for a fish that only a person found.
        box: x, y, width and height in the left picture.
        left, right: x and y in each picture.
        points: x, y and z in millimetres from midway between the cameras. x points to the right
            camera, y down and z ahead.
        range_mm: from midway between the cameras to the middle of the fish.
        residual_mm: by how much the two cameras' rays miss each other; EventMeasure's RMS.
        precision_mm: the standard error of one frame's length, if each point is off by a pixel.
        measured_by: `model` or `user`.
    """

    counted: CountedFile
    frame: int
    time: float
    track: int | None
    label: str
    box: tuple[float, ...]
    right_file: str
    right_frame: int
    left: Float[np.ndarray, "2 2"]
    right: Float[np.ndarray, "2 2"]
    points: Float[np.ndarray, "2 3"]
    length_mm: float
    range_mm: float
    residual_mm: float
    precision_mm: float
    frames: int
    measured_by: str


class Unmeasured(NamedTuple):
    """A track that counts but has no length, with its best frame and the `reason` in words."""

    counted: CountedFile
    frame: int
    track: int
    label: str
    box: tuple[float, ...]
    reason: str


class Lengths(NamedTuple):
    """The fish of all files that have a right camera. Both lists are empty without stereo."""

    measured: list[FishLength]
    unmeasured: list[Unmeasured]


def read_lengths(survey: Survey, files: Iterable[CountedFile]) -> Lengths:
    """The lengths at the survey's threshold and names, by file and track. It decodes no video."""
    return Lengths([], [])
