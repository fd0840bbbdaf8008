"""Crops of the training fish: for the feature module to study, and for the compositor to paste."""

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

_SIDE, _FISH = 96, 80  # A pasted fish's picture, and the fish's own length in it.
_ROUGH = 40  # The length at which it is outlined.
_BANK = 4096


class BoxedFish(NamedTuple):
    frame: BoxedFrame
    box: np.ndarray
    label: int


def boxed_fish(frames: Sequence[BoxedFrame]) -> list[BoxedFish]:
    """Each box of one fish of a known class."""
    return [
        BoxedFish(frame, box, int(label))
        for frame in frames
        for box, label, crowd in zip(*frame.annotations, strict=True)
        if label != UNKNOWN and not crowd
    ]


def _cut(chosen: Sequence[BoxedFish]) -> Iterator[Rgb]:
    last, image = None, np.zeros(0, np.uint8)
    for frame, (x, y, width, height), _ in chosen:
        if frame is not last:
            last, image = frame, frame.frame.image()
        yield image[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))]


def square_crops(
    frames: Sequence[BoxedFrame], most: int, side: int
) -> UInt8[np.ndarray, "n s s 3"]:
    return np.stack(
        [images.resize(x, (side, side)) for x in _cut(evenly_spaced(boxed_fish(frames), most))]
    )


def _radius(size: Sequence[int], canvas: Sequence[int]) -> Float[np.ndarray, "h w"]:
    """0 in the middle of the canvas, and 1 on a rounded shape that fills a box of `size` there."""
    y, x = (np.abs(2 * np.arange(n) + 1 - n) / side for side, n in zip(size, canvas, strict=True))
    return (y[:, None] ** 2.5 + x**2.5) ** 0.4


def _outline(crop: Rgb) -> Float[np.ndarray, "h w"] | None:
    """GrabCut's idea of the fish, from a crop's middle and corners; None if it is unlikely."""
    small = images.resize(crop, tuple(max(n * _ROUGH // _FISH, 12) for n in crop.shape[:2]))
    radius = _radius(small.shape[:2], small.shape[:2])
    guesses = np.array([cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD, cv2.GC_BGD], np.uint8)
    verdicts = guesses[np.digitize(radius, [0.2, 0.8, 1.12])]
    cv2.setRNGSeed(0)
    cv2.grabCut(
        small,
        verdicts,
        (0, 0, 0, 0),
        np.zeros((1, 65)),
        np.zeros((1, 65)),
        2,
        cv2.GC_INIT_WITH_MASK,
    )
    pieces = cv2.connectedComponents(verdicts & 1)[1]
    fish = pieces == pieces[len(pieces) // 2, pieces.shape[1] // 2]
    return fish.astype(np.float32) if fish.mean() > 0.06 else None


def _cutout(crop: Rgb, outlined: bool) -> UInt8[np.ndarray, "s s 4"]:
    """The crop, fading out beyond the fish's outline or else beyond a rounded shape."""
    size = tuple(max(round(side * _FISH / max(crop.shape[:2])), 8) for side in crop.shape[:2])
    margins = [((_SIDE - side) // 2, -((side - _SIDE) // 2)) for side in size]
    crop, alpha = images.resize(crop, size), 0.45 + (1 - _radius(size, (_SIDE, _SIDE))) / 0.3
    if outlined and (fish := _outline(crop)) is not None:
        alpha = 1.6 * cv2.GaussianBlur(np.pad(images.resize(fish, size), margins), (0, 0), 2)
    colour = np.pad(crop, [*margins, (0, 0)], "edge")
    return np.dstack([colour, np.uint8(255 * np.clip(alpha, 0, 1))])


def species_bank(split: BoxSplit) -> tuple[UInt8[np.ndarray, "n s s 4"], Int[np.ndarray, " n"]]:
    """RGBA fish and their labels, as many for each class, from its boxes and its sample crops."""
    by_label = collections.defaultdict(list)
    for sighting in boxed_fish(split.frames):
        by_label[sighting.label].append(sighting)
    quota, fish = max(_BANK // len(split.classes), 1), {}
    for label, name in enumerate(progress(split.classes, "Cutting out fish")):
        paths = evenly_spaced(split.samples.get(name, []), 2 * quota // 3)
        crops = [images.decode_image(path.read_bytes(), path) for path in paths]
        crops += [crop.copy() for crop in _cut(evenly_spaced(by_label[label], quota - len(paths)))]
        if crops:  # An outline can lose a pale fin, so some crops go without.
            fish[label] = [_cutout(crop, outlined=i % 3 > 0) for i, crop in enumerate(crops)]
    count = max(map(len, fish.values()))
    bank = [own[i % len(own)] for own in fish.values() for i in range(count)]
    return np.stack(bank), np.repeat(np.array(list(fish), np.int32), count)
