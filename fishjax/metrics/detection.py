"""AP, log-average miss rate and COCO's AP, for each species and for fish of any kind."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fishjax.structures import UNKNOWN, Annotations, Instances


class Matches(NamedTuple):
    """The detections of one class over a dataset, best first, matched at an IoU of 0.5."""

    true_positives: Int[np.ndarray, " n"]  # Cumulative, as are the false ones.
    false_positives: Int[np.ndarray, " n"]
    positives: int  # The number of true boxes.
    images: int
    coco_ap: Float[np.ndarray, "10"]  # At each IoU from 0.5 to 0.95, with 100 detections an image.


def _as_coco(objects: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    # Only the range of all areas is scored, so any area will do.
    rows = [row | {"id": n, "category_id": 0, "area": 1} for n, row in enumerate(objects, 1)]
    coco.dataset = {"annotations": rows, "categories": [{"id": 0}]}
    coco.createIndex()
    return coco


def match_detections(
    found: Sequence[Instances], truths: Sequence[Annotations], label: int | None
) -> Matches:
    """Returns COCOeval's matching of the detections of class `label` to the true boxes.

    A detection in a crowd region, or on a fish of unknown species, is ignored. With no `label`,
    all fish are one class.
    """
    predicted, annotated = [], []
    for image, (instances, truth) in enumerate(zip(found, truths, strict=True)):
        for box, score, species in zip(*instances, strict=True):
            if label is None or species == label:
                predicted.append({"image_id": image, "bbox": box.tolist(), "score": score})
        for box, species, crowd in zip(*truth, strict=True):
            if label is None or species in (label, UNKNOWN):
                ignored = crowd or (label is not None and species == UNKNOWN)
                annotated.append({"image_id": image, "bbox": box.tolist(), "iscrowd": ignored})

    with contextlib.redirect_stdout(None):  # pycocotools prints its progress.
        coco = COCOeval(_as_coco(annotated), _as_coco(predicted), "bbox")
        coco.params.imgIds = list(range(len(truths)))
        coco.params.areaRng, coco.params.maxDets = [[0, np.inf]], [100, 100 + len(predicted)]
        coco.evaluate()
        coco.accumulate()
    rows = [(x["dtScores"], x["dtMatches"][0], x["dtIgnore"][0]) for x in coco.evalImgs if x]
    confidence, matched_id, is_ignored = np.hstack([np.zeros((3, 0)), *rows])
    order = np.argsort(-confidence, kind="stable")
    hits = matched_id[order][is_ignored[order] == 0] > 0
    positives = sum(not row["iscrowd"] for row in annotated)
    coco_ap = coco.eval["precision"][:, :, 0, 0, 0].clip(0).mean(1)  # It is -1 with no true box.
    return Matches(np.cumsum(hits), np.cumsum(~hits), positives, len(truths), coco_ap)


def precision_recall(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """Returns the precision envelope and the recall at each detection."""
    precision = matches.true_positives / (matches.true_positives + matches.false_positives)
    recall = matches.true_positives / max(matches.positives, 1)
    return np.maximum.accumulate(precision[::-1])[::-1], recall


def miss_curve(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """Returns the false positives per image and the miss rate at each detection."""
    return matches.false_positives / matches.images, 1 - precision_recall(matches)[1]


def scores(matches: Matches) -> dict[str, float]:
    """Returns percentages. `mr` is the log-average miss rate at 0.01 to 1 false positives/image."""
    precision, recall = precision_recall(matches)
    false_rate, miss_rate = miss_curve(matches)
    sampled = np.append(1, miss_rate)[np.searchsorted(false_rate, np.logspace(-2, 0, 9), "right")]
    fractions = {
        "ap50": np.sum(precision * np.diff(recall, prepend=0)),
        "mr": np.exp(np.log(np.maximum(sampled, 1e-10)).mean()),
        "coco_ap": matches.coco_ap.mean(),
        "coco_ap50": matches.coco_ap[0],
    }
    return {name: 100 * float(fraction) for name, fraction in fractions.items()}
