"""A model's own verdict on real frames, kept on disk so that memory stays bounded."""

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

_FAINT = 0.1  # The probability over which pixels make a blob.
_MOVING = 0.1  # The share of a blob that must move.
_EVIDENCE = 2.5  # What motion adds to a logit.
_EVEN, _SURE = 60, 230  # Of 255: a pixel that may well be fin, and one that is surely fish.
_LIKELY, _CERTAIN = 204, 248  # Of 255: the mean of a blob that is a fish, and a pixel of one.
_RIM = 0.012  # Of the picture's longer side.


def _read(path: Path) -> Confidence:
    with images.open_image(path.read_bytes(), path) as picture:
        return np.asarray(picture)


def _trimmed(confidence: Confidence) -> Confidence:
    """Clears the faint halo of a sure fish. Left out of the loss, it would become fish."""
    away = cv2.distanceTransform((confidence < _SURE).astype(np.uint8), cv2.DIST_L2, 3)
    return confidence * ((confidence > _EVEN) | (away > _RIM * max(confidence.shape)))


def _with_motion(confidence: Confidence, moving: images.Mask, new: images.Mask) -> Confidence:
    """Adds what a fixed camera shows: all that is `moving`, and the part of it that is `new`.

    What is new is likelier to be fish, and is never sure not to be. A blob that is in the plate
    too, such as coral, a bait arm or a clock, is no fish. Nor is an unsure one among weed.
    """
    stirs, came, near = (
        images.resize(m * np.float32(1), confidence.shape) for m in (moving, new, dilate(new))
    )
    odds = (confidence + 0.25) / (255.25 - confidence) * np.exp(_EVIDENCE * came)
    fish = odds / (1 + odds)
    ids = cv2.connectedComponents((fish > _FAINT).view(np.uint8))[1].astype(int)
    backed = np.maximum(came, stirs * (confidence >= _SURE))
    stirred, whole = (np.bincount(ids.ravel(), x.ravel()) for x in (fish * backed, fish))
    kept = _trimmed(np.round(255 * fish * (stirred > _MOVING * whole)[ids]).astype(np.uint8))
    away = cv2.distanceTransform((kept < 128).view(np.uint8), cv2.DIST_L2, 3) / max(kept.shape)
    return np.maximum(kept, ((came > 0.5) | ((near > 0.5) & (away > 2 * _RIM))) * np.uint8(_EVEN))


def _confidence(model: SegmenterPredictor, frame: Frame) -> Confidence:
    """The model's probability, with its odds scaled to put the threshold at 0.5."""
    image, threshold = (
        images.shrink(frame.image(model.detail), model.detail),
        model.settings.threshold,
    )
    fish = model.probability(image, frame.plate())
    fish = fish * (1 - threshold) / (fish * (1 - threshold) + (1 - fish) * threshold)
    confidence, moved = np.round(fish * 255).astype(np.uint8), frame.motion_masks()
    return _trimmed(confidence) if moved is None else _with_motion(confidence, *moved)


def pseudo_label(
    model: SegmenterPredictor, frames: Sequence[Frame], folder: Path
) -> list[TrainingFrame]:
    """Writes each frame's confidence as a grey PNG, unless it is there already, on every host."""
    if not frames:
        return []
    paths = [folder / f"{frame.name}.png" for frame in frames]
    done = hosts.from_first(np.array([path.exists() for path in paths], np.int32))
    for path in itertools.compress(paths, done) if hosts.count() > 1 else ():
        own = [np.fromfile(path, np.uint8)] if hosts.is_first() else []
        write_file(path, hosts.gathered(own)[0][0].tobytes())

    def label(index: int) -> hosts.Arrays:
        return [
            np.frombuffer(images.encode_image(_confidence(model, frames[index]), ".png"), np.uint8)
        ]

    left = [index for index in range(len(frames)) if not done[index]]
    made = progress(hosts.map_over_hosts(label, left), f"{folder.name} pseudo-labels", len(left))
    for (content,), index in zip(made, left, strict=True):
        write_file(paths[index], content.tobytes())
    return [
        TrainingFrame(f, functools.partial(_read, path))
        for f, path in zip(frames, paths, strict=True)
    ]


def fish_of(scene: TrainingFrame) -> images.Mask:
    assert scene.confidence
    return scene.confidence() > 127


def agreement(old: Sequence[TrainingFrame], new: Sequence[TrainingFrame]) -> float:
    """The pooled IoU of two rounds of pseudo-labels: a label-free sign that they have settled."""
    both = either = 0
    for before, after in zip(map(fish_of, old), map(fish_of, new), strict=True):
        both += int(np.count_nonzero(before & after))
        either += int(np.count_nonzero(before | after))
    return both / either if either else 1.0


def as_habitat(scene: TrainingFrame) -> TrainingFrame:
    """A stand-in for an empty habitat. Its sure fish are held at a confidence of just under 0.5.

    A model that has never seen the site takes much of it for fish, but seldom with any sureness.
    All of that has to count as background, or nothing would ever correct it.
    """

    def doubtful() -> Confidence:
        assert scene.confidence
        confidence = scene.confidence()
        ids = cv2.connectedComponents((confidence > 127).view(np.uint8))[1].astype(int)
        means = np.bincount(ids.ravel(), confidence.ravel()) / np.bincount(ids.ravel()).clip(1)
        return dilate((means > _LIKELY)[ids] | (confidence > _CERTAIN)) * np.uint8(127)

    return TrainingFrame(scene.frame, doubtful)
