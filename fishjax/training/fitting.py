"""Measuring footage, so that the synthetic fish suit it. No label is used."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from fishjax.config.resolve import FishStatistics, FootageStatistics
from fishjax.data.frames import Frame
from fishjax.media.images import Mask, image_size
from fishjax.sequences import evenly_spaced

_SAMPLED_FRAMES = 24  # For sharpness and size.
_MIN_BLUR = 1.0  # In pixels. Cameras sharpen the still scene, but a fish moves.
_MIN_BLOBS = 20  # Fewer say too little about the sizes of fish.
_FEW_CLIPS = 4  # Footage with no more plates than this counts as short.


def _edge_blur(grey: np.ndarray) -> float:
    """Returns the sigma of the strongest edges, from how much a second blur weakens them."""

    def slope(x: np.ndarray) -> np.ndarray:
        return np.hypot(cv2.Sobel(x, -1, 1, 0), cv2.Sobel(x, -1, 0, 1))

    sharp, soft = slope(grey), slope(cv2.GaussianBlur(grey, (0, 0), 2))
    edges = (soft >= cv2.dilate(soft, np.ones((3, 3)))) & (soft >= np.quantile(soft, 0.9))
    ratio = np.median((sharp[edges] + 1e-3) / (soft[edges] + 1e-3))
    return float(np.sqrt(max(4 / max(ratio**2 - 1, 0.4) - 0.5, 0)))  # Sobel blurs by 0.5 itself.


def _blockiness(grey: np.ndarray) -> float:
    """Returns how much larger the steps between 8-pixel blocks are than those inside them."""
    steps = np.abs(np.diff(grey, axis=1)).mean(0)
    by_place = steps[: len(steps) // 8 * 8].reshape(-1, 8).sum(0) / max(len(steps) // 8, 1)
    return float(by_place[7] - np.median(by_place))


def picture_quality(frames: Sequence[Frame]) -> dict[str, float]:
    """Returns the `softness` and `compression` that make pasted fish match the frames."""
    blurs, steps = [], []
    for frame in evenly_spaced(list(frames), _SAMPLED_FRAMES):
        grey = cv2.cvtColor(frame.image(1344), cv2.COLOR_RGB2GRAY).astype(np.float32)
        blurs.append(max(_edge_blur(grey), _MIN_BLUR) / max(grey.shape))
        # Shrinking a large picture to the model's size hides its blocks.
        steps.append(_blockiness(grey) * min(512 / max(grey.shape), 1) ** 2)
    return {
        "softness": round(min(float(np.median(blurs)), 0.005), 4),
        "compression": float(np.clip(round(15 * np.median(steps)), 0, 24)),
    }


def measure_fish(masks: Iterable[Mask]) -> FishStatistics | None:
    """Returns the sizes and numbers of the blobs in rough masks, or None if they are too few."""
    lengths, counts = [], []
    for mask in masks:
        blobs = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
        blobs = blobs[blobs[:, 4] >= max(mask.size / 2500, 12)]
        lengths += (blobs[:, 2:4].max(1) / max(mask.shape)).tolist()
        counts.append(len(blobs))
    if len(lengths) < _MIN_BLOBS:
        return None
    short, long = np.quantile(lengths, [0.15, 0.98]).tolist()
    return FishStatistics(short, long, float(np.quantile(counts, 0.75)))


def motion_mask(frame: Frame) -> Mask:
    """Returns where a frame differs from its plate, except where its video nearly always does."""
    masks = frame.motion_masks()
    assert masks is not None
    return masks[1]


def measure_footage(frames: list[Frame], in_full: bool) -> FootageStatistics:
    """Returns the footage's size, whether it is short and, `in_full`, its quality and its fish."""
    plates = [frame.read_plate for frame in frames]
    is_short = len(set(plates)) <= _FEW_CLIPS and plates.count(None) < len(plates) / 5
    sides = [max(image_size(f.read_image(), f.name)) for f in evenly_spaced(frames, 9)]
    longest_side = float(np.median(sides))
    if not in_full:
        return FootageStatistics(is_short, longest_side=longest_side)
    has_video = any(frame.video for frame in frames)
    fish = measure_fish(motion_mask(f) for f in frames if f.read_plate and not f.empty)
    return FootageStatistics(
        is_short,
        has_video=has_video,
        longest_side=longest_side,
        fish=fish,
        **picture_quality(frames),
    )
