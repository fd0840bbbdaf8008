"""A model's own labels for real frames, kept on disk so that memory stays bounded."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fishjax.data.frames import Frame
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media import images
from fishjax.media.files import write_file
from fishjax.media.plates import dilate
from fishjax.progress import progress
from fishjax.training import hosts
from fishjax.training.batches.segmenter import Confidence, TrainingFrame

_BLOB_PROBABILITY = 0.1  # The probability over which pixels make a blob.
_MIN_MOVING_SHARE = 0.1  # The share of a blob that must move.
_MOTION_LOGIT = 2.5  # What motion adds to a logit.
_UNSURE, _SURE = 60, 230  # Of 255: a pixel that may well be fin, and one that is surely fish.
_FISH_BLOB, _FISH_PIXEL = 204, 248  # Of 255: the mean of a blob that is a fish, and a pixel of one.
_HALO_WIDTH = 0.012  # Of the picture's longer side.


def _read(path: Path) -> Confidence:
    with images.open_image(path.read_bytes(), path) as picture:
        return np.asarray(picture)


def _without_halo(confidence: Confidence) -> Confidence:
    """Returns it with the faint halo of each sure fish cleared, so that outlines do not swell."""
    distance = cv2.distanceTransform((confidence < _SURE).astype(np.uint8), cv2.DIST_L2, 3)
    return confidence * ((confidence > _UNSURE) | (distance > _HALO_WIDTH * max(confidence.shape)))


def _with_motion(confidence: Confidence, moving: images.Mask, new: images.Mask) -> Confidence:
    """Returns the confidence after the evidence of a fixed camera is added.

    `moving` is all that differs from the plate, and `new` is the part of it that seldom does. New
    pixels are likelier to be fish, and are never taught as background. A blob that does not move,
    such as coral or a bait arm, is cleared. So is an unsure blob in weed that always moves.
    """
    moving_share, new_share, near_new = (
        images.resize(m * np.float32(1), confidence.shape) for m in (moving, new, dilate(new))
    )
    odds = (confidence + 0.25) / (255.25 - confidence) * np.exp(_MOTION_LOGIT * new_share)
    fish = odds / (1 + odds)
    ids = cv2.connectedComponents((fish > _BLOB_PROBABILITY).view(np.uint8))[1].astype(int)
    supported = np.maximum(new_share, moving_share * (confidence >= _SURE))
    moving_mass, mass = (np.bincount(ids.ravel(), x.ravel()) for x in (fish * supported, fish))
    moves = (moving_mass > _MIN_MOVING_SHARE * mass)[ids]
    kept = _without_halo(np.round(255 * fish * moves).astype(np.uint8))
    distance = cv2.distanceTransform((kept < 128).view(np.uint8), cv2.DIST_L2, 3) / max(kept.shape)
    unsure = (new_share > 0.5) | ((near_new > 0.5) & (distance > 2 * _HALO_WIDTH))
    return np.maximum(kept, unsure * np.uint8(_UNSURE))


def _confidence(model: SegmenterPredictor, frame: Frame) -> Confidence:
    """Returns the model's probability, with its odds scaled to put the threshold at 0.5."""
    image = images.shrink(frame.image(model.max_side), model.max_side)
    threshold = model.settings.threshold
    fish = model.probability(image, frame.plate())
    fish = fish * (1 - threshold) / (fish * (1 - threshold) + (1 - fish) * threshold)
    confidence, moved = np.round(fish * 255).astype(np.uint8), frame.motion_masks()
    return _without_halo(confidence) if moved is None else _with_motion(confidence, *moved)


def pseudo_label(
    model: SegmenterPredictor, frames: Sequence[Frame], folder: Path
) -> list[TrainingFrame]:
    """Returns the frames with the model's confidence, which is kept in `folder` as grey PNGs."""
    if not frames:
        return []
    paths = [folder / f"{frame.name}.png" for frame in frames]
    done = hosts.broadcast(np.array([path.exists() for path in paths], np.int32))
    for path in itertools.compress(paths, done) if hosts.count() > 1 else ():
        own = [np.fromfile(path, np.uint8)] if hosts.is_first() else []
        write_file(path, hosts.all_gather(own)[0][0].tobytes())

    def label(index: int) -> hosts.Arrays:
        png = images.encode_image(_confidence(model, frames[index]), ".png")
        return [np.frombuffer(png, np.uint8)]

    left = [index for index in range(len(frames)) if not done[index]]
    made = progress(hosts.map_over_hosts(label, left), f"{folder.name} pseudo-labels", len(left))
    for (content,), index in zip(made, left, strict=True):
        write_file(paths[index], content.tobytes())
    readers = [functools.partial(_read, path) for path in paths]
    return list(map(TrainingFrame, frames, readers))


def fish_mask(labelled: TrainingFrame) -> images.Mask:
    assert labelled.confidence
    return labelled.confidence() > 127


def pooled_iou(old: Sequence[TrainingFrame], new: Sequence[TrainingFrame]) -> float:
    """Returns the IoU of two rounds of pseudo-labels, which shows whether they have settled."""
    both = either = 0
    for before, after in zip(map(fish_mask, old), map(fish_mask, new), strict=True):
        both += int(np.count_nonzero(before & after))
        either += int(np.count_nonzero(before | after))
    return both / either if either else 1.0


def as_background(labelled: TrainingFrame) -> TrainingFrame:
    """Returns the frame as a background, in which the loss leaves out only the sure fish.

    A model that has never seen the site takes much of it for fish, but seldom with much confidence.
    All of that has to count as background, or nothing would ever correct it.
    """

    def ignore_fish() -> Confidence:
        assert labelled.confidence
        confidence = labelled.confidence()
        ids = cv2.connectedComponents((confidence > 127).view(np.uint8))[1].astype(int)
        means = np.bincount(ids.ravel(), confidence.ravel()) / np.bincount(ids.ravel()).clip(1)
        return dilate((means > _FISH_BLOB)[ids] | (confidence > _FISH_PIXEL)) * np.uint8(127)

    return TrainingFrame(labelled.frame, ignore_fish)
