"""Real frames, cropped on the host into batches of one size."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from fishjax.data.frames import Frame, MaskedFrame
from fishjax.media.images import resize
from fishjax.training.loop import Batch

Confidence = UInt8[np.ndarray, "h w"]  # The probability of fish, from 0 to 255, at any size.


class TrainingFrame(NamedTuple):
    """A frame and what is known of its fish. With no `confidence` it is an empty habitat."""

    frame: Frame
    confidence: Callable[[], Confidence] | None = None


def labelled_frame(masked: MaskedFrame) -> TrainingFrame:
    return TrainingFrame(masked.frame, lambda: masked.mask().astype(np.uint8) * 255)


@dataclasses.dataclass(frozen=True)
class CropSettings:
    """How frames are cropped: never stretched, and mirrored half of the time.

    Attributes:
        size: the (height, width) of a view.
        zoom: half of the views are magnified, by up to this, and aim at a fish if there is one.
    """

    size: tuple[int, int]
    zoom: float


def _view(rng: np.random.Generator, scene: TrainingFrame, views: CropSettings) -> Batch:
    zoom = views.zoom ** rng.uniform(0.2, 1) if rng.random() < 0.5 else 1
    image = scene.frame.image(round(max(views.size) * zoom))
    whole, size = np.array(image.shape[:2]), np.array(views.size)
    confidence = (
        resize(scene.confidence(), image.shape[:2])
        if scene.confidence
        else np.zeros(whole, np.uint8)
    )
    span = np.clip(np.round(size * (whole / size).min() / zoom).astype(int), 1, whole)
    corner = rng.integers(whole - span + 1)
    if len(fish := np.flatnonzero(confidence > 127)):
        aim = np.array(np.unravel_index(rng.choice(fish), confidence.shape))
        corner = np.clip(aim - (span * rng.uniform(0.3, 0.7, 2)).astype(int), 0, whole - span)
    window = slice(corner[0], corner[0] + span[0]), slice(corner[1], corner[1] + span[1])
    mirror = rng.choice([1, -1])
    image, confidence = (resize(x[window], views.size)[:, ::mirror] for x in (image, confidence))
    longest = np.float32(whole.max() * size[0] / span[0])
    return {"frame": image, "confidence": confidence, "span": longest}


@functools.lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def shuffled(seed: int, count: int, examples: Sequence[int]) -> list[int]:
    """Which of `count` things each numbered example is. Each epoch takes all of them once."""
    return [int(_order(seed, n // count, count)[n % count]) for n in examples]


def stacked(examples: Sequence[Batch]) -> Batch:
    return {name: np.stack([example[name] for example in examples]) for name in examples[0]}


def segmenter_batch(
    scenes: Sequence[TrainingFrame], views: CropSettings, seed: int, examples: Sequence[int]
) -> Batch:
    """Some numbered examples from an endless stream: `frame`, `confidence` and `span`.

    The span is the longer side of the whole frame, in pixels of the view.
    """
    chosen = zip(examples, shuffled(seed, len(scenes), examples), strict=True)
    made = [_view(np.random.default_rng([seed, 1, n]), scenes[i], views) for n, i in chosen]
    return stacked(made)
