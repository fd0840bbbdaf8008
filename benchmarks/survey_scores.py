"""Scores a finished survey, and OpenCV's MOG2 beside it, against labels that neither has seen.

    python benchmarks/survey_scores.py lifeclef fishclef_2015 runs/lifeclef
    python benchmarks/survey_scores.py f4k f4k_tracks/gt_120.xml runs/f4k

The survey must have processed every frame. IDF1 is by `motmetrics`, from the `test` extra.
"""

import argparse
import collections
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import motmetrics
import numpy as np

from fishjax import ops
from fishjax.formats import label_files, lifeclef
from fishjax.formats.xml_file import read_xml
from fishjax.media import video
from fishjax.metrics import detection
from fishjax.structures import Instances
from fishjax.survey.tracker import Tracker


class Fish(NamedTuple):
    track: int
    score: float
    box: tuple[float, ...]
    outline: np.ndarray  # On the centres of its outermost pixels, or empty.


Found = dict[tuple[str, int], list[Fish]]


def _boxes(fish: list[Fish]) -> np.ndarray:
    return np.array([one.box for one in fish], float).reshape(-1, 4)


def _mog2(path: Path) -> Iterator[tuple[tuple[str, int], list[Fish]]]:
    """Blobs of motion, cleaned, scored by their area, and followed by fishjax's own tracker."""
    model, tracker = cv2.createBackgroundSubtractorMOG2(), Tracker()
    for frame in video.read_frames(path):
        mask: np.ndarray = (model.apply(frame.image()) > 0).view(np.uint8)
        for operation, side in ((cv2.MORPH_OPEN, 3), (cv2.MORPH_CLOSE, 7)):
            mask = cv2.morphologyEx(mask, operation, np.ones((side, side), np.uint8))
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        fish = [Fish(0, cv2.contourArea(r), tuple(cv2.boundingRect(r)), r[:, 0]) for r in contours]
        fish = [one for one in fish if 50 < one.score < mask.size / 2]
        tracks = tracker.update(float(frame.time), _boxes(fish), np.ones(len(fish)))
        yield (
            (path.name, frame.number),
            [f._replace(track=t) for f, t in zip(fish, tracks, strict=True)],
        )


def _surveyed(path: Path) -> Found:
    found: Found = collections.defaultdict(list)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            outline = np.array(row.get("outline", "").split(), float).reshape(-1, 2) - 0.5
            outline -= 0.5 * np.sign(outline - outline.sum(0) / max(len(outline), 1))
            fish = Fish(
                int(row["track"]),
                float(row["score"]),
                tuple(float(row[k]) for k in "xywh"),
                outline,
            )
            found[Path(row["file"]).name, int(row["frame"])].append(fish)
    return found


def _lifeclef(root: Path, workdir: Path) -> None:
    labelled = lifeclef.read(root).splits["test"]
    truths = [
        label_files.to_annotations(s, (240, 320), lifeclef.SPECIES, label_files.Notes())
        for s in labelled
    ]
    baseline = dict(frame for path in sorted({s.path for s in labelled}) for frame in _mog2(path))
    for name, found in (("fishjax", _surveyed(workdir / "detections.csv")), ("MOG2", baseline)):
        frames = [found.get((image.path.name, image.frame or 0), []) for image in labelled]
        predicted = [
            Instances(_boxes(f), np.array([x.score for x in f]), np.zeros(len(f), int))
            for f in frames
        ]
        scores = detection.scores(detection.match_detections(predicted, truths, None))
        print(f"{name}: any-fish AP50 {scores['ap50']:.1f}")


def _painted(fish: list[Fish], size: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(size, np.uint8)
    for one in fish:
        cv2.fillPoly(mask, [np.round(one.outline).astype(np.int32)], (1,))
    return mask > 0


def _f4k(labels: Path, workdir: Path) -> None:
    path, truth = labels.with_suffix(".flv"), collections.defaultdict(list)
    required: collections.Counter[int] = collections.Counter()
    for frame in read_xml(labels).all("frame"):
        for thing in frame.all("object"):
            if thing.attributes["objectType"] == "fish":
                points = thing.all("contour")[0].text.replace(",", " ").split()
                outline = np.array(points, np.int32).reshape(-1, 2)
                fish = Fish(
                    int(thing.attributes["trackingId"]),
                    1,
                    tuple(cv2.boundingRect(outline)),
                    outline,
                )
                required[int(frame.attributes["id"])] += thing.attributes["optional"] == "0"
                truth[int(frame.attributes["id"])].append(fish)
    size = next(video.read_frames(path)).size
    for name, found in (
        ("fishjax", _surveyed(workdir / "individuals.csv")),
        ("MOG2", dict(_mog2(path))),
    ):
        both, either, errors, matches = 0, 0, [], motmetrics.MOTAccumulator()
        for number, true in sorted(truth.items()):
            ours = found.get((path.name, number), [])
            masks = _painted(ours, size), _painted(true, size)
            both, either = both + int(np.all(masks, 0).sum()), either + int(np.any(masks, 0).sum())
            # The second error allows any count that leaves out only fish marked as optional.
            allowed = np.clip(len(ours), required[number], len(true))
            errors.append((abs(len(ours) - len(true)), abs(len(ours) - allowed)))
            overlap = np.asarray(ops.box_iou(_boxes(true), _boxes(ours)))
            ids = ([one.track for one in side] for side in (true, ours))
            matches.update(*ids, np.where(overlap >= 0.5, 1 - overlap, np.nan), number)
        idf1 = motmetrics.metrics.create().compute(matches, metrics=["idf1"])["idf1"].iloc[0]
        iou, (error, lenient) = 100 * both / either, np.mean(errors, 0)
        print(f"{name}: mask IoU {iou:.1f}, IDF1 {100 * idf1:.1f}, count error {error:.2f}", end="")
        print(f" ({lenient:.2f} if optional fish may be missed)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=("lifeclef", "f4k"))
    parser.add_argument("labels", type=Path)
    parser.add_argument("workdir", type=Path)
    given = parser.parse_args()
    {"lifeclef": _lifeclef, "f4k": _f4k}[given.dataset](given.labels, given.workdir)


if __name__ == "__main__":
    main()
