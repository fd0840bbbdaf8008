"""Fish IoU, Dice and AP, pooled over all pixels as in Jelea 2024. The background has no score."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

_LEVELS = 1 << 16  # A power of two, so that binning a float is exact.


class PixelCounts(NamedTuple):
    """Pixel counts, in fixed memory however many frames they cover. Row 1 is the true fish."""

    histogram: Int[np.ndarray, "2 levels"]  # By probability.
    confusion: Int[np.ndarray, "2 2"]  # Column 1 is over the threshold.

    def plus(self, other: "PixelCounts") -> "PixelCounts":
        return PixelCounts(self.histogram + other.histogram, self.confusion + other.confusion)


def count_pixels(
    probability: Float[np.ndarray, "*shape"], truth: Bool[np.ndarray, "*shape"], threshold: float
) -> PixelCounts:
    """Counts the pixels of one frame."""
    sides = probability[~truth], probability[truth]
    histogram = (np.minimum((p * _LEVELS).astype(np.intp), _LEVELS - 1) for p in sides)
    over = [np.count_nonzero(p > threshold) for p in sides]
    return PixelCounts(
        np.stack([np.bincount(found, minlength=_LEVELS) for found in histogram]),
        np.array([[len(p) - n, n] for p, n in zip(sides, over, strict=True)]),
    )


class Curve(NamedTuple):
    """Precision and recall at each threshold that changes them, from the highest down."""

    threshold: Float[np.ndarray, " n"]
    precision: Float[np.ndarray, " n"]
    recall: Float[np.ndarray, " n"]


def pr_curve(counts: PixelCounts) -> Curve:
    """A pixel of probability 0 is never a detection, so a model that finds nothing has no curve."""
    held = np.flatnonzero(counts.histogram[:, 1:].sum(0))[::-1] + 1
    false, true = np.cumsum(counts.histogram[:, held], 1)
    return Curve(held / _LEVELS, true / (true + false), true / max(counts.histogram[1].sum(), 1))


def scores(counts: PixelCounts) -> dict[str, float]:
    """Percentages; a ratio of 0 to 0 counts as 0.

    `best_iou` is at `best_threshold`, which is read off these very labels. It shows how much
    calibration costs, and is not an unsupervised score.

    >>> counts = count_pixels(np.array([0.9, 0.8, 0.3, 0.1]), np.array([1, 0, 1, 0], bool), 0.5)
    >>> scores(counts)["dice"]
    50.0
    """
    (_, false), (missed, true) = counts.confusion
    threshold, precision, recall = pr_curve(counts)
    ious = precision * recall / np.maximum(precision + recall - precision * recall, 1e-12)
    shares = {
        "iou": true / max(true + false + missed, 1),
        "dice": 2 * true / max(2 * true + false + missed, 1),
        "ap": np.sum(precision * np.diff(recall, prepend=0)),
        "precision": true / max(true + false, 1),
        "recall": true / max(true + missed, 1),
        "best_iou": ious.max(initial=0),
    }
    best = {"best_threshold": round(float(threshold[ious.argmax()]), 5)} if len(ious) else {}
    return {name: round(100 * float(share), 3) for name, share in shares.items()} | best
