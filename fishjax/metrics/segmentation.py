"""Fish IoU, Dice and AP, pooled over all pixels as in Jelea 2024. The background has no score."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

_BINS = 1 << 16  # A power of two, so that binning a float is exact.


class PixelCounts(NamedTuple):
    """Pixel counts, whose size does not grow with the frames. Row 0 is background, row 1 fish."""

    histogram: Int[np.ndarray, "2 bins"]  # Of the predicted probability.
    confusion: Int[np.ndarray, "2 2"]  # Column 1 counts the pixels over the threshold.

    def plus(self, other: "PixelCounts") -> "PixelCounts":
        return PixelCounts(self.histogram + other.histogram, self.confusion + other.confusion)


def count_pixels(
    probability: Float[np.ndarray, "*shape"], truth: Bool[np.ndarray, "*shape"], threshold: float
) -> PixelCounts:
    """Returns the counts of one frame."""
    by_class = probability[~truth], probability[truth]
    bins = (np.minimum((p * _BINS).astype(np.intp), _BINS - 1) for p in by_class)
    over = [np.count_nonzero(p > threshold) for p in by_class]
    histogram = np.stack([np.bincount(indices, minlength=_BINS) for indices in bins])
    confusion = np.array([[len(p) - n, n] for p, n in zip(by_class, over, strict=True)])
    return PixelCounts(histogram, confusion)


class Curve(NamedTuple):
    """Precision and recall at each threshold that changes them, from the highest down."""

    threshold: Float[np.ndarray, " n"]
    precision: Float[np.ndarray, " n"]
    recall: Float[np.ndarray, " n"]


def pr_curve(counts: PixelCounts) -> Curve:
    """Returns the PR curve. A probability of 0 is never positive, so the curve may be empty."""
    occupied = np.flatnonzero(counts.histogram[:, 1:].sum(0))[::-1] + 1
    fp, tp = np.cumsum(counts.histogram[:, occupied], 1)
    return Curve(occupied / _BINS, tp / (tp + fp), tp / max(counts.histogram[1].sum(), 1))


def scores(counts: PixelCounts) -> dict[str, float]:
    """Returns percentages, with 0 / 0 taken as 0.

    `best_iou` is the IoU at `best_threshold`, which is chosen on these same labels. It shows how
    much is lost to calibration, and is not an unsupervised score.

    >>> counts = count_pixels(np.array([0.9, 0.8, 0.3, 0.1]), np.array([1, 0, 1, 0], bool), 0.5)
    >>> scores(counts)["dice"]
    50.0
    """
    (_, fp), (fn, tp) = counts.confusion
    threshold, precision, recall = pr_curve(counts)
    ious = precision * recall / np.maximum(precision + recall - precision * recall, 1e-12)
    fractions = {
        "iou": tp / max(tp + fp + fn, 1),
        "dice": 2 * tp / max(2 * tp + fp + fn, 1),
        "ap": np.sum(precision * np.diff(recall, prepend=0)),
        "precision": tp / max(tp + fp, 1),
        "recall": tp / max(tp + fn, 1),
        "best_iou": ious.max(initial=0),
    }
    best = {"best_threshold": round(float(threshold[ious.argmax()]), 5)} if len(ious) else {}
    return {name: round(100 * float(fraction), 3) for name, fraction in fractions.items()} | best
