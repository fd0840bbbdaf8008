"""Measuring footage, so that the synthetic fish suit it. No label is used."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from fishjax.data.frames import Frame
from fishjax.media.images import Mask
from fishjax.sequences import evenly_spaced

_LOOKED_AT = 24  # Frames whose sharpness is measured.
_CRISPEST = 1.0  # Pixels. Cameras sharpen the still scene, but a fish is on the move.
_FEWEST = 20  # Blobs that say anything about the sizes of fish.


def _edge_blur(grey: np.ndarray) -> float:
    """The sigma of the boldest edges, from how much they weaken when they are blurred again."""

    def slope(x: np.ndarray) -> np.ndarray:
        return np.hypot(cv2.Sobel(x, -1, 1, 0), cv2.Sobel(x, -1, 0, 1))

    sharp, soft = slope(grey), slope(cv2.GaussianBlur(grey, (0, 0), 2))
    edges = (soft >= cv2.dilate(soft, np.ones((3, 3)))) & (soft >= np.quantile(soft, 0.9))
    ratio = np.median((sharp[edges] + 1e-3) / (soft[edges] + 1e-3))
    return float(np.sqrt(max(4 / max(ratio**2 - 1, 0.4) - 0.5, 0)))  # Sobel blurs by 0.5 itself.


def _blockiness(grey: np.ndarray) -> float:
    """By how many levels the steps between 8-pixel blocks pass those inside them."""
    steps = np.abs(np.diff(grey, axis=1)).mean(0)
    by_place = steps[: len(steps) // 8 * 8].reshape(-1, 8).sum(0) / max(len(steps) // 8, 1)
    return float(by_place[7] - np.median(by_place))


def picture_quality(frames: Sequence[Frame]) -> dict[str, Any]:
    """The `softness` and `compression` of a recipe."""
    blurs, steps = [], []
    for frame in evenly_spaced(list(frames), _LOOKED_AT):
        grey = cv2.cvtColor(frame.image(1344), cv2.COLOR_RGB2GRAY).astype(np.float32)
        blurs.append(max(_edge_blur(grey), _CRISPEST) / max(grey.shape))
        # Shrinking a large picture to the model's size hides its blocks.
        steps.append(_blockiness(grey) * min(512 / max(grey.shape), 1) ** 2)
    return {
        "softness": round(min(float(np.median(blurs)), 0.005), 4),
        "compression": float(np.clip(round(15 * np.median(steps)), 0, 24)),
    }


@dataclasses.dataclass(frozen=True)
class FishStatistics:
    """The fish of some frames. Lengths are over the frame's longer side."""

    short: float
    long: float
    crowd: float  # How many a busy frame has.

    def size(self) -> tuple[float, float]:
        least = min(max(self.short, 0.015), 0.15)
        return round(least, 3), round(min(max(1.3 * self.long, 4 * least), 0.7), 3)

    def counts(self, usual: tuple[float, ...]) -> tuple[float, ...]:
        """More fish than `usual` where they are many, or so small that few would teach little."""
        most = round(min(max(self.crowd, 1.2 / self.size()[1]), 2.5 * (len(usual) - 1)))
        if most < len(usual):
            return usual
        return usual[0], *[(1 - usual[0]) / most] * most


def measure_fish(masks: Iterable[Mask]) -> FishStatistics | None:
    """From rough masks. None if they hold too few blobs."""
    lengths, counts = [], []
    for mask in masks:
        blobs = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
        blobs = blobs[blobs[:, 4] >= max(mask.size / 2500, 12)]
        lengths += (blobs[:, 2:4].max(1) / max(mask.shape)).tolist()
        counts.append(len(blobs))
    if len(lengths) < _FEWEST:
        return None
    short, long = np.quantile(lengths, [0.15, 0.98]).tolist()
    return FishStatistics(short, long, float(np.quantile(counts, 0.75)))
