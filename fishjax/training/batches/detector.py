"""Frames with boxes, turned, flipped and cropped on the host into batches of one size."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from fishjax import ops
from fishjax.data.frames import BoxedFrame
from fishjax.media.images import Rgb, fit_scale, resize
from fishjax.structures import UNKNOWN
from fishjax.training.loop import Batch

PADDING = -2  # The label of a box that only pads the batch. UNKNOWN marks a region to ignore.
_AIMED = 0.7  # The share of views that aim at a fish.
_PLATED = 0.75  # The share that keep their plate. The others teach it to do without.


@dataclasses.dataclass(frozen=True)
class DetectorAugmentation:
    """How frames are augmented. All views are mirrored half of the time.

    Attributes:
        size: the (height, width) into which the detector fits a whole frame.
        crop: the (height, width) of a view, at that same scale.
        zoom: the range of magnifications.
        turn: the largest rotation, in degrees.
        upend: the share of views that are flipped top to bottom.
        balance: a frame is drawn in proportion to the rarity of its rarest class, to this power.
    """

    size: tuple[int, int]
    crop: tuple[int, int]
    zoom: tuple[float, float]
    turn: float
    upend: float
    balance: float


def _warp(
    image: Rgb,
    matrix: Float[np.ndarray, "2 3"],
    size: tuple[int, int],
    crop: tuple[int, int],
    fill: Sequence[float],
) -> Rgb:
    """`matrix` acts on the corners of the pixels of the `size` that the boxes are measured in."""
    scale = np.linalg.norm(matrix[0, :2])
    if scale * size[0] / len(image) < 0.7:  # Or it would alias.
        image = resize(image, tuple(max(round(side * scale), 1) for side in size))
    linear = matrix[:, :2] * np.divide(size, image.shape[:2])[::-1]
    centred = np.column_stack([linear, matrix[:, 2] + linear.sum(1) / 2 - 0.5])
    return cv2.warpAffine(image, centred, crop[::-1], borderValue=fill)


def _view(
    rng: np.random.Generator, frame: BoxedFrame, views: DetectorAugmentation, rows: int
) -> Batch:
    boxes, labels, crowd = frame.annotations
    scale = fit_scale(frame.size, views.size) * np.exp(rng.uniform(*np.log(views.zoom)))
    angle = np.radians(views.turn) * rng.uniform(-1, 1) * (rng.random() < 0.5)
    flips = np.where(rng.random(2) < (0.5, views.upend), -1, 1)
    linear = (
        scale * flips * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    )

    whole, crop = np.array(frame.size[::-1]), np.array(views.crop[::-1])
    middle = rng.uniform(0, whole)
    if len(boxes) and rng.random() < _AIMED:
        middle = ops.box_centres(rng.choice(boxes)) + rng.uniform(-0.35, 0.35, 2) * crop / scale
    reach = np.minimum(crop / scale, whole) / 2
    shift = crop / 2 - linear @ np.clip(middle, reach, whole - reach)

    # A fish is more like the ellipse in its box than like the box, whose corners would swing out.
    sides = np.sqrt(boxes[:, 2:] ** 2 @ linear.T**2)
    moved = np.hstack([ops.box_centres(boxes) @ linear.T + shift - sides / 2, sides])
    shown = ops.clip_boxes(moved, views.crop)
    area = shown[:, 2:].prod(1)
    cut = area < 0.5 * np.minimum(sides.prod(1), crop.prod())
    labels = np.where(area < 1, PADDING, np.where(cut | crowd, UNKNOWN, labels))

    longest, matrix = round(max(frame.size) * scale), np.column_stack([linear, shift])
    image = frame.frame.image(longest)
    fill = cv2.mean(image)[:3]
    plate = frame.frame.plate(longest) if rng.random() < _PLATED else None
    view = _warp(image, matrix, frame.size, views.crop, fill)
    return {
        "frame": view,
        "plate": view if plate is None else _warp(plate, matrix, frame.size, views.crop, fill),
        "plated": np.bool_(plate is not None),
        "boxes": np.pad(shown.astype(np.float32), ((0, rows - len(boxes)), (0, 0))),
        "labels": np.pad(labels.astype(np.int32), (0, rows - len(boxes)), constant_values=PADDING),
    }


class DetectorBatches:
    """An endless stream of numbered views. Each depends on nothing but its number and the seed."""

    def __init__(
        self, frames: Sequence[BoxedFrame], views: DetectorAugmentation, seed: int
    ) -> None:
        labels = [frame.annotations.labels - UNKNOWN for frame in frames]
        counts = np.bincount(np.concatenate(labels))
        counts[0] = counts.max()  # A fish of no known species is not a rarity.
        weights = np.array([counts[own].min(initial=counts[0]) for own in labels]) ** -float(
            views.balance
        )
        self._shares = np.cumsum(weights) / weights.sum()
        self._frames, self._views, self._seed = frames, views, seed
        self._rows = max(map(len, labels))

    def batch(self, examples: Sequence[int]) -> Batch:
        made = []
        for rng in (np.random.default_rng([self._seed, number]) for number in examples):
            frame = self._frames[int(np.searchsorted(self._shares[:-1], rng.random()))]
            made.append(_view(rng, frame, self._views, self._rows))
        return {name: np.stack([view[name] for view in made]) for name in made[0]}
