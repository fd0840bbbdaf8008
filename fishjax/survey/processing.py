"""The slow half of a survey: running the model over each file, tracking, and storing the result.

Nothing here depends on the threshold, the deployments or the names, so those can change later.
"""

import time
from pathlib import Path

import cv2
import numpy as np

from fishjax.config.settings import Settings
from fishjax.formats.detections import rounded
from fishjax.inference.footage import predict_file
from fishjax.inference.predictor import Predictor
from fishjax.media import images
from fishjax.media.discovery import is_video
from fishjax.media.plates import PlatedFrame
from fishjax.structures import Instances
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.results import Detection, Frame
from fishjax.survey.tracker import Tracker, appearances

_CROP_SIDE = 112
_CROPPED_FRAME_SIDE = 1024  # The longer side of the frames that crops are cut from.
_MIN_CROP_SCORE = 0.3
_CROP_GAIN = 1.25  # A track gets another crop when its quality is this many times the last one's.
_SAVE_SECONDS = 2  # The most work that a kill can lose.


def _detections(found: Instances) -> list[Detection]:
    """One detection for each fish. A detector gives a box once for each of its likely classes."""
    boxes, scores = rounded(found.boxes), rounded(found.scores, 4)
    votes = [[label, score] for label, score in zip(found.labels.tolist(), scores, strict=True)]
    if found.outlines is not None and found.areas is not None and found.lengths is not None:
        shapes = found.outlines, rounded(found.areas), rounded(found.lengths)
        return list(map(Detection, boxes, ([vote] for vote in votes), *shapes))
    by_box: dict[tuple[float, ...], Detection] = {}
    for box, vote in zip(boxes, votes, strict=True):
        by_box.setdefault(tuple(box), Detection(box, [])).votes.append(vote)
    return list(by_box.values())


def _crop(frame: PlatedFrame, box: list[float]) -> bytes:
    """A square JPEG of the fish in a box, with a margin."""
    x, y, width, height = np.multiply(box, frame.image.shape[1] / frame.size[1])
    side = max(round(1.25 * max(width, height)), 8)
    square = cv2.getRectSubPix(frame.image, (side, side), (x + width / 2, y + height / 2))
    return images.encode_image(images.resize(square, (_CROP_SIDE, _CROP_SIDE)), ".jpg", 80)


def _describe(frame: PlatedFrame, detections: list[Detection]) -> None:
    boxes = np.reshape([detection.box for detection in detections], (-1, 4))
    looks = appearances(frame.image, boxes * (frame.image.shape[1] / frame.size[1]))
    for detection, look in zip(detections, looks, strict=True):
        detection.appearance = look.tobytes()


def _track(tracker: Tracker, qualities: dict[int, float], frame: Frame) -> list[Detection]:
    """Sets each detection's track, and returns those that beat their track's crop `qualities`."""
    boxes = np.array([detection.box for detection in frame.detections]).reshape(-1, 4)
    scores = np.array([detection.score for detection in frame.detections])
    known = b"".join(detection.appearance or b"" for detection in frame.detections)
    looks = np.frombuffer(known, np.uint8).reshape(len(boxes), -1) if known else None
    tracks, to_crop = tracker.update(frame.time, boxes, scores, looks), []
    for detection, track in zip(frame.detections, tracks, strict=True):
        detection.track = track
        quality = detection.score**4 * max(detection.box[2:])
        if detection.score > _MIN_CROP_SCORE and quality > _CROP_GAIN * qualities.get(track, 0):
            qualities[track] = quality
            to_crop.append(detection)
    return to_crop


def process_file(
    model: Predictor, settings: Settings, store: Store, path: Path, content: str
) -> None:
    """Stores the result of a file whose digest is `content`, from where an earlier run stopped."""
    tracker, last_frame = Tracker(), -1
    qualities: dict[int, float] = {}
    for frame in results.stored_frames(store, content):
        _track(tracker, qualities, frame)
        last_frame = frame.number
    from_video = is_video(path)
    model = model.for_variant(settings.model.variant, from_video)
    unsaved: list[Frame] = []
    saved_at = time.monotonic()
    predictions = predict_file(model, path, settings.video.fps, _CROPPED_FRAME_SIDE, last_frame)
    try:
        for shown, found, mask in predictions:
            png = None if mask is None else images.encode_image(mask, ".png")
            frame = Frame(shown.number, float(shown.time), shown.size, _detections(found), png)
            if from_video:
                _describe(shown, frame.detections)
            for detection in _track(tracker, qualities, frame):
                detection.crop = _crop(shown, detection.box)
            unsaved.append(frame)
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                results.add_frames(store, content, unsaved)
                unsaved, saved_at = [], time.monotonic()
    finally:
        results.add_frames(store, content, unsaved)
    results.finish(store, content, from_video)
