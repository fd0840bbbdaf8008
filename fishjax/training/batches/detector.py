"""The detector's batches: rotated, flipped and scaled crops of frames with boxes."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from fishjax import ops
from fishjax.data.frames import BoxedFrame
from fishjax.media.images import Rgb, fit_scale, resize
from fishjax.structures import UNKNOWN
from fishjax.training.batches.sampling import Crop, sample_centre, stacked
from fishjax.training.loop import Batch

PADDING = -2  # The label of a box that only pads the batch. UNKNOWN marks a region to ignore.
_WITH_PLATE = 0.75  # The other crops teach the detector to work without a plate.


@dataclasses.dataclass(frozen=True)
class DetectorAugmentation:
    """How frames are augmented. Half of the crops are also mirrored.

    Attributes:
        size: the (height, width) into which the detector fits a whole frame.
        crop: the (height, width) of a crop, at that same scale.
        zoom: the range of magnifications.
        turn: the largest rotation, in degrees.
        upend: the fraction of crops that are flipped top to bottom.
        balance: a frame's sampling weight is its rarest class's frequency, to minus this power.
    """

    size: tuple[int, int]
    crop: tuple[int, int]
    zoom: tuple[float, float]
    turn: float
    upend: float
    balance: float


def _example(
    rng: np.random.Generator, frame: BoxedFrame, settings: DetectorAugmentation, rows: int
) -> Batch:
    """Returns one crop, with its boxes padded to `rows`. A box cut by over half is ignored."""
    boxes, labels, crowd = frame.annotations
    scale = fit_scale(frame.size, settings.size) * np.exp(rng.uniform(*np.log(settings.zoom)))
    degrees = settings.turn * rng.uniform(-1, 1) * (rng.random() < 0.5)
    flips = np.where(rng.random(2) < (0.5, settings.upend), -1, 1)
    linear = flips * cv2.getRotationMatrix2D((0, 0), -degrees, scale)[:, :2]
    whole, size = np.array(frame.size[::-1]), np.array(settings.crop[::-1])
    centre = sample_centre(rng, whole, size / scale, ops.box_centres(boxes), aim=0.7, jitter=0.35)
    crop = Crop(whole, size, centre, linear)

    # Rotating a box's corners would loosen it, so its inscribed ellipse is rotated instead.
    sides = np.sqrt(boxes[:, 2:] ** 2 @ linear.T**2)
    moved = np.hstack([crop.move(ops.box_centres(boxes)) - sides / 2, sides])
    visible = ops.clip_boxes(moved, settings.crop)
    area = visible[:, 2:].prod(1)
    truncated = area < 0.5 * np.minimum(sides.prod(1), size.prod())
    labels = np.where(area < 1, PADDING, np.where(truncated | crowd, UNKNOWN, labels))

    scaled = tuple(max(round(side * scale), 1) for side in frame.size)
    image = frame.frame.image(max(scaled))
    plate = frame.frame.plate(max(scaled)) if rng.random() < _WITH_PLATE else None
    fill = cv2.mean(image)[:3]

    def read(source: Rgb) -> Rgb:
        aliases = scale * frame.size[0] / len(source) < 0.7
        return crop.read(resize(source, scaled) if aliases else source, fill)

    pixels = read(image)
    return {
        "frame": pixels,
        "plate": pixels if plate is None else read(plate),
        "plated": np.bool_(plate is not None),
        "boxes": np.pad(visible.astype(np.float32), ((0, rows - len(boxes)), (0, 0))),
        "labels": np.pad(labels.astype(np.int32), (0, rows - len(boxes)), constant_values=PADDING),
    }


class DetectorBatches:
    """An endless stream of crops. Each depends only on the seed and its number."""

    def __init__(
        self, frames: Sequence[BoxedFrame], settings: DetectorAugmentation, seed: int
    ) -> None:
        labels = [frame.annotations.labels - UNKNOWN for frame in frames]
        counts = np.bincount(np.concatenate(labels))
        counts[0] = counts.max()  # Fish of unknown species do not count as rare.
        rarest = np.array([counts[present].min(initial=counts[0]) for present in labels])
        weights = rarest ** -float(settings.balance)
        self._cdf = np.cumsum(weights) / weights.sum()
        self._frames, self._settings, self._seed = frames, settings, seed
        self._rows = max(map(len, labels))

    def batch(self, examples: Sequence[int]) -> Batch:
        crops = []
        for rng in (np.random.default_rng([self._seed, number]) for number in examples):
            frame = self._frames[int(np.searchsorted(self._cdf[:-1], rng.random()))]
            crops.append(_example(rng, frame, self._settings, self._rows))
        return stacked(crops)
