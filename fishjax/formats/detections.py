"""`detections.csv` and `individuals.csv`: a row for each fish in each frame."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fishjax.structures import FrameInstances, Polygon

COLUMNS = "file", "frame", "time_s", "track", "label", "score", "x", "y", "w", "h"
OUTLINE_COLUMNS = *COLUMNS, "area_px", "length_px", "outline"


def rounded(values: np.ndarray, decimals: int = 1) -> list[Any]:
    """The values as Python floats that print with no more than `decimals` decimals."""
    scale = 10.0**decimals
    return (np.rint(np.multiply(values, scale, dtype=float)) / scale).tolist()


# Outlines lie on a model's pixel grid, so coordinates repeat, and a look-up beats formatting.
@functools.lru_cache(maxsize=1 << 17)
def _coordinate_text(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def polygon_text(polygon: Polygon) -> str:
    """The points as `x y x y ...`, to a tenth of a pixel."""
    return " ".join(map(_coordinate_text, polygon.ravel().tolist()))


def rows(
    name: str, frame: FrameInstances, classes: Sequence[str], outlines: bool = False
) -> Iterator[tuple[object, ...]]:
    """One frame's rows, for `media.tables.write_table`. What the fish lack is left empty.

    Args:
        name: the path of the frame's file under `--data`.
        frame: the frame and its fish.
        classes: the names that the labels index.
        outlines: whether the rows have `OUTLINE_COLUMNS`, and not only `COLUMNS`.
    """
    fish, blank = frame.instances, itertools.repeat(None)
    columns = [
        itertools.repeat(name),
        itertools.repeat(frame.number),
        itertools.repeat(round(float(frame.time), 4)),
        blank if fish.track_ids is None else fish.track_ids.tolist(),
        [classes[label] for label in fish.labels.tolist()],
        rounded(fish.scores, 4),
        *rounded(fish.boxes.T),
    ]
    if outlines:
        for sizes in (fish.areas, fish.lengths):  # A fish that a person drew as a box has NaN.
            known = () if sizes is None else rounded(sizes)
            columns.append([None if math.isnan(size) else size for size in known] or blank)
        columns.append(blank if fish.outlines is None else map(polygon_text, fish.outlines))
    return zip(*columns, strict=False)
