import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fishjax.metrics.detection import match_detections, scores
from fishjax.structures import UNKNOWN, Annotations, Instances

BOXES = np.float32([[0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10]])


def truth(labels):
    return Annotations(BOXES[: len(labels)], np.array(labels), np.zeros(len(labels), bool))


def found(rows, labels=None):
    return Instances(
        BOXES[rows], 1 - np.arange(len(rows)) / 10, np.int64(labels or [0] * len(rows))
    )


def test_perfect_and_absent_detections():
    perfect, none = (
        scores(match_detections([found(rows)], [truth([0, 0])], 0)) for rows in ([0, 1], [])
    )
    assert perfect == pytest.approx(
        {"ap50": 100, "mr": 0, "coco_ap": 100, "coco_ap50": 100}, abs=1e-6
    )
    assert none == {"ap50": 0, "mr": 100, "coco_ap": 0, "coco_ap50": 0}


def test_a_box_is_found_once_and_the_miss_rate_is_a_geometric_mean():
    # A hit, a duplicate, a hit. The one false positive in 10 pictures is 0.1 for each.
    empty = [found([])] * 9, [Annotations(BOXES[:0], np.zeros(0, int), np.zeros(0, bool))] * 9
    result = scores(
        match_detections([found([0, 0, 1]), *empty[0]], [truth([0, 0, 0]), *empty[1]], 0)
    )
    assert result["ap50"] == pytest.approx(100 * (1 + 2 / 3) / 3)
    assert result["mr"] == pytest.approx(100 * (2 / 3) ** (4 / 9) * (1 / 3) ** (5 / 9))


def test_an_unknown_species_is_ignored_by_species_but_is_a_fish():
    truths = [truth([UNKNOWN, 0])]
    assert scores(match_detections([found([0, 1])], truths, 0))["ap50"] == 100
    assert scores(match_detections([found([1], [5])], truths, None))["ap50"] == 50


def as_coco(pictures, annotations):
    coco = COCO()
    numbered = [
        a | {"id": n, "area": a["bbox"][2] * a["bbox"][3]} for n, a in enumerate(annotations, 1)
    ]
    coco.dataset = {
        "images": [{"id": n} for n in range(pictures)],
        "annotations": numbered,
        "categories": [{"id": 0}, {"id": 1}],
    }
    coco.createIndex()
    return coco


@given(st.integers(0, 2**32 - 1))
def test_coco_ap_matches_pycocotools(seed):
    rng, truths, detections = np.random.default_rng(seed), [], []
    for count in (2, 6, 9, 30):
        boxes = rng.uniform([0, 0, 10, 10], [60, 60, 30, 30], (count, 4))
        crowd = (rng.random(count) < 0.2) & (np.arange(count) > 1)
        truths.append(Annotations(boxes, np.arange(count) % 2, crowd))
        guessed = np.tile(boxes, (8, 1)) + rng.normal(0, 1.5, (8 * count, 4))
        detections.append(
            Instances(guessed, rng.random(8 * count).round(2), rng.integers(2, size=8 * count))
        )
    true = [
        {"image_id": n, "bbox": box.tolist(), "category_id": int(label), "iscrowd": int(crowd)}
        for n, each in enumerate(truths)
        for box, label, crowd in zip(*each, strict=True)
    ]
    guesses = [
        {"image_id": n, "bbox": box.tolist(), "category_id": int(label), "score": score}
        for n, each in enumerate(detections)
        for box, score, label in zip(*each, strict=True)
    ]
    theirs = COCOeval(as_coco(4, true), as_coco(4, guesses), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = [scores(match_detections(detections, truths, label)) for label in (0, 1)]
    means = [np.mean([row[key] for row in ours]) / 100 for key in ("coco_ap", "coco_ap50")]
    np.testing.assert_allclose(means, theirs.stats[:2], atol=1e-9)
