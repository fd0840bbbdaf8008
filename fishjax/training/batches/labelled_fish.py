"""The fish in a dataset's boxes: as crops for pretraining, and as cut-outs for pasting."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from fishjax.data.frames import BoxedFrame, BoxSplit
from fishjax.media import images
from fishjax.media.images import Rgb
from fishjax.progress import progress
from fishjax.sequences import evenly_spaced
from fishjax.structures import UNKNOWN
from fishjax.training.batches.fish_crops import Crops

_SIDE, _LENGTH = 96, 80  # The side of a cut-out, and the length of the fish in it.
_BANK_SIZE = 4096


class BoxedFish(NamedTuple):
    frame: BoxedFrame
    box: np.ndarray
    label: int


def boxed_fish(frames: Sequence[BoxedFrame]) -> list[BoxedFish]:
    """Returns every box that holds a single fish of a known class."""
    return [
        BoxedFish(frame, box, int(label))
        for frame in frames
        for box, label, crowd in zip(*frame.annotations, strict=True)
        if label != UNKNOWN and not crowd
    ]


def _read_crops(chosen: Sequence[BoxedFish]) -> Iterator[Rgb]:
    last, image = None, np.zeros(0, np.uint8)
    for frame, (x, y, width, height), _ in chosen:
        if frame is not last:
            last, image = frame, frame.frame.image()
        yield image[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))]


def square_crops(frames: Sequence[BoxedFrame], most: int, side: int) -> Crops:
    crops = _read_crops(evenly_spaced(boxed_fish(frames), most))
    return np.stack([images.resize(crop, (side, side)) for crop in crops])


def _radius(size: Sequence[int], canvas: Sequence[int]) -> Float[np.ndarray, "h w"]:
    """Returns 0 at the canvas's centre, rising to 1 on the superellipse in a box of `size`."""
    y, x = (np.abs(2 * np.arange(n) + 1 - n) / side for side, n in zip(size, canvas, strict=True))
    return (y[:, None] ** 2.5 + x**2.5) ** 0.4


def _grabcut(crop: Rgb) -> Float[np.ndarray, "h w"] | None:
    """Returns GrabCut's mask, seeded from the centre and corners, or None if it is too small."""
    small = images.resize(crop, tuple(max(n // 2, 12) for n in crop.shape[:2]))
    radius = _radius(small.shape[:2], small.shape[:2])
    classes = np.array([cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD, cv2.GC_BGD], np.uint8)
    trimap = classes[np.digitize(radius, [0.2, 0.8, 1.12])]
    cv2.setRNGSeed(0)
    colour_models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(small, trimap, (0, 0, 0, 0), *colour_models, 2, cv2.GC_INIT_WITH_MASK)
    components = cv2.connectedComponents(trimap & 1)[1]
    fish = components == components[len(components) // 2, components.shape[1] // 2]
    return fish.astype(np.float32) if fish.mean() > 0.06 else None


def _cutout(crop: Rgb, outlined: bool) -> UInt8[np.ndarray, "s s 4"]:
    """Returns the crop as RGBA, fading out beyond GrabCut's mask or else a superellipse."""
    size = tuple(max(round(side * _LENGTH / max(crop.shape[:2])), 8) for side in crop.shape[:2])
    margins = [((_SIDE - side) // 2, -((side - _SIDE) // 2)) for side in size]
    crop, alpha = images.resize(crop, size), 0.45 + (1 - _radius(size, (_SIDE, _SIDE))) / 0.3
    if outlined and (fish := _grabcut(crop)) is not None:
        alpha = 1.6 * cv2.GaussianBlur(np.pad(images.resize(fish, size), margins), (0, 0), 2)
    colour = np.pad(crop, [*margins, (0, 0)], "edge")
    return np.dstack([colour, np.uint8(255 * np.clip(alpha, 0, 1))])


def species_bank(split: BoxSplit) -> tuple[UInt8[np.ndarray, "n s s 4"], Int[np.ndarray, " n"]]:
    """Returns RGBA cut-outs and their labels, with equally many for each class."""
    by_label = collections.defaultdict(list)
    for boxed in boxed_fish(split.frames):
        by_label[boxed.label].append(boxed)
    quota, fish = max(_BANK_SIZE // len(split.classes), 1), {}
    for label, name in enumerate(progress(split.classes, "Cutting out fish")):
        paths = evenly_spaced(split.samples.get(name, []), 2 * quota // 3)
        crops = [images.decode_image(path.read_bytes(), path) for path in paths]
        boxes = evenly_spaced(by_label[label], quota - len(paths))
        crops += [crop.copy() for crop in _read_crops(boxes)]
        if crops:  # GrabCut can lose a pale fin, so a third of the crops skip it.
            fish[label] = [_cutout(crop, outlined=i % 3 > 0) for i, crop in enumerate(crops)]
    count = max(map(len, fish.values()))
    bank = [cutouts[i % len(cutouts)] for cutouts in fish.values() for i in range(count)]
    return np.stack(bank), np.repeat(np.array(list(fish), np.int32), count)
