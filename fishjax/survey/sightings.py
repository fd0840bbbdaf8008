"""The slow half of a survey: a model watches one file, and writes a line of JSON for each frame.

Nothing here depends on the threshold for counts, on deployments or on names, so those can change.
"""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fishjax.inference.footage import FramePrediction, predict_file
from fishjax.inference.predictor import Predictor
from fishjax.media import images
from fishjax.media.discovery import is_video
from fishjax.media.plates import PlatedFrame
from fishjax.survey.tracker import Tracker

Record = dict[str, Any]

CROP = 112  # The side of a fish's portrait.
_DETAIL = 1024  # The longer side of the frames that portraits are cut from.
_PORTRAYED = 0.3  # The least score of a fish that gets one.
_BETTER = 1.25  # A track gets another when it shows this much better.


def read(path: Path) -> Iterator[Record]:
    with path.open("rb") as lines:
        yield from map(json.loads, lines)


def _rounded(values: Any, places: int = 1) -> Any:
    return np.round(np.asarray(values, float), places).tolist()


def _fish(found: FramePrediction) -> list[Record]:
    """`votes` are [class, score] pairs, best first."""
    boxes, scores, _, outlines, areas, lengths, _ = vars(found.instances).values()
    if outlines is not None:
        return [
            {
                "box": _rounded(boxes[i]),
                "votes": [[0, _rounded(scores[i], 4)]],
                "outline": _rounded(outlines[i]),
                "area": _rounded(areas[i]),
                "length": _rounded(lengths[i]),
            }
            for i in range(len(boxes))
        ]
    by_box: dict[tuple[float, ...], list[Any]] = {}
    for box, score, label in zip(*found.instances, strict=True):
        by_box.setdefault(tuple(_rounded(box)), []).append([int(label), _rounded(score, 4)])
    return [{"box": list(box), "votes": votes} for box, votes in by_box.items()]


def _portrait(frame: PlatedFrame, box: list[float]) -> str:
    x, y, width, height = np.multiply(box, frame.image.shape[1] / frame.size[1])
    side = max(round(1.25 * max(width, height)), 8)
    square = cv2.getRectSubPix(frame.image, (side, side), (x + width / 2, y + height / 2))
    return base64.b64encode(
        images.encode_image(images.resize(square, (CROP, CROP)), ".jpg", 80)
    ).decode()


class _Follower:
    """Gives each fish its `track`, and says which deserve a portrait."""

    def __init__(self) -> None:
        self._tracker = Tracker()
        self._best: dict[int, float] = {}

    def __call__(self, record: Record) -> list[Record]:
        fish, worthy = record["fish"], []
        boxes = np.array([one["box"] for one in fish]).reshape(-1, 4)
        scores = np.array([one["votes"][0][1] for one in fish])
        for one, score, track in zip(
            fish, scores, self._tracker.follow(record["time"], boxes, scores), strict=True
        ):
            one["track"], showing = track, score**4 * max(one["box"][2:])
            if score > _PORTRAYED and showing > _BETTER * self._best.get(track, 0):
                self._best[track] = showing
                worthy.append(one)
        return worthy


def watch(model: Predictor, path: Path, fps: float, partial: Path, masks: list[Path]) -> None:
    """Adds to `partial` the frames that it lacks. After a kill it keeps each whole line."""
    follow, last, whole = _Follower(), -1, 0
    partial.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("a+b") as lines:
        lines.seek(0)
        for line in lines if is_video(path) else ():
            try:
                record = json.loads(line[: line.index(b"\n")])
            except ValueError:
                break
            follow(record)
            last, whole = record["frame"], whole + len(line)
        lines.truncate(whole)
        for found in predict_file(model, path, fps, _DETAIL, last):
            frame = found.frame
            record = {"frame": frame.number, "time": float(frame.time), "size": frame.size}
            record["fish"] = _fish(found)
            for one in follow(record):
                one["portrait"] = _portrait(frame, one["box"])
            lines.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
            if found.mask is not None:
                images.write_image(masks[0], found.mask)
