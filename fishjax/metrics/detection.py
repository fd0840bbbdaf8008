"""AP, log-average miss rate and COCO's AP, for each species and for fish of any kind."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from fishjax.ops.boxes import box_iou
from fishjax.structures import UNKNOWN, Annotations, Instances

_OVERLAPS = np.linspace(0.5, 0.95, 10)
_COCO_MOST = 100  # Detections of one class in one picture.


class Matches(NamedTuple):
    """The detections of one class over a dataset, best first, judged at each IoU from 0.5 up."""

    hits: Bool[np.ndarray, "10 n"]
    misfires: Bool[np.ndarray, "10 n"]  # One in a region to ignore is neither.
    in_coco: Bool[np.ndarray, " n"]
    positives: int
    pictures: int

    def counts(self, overlap: int = 0, coco: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The true and the false positives down to each judged detection."""
        judged = (self.hits[overlap] | self.misfires[overlap]) & (self.in_coco | (not coco))
        return np.cumsum(self.hits[overlap, judged]), np.cumsum(self.misfires[overlap, judged])


def _judge(boxes: np.ndarray, true: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Hits and misfires. In turn, each box takes the free true box that it overlaps most."""
    hits = np.zeros((len(_OVERLAPS), len(boxes)), bool)
    overlaps = box_iou(boxes, true, regions)
    free, rows = np.tile(~regions, (len(_OVERLAPS), 1)), np.arange(len(_OVERLAPS))
    for index in np.flatnonzero((overlaps >= _OVERLAPS[0]).any(1)):
        offered = np.where(free, overlaps[index], 0)
        best = len(true) - 1 - offered[:, ::-1].argmax(1)  # Of equals COCO takes the last.
        hits[:, index] = offered[rows, best] >= _OVERLAPS
        free[rows, best] &= ~hits[:, index]
    excused = overlaps[:, regions].max(1, initial=0) >= _OVERLAPS[:, None]
    return np.stack([hits, ~hits & ~excused])


def match_detections(
    found: Sequence[Instances], truths: Sequence[Annotations], label: int | None
) -> Matches:
    """With no `label`, species are set aside. With one, fish of unknown species are regions."""
    scores, verdicts, places = (
        [np.zeros(0)],
        [np.zeros((2, len(_OVERLAPS), 0), bool)],
        [np.zeros(0)],
    )
    true = 0
    for detections, truth in zip(found, truths, strict=True):
        boxes, regions = truth.boxes, truth.crowd
        if label is not None:
            detections = detections.select(detections.labels == label)
            chosen = (truth.labels == label) | (truth.labels == UNKNOWN)
            boxes, regions = boxes[chosen], (regions | (truth.labels == UNKNOWN))[chosen]
        true += int((~regions).sum())
        if len(detections.scores):
            detections = detections.select(np.argsort(-detections.scores, kind="stable"))
            verdicts.append(_judge(detections.boxes.astype(float), boxes.astype(float), regions))
            scores.append(detections.scores)
            places.append(np.arange(len(detections.scores), dtype=float))
    order = np.argsort(-np.concatenate(scores), kind="stable")
    hits, misfires = np.concatenate(verdicts, -1)[..., order]
    return Matches(hits, misfires, np.concatenate(places)[order] < _COCO_MOST, true, len(truths))


def precision_recall(
    ranking: Matches, overlap: int = 0, coco: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The precision envelope and the recall at each judged detection."""
    true, false = ranking.counts(overlap, coco)
    return np.maximum.accumulate((true / (true + false))[::-1])[::-1], true / max(
        ranking.positives, 1
    )


def miss_curve(ranking: Matches) -> tuple[np.ndarray, np.ndarray]:
    """False positives per image, and the miss rate, at each judged detection."""
    true, false = ranking.counts()
    return false / ranking.pictures, 1 - true / max(ranking.positives, 1)


def _coco_ap(ranking: Matches, overlap: int) -> float:
    precision, recall = precision_recall(ranking, overlap, coco=True)
    return np.append(precision, 0)[np.searchsorted(recall, np.linspace(0, 1, 101))].mean()


def scores(ranking: Matches) -> dict[str, float]:
    """Percentages. `mr` is the log-average miss rate from 0.01 to 1 false positive per image."""
    (precision, recall), (false, missed) = precision_recall(ranking), miss_curve(ranking)
    sampled = np.append(1, missed)[np.searchsorted(false, np.logspace(-2, 0, 9), "right")]
    coco = [_coco_ap(ranking, overlap) for overlap in range(len(_OVERLAPS))]
    shares = {
        "ap50": np.sum(precision * np.diff(recall, prepend=0)),
        "mr": np.exp(np.log(np.maximum(sampled, 1e-10)).mean()),
        "coco_ap": np.mean(coco),
        "coco_ap50": coco[0],
    }
    return {name: 100 * float(share) for name, share in shares.items()}
