"""Crops of the training fish: for the feature module to study, and for the compositor to paste."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8

from fishjax.data import images
from fishjax.data.frames import Frame, Split, evenly
from fishjax.data.images import Rgb
from fishjax.metrics.detection import UNKNOWN
from fishjax.progress import progress

_SIDE, _FISH = 96, 80  # A pasted fish's picture, and the fish's own length in it.
_BANK = 4096


class Sighting(NamedTuple):
    frame: Frame
    box: np.ndarray
    label: int


def sightings(frames: Sequence[Frame]) -> list[Sighting]:
    """Each box of one fish of a known class."""
    return [
        Sighting(frame, box, int(label))
        for frame in frames
        if frame.truth
        for box, label, crowd in zip(*frame.truth, strict=True)
        if label != UNKNOWN and not crowd
    ]


def _cut(chosen: Sequence[Sighting]) -> Iterator[Rgb]:
    last, image = None, np.zeros(0, np.uint8)
    for frame, (x, y, width, height), _ in chosen:
        if frame is not last:
            last, image = frame, frame.image()
        yield image[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))]


def square_crops(frames: Sequence[Frame], most: int, side: int) -> UInt8[np.ndarray, "n s s 3"]:
    return np.stack([images.resize(x, (side, side)) for x in _cut(evenly(sightings(frames), most))])


def _cutout(crop: Rgb) -> UInt8[np.ndarray, "s s 4"]:
    """No outline is known, so the crop fades out beyond a rounded shape that fills it."""
    size = [max(round(side * _FISH / max(crop.shape[:2])), 8) for side in crop.shape[:2]]
    margins = [((_SIDE - side) // 2, -((side - _SIDE) // 2)) for side in size]
    colour = np.pad(images.resize(crop, tuple(size)), [*margins, (0, 0)], "edge")
    y, x = (np.abs(np.arange(_SIDE) + 0.5 - _SIDE / 2) / (side / 2) for side in size)
    radius = (y[:, None] ** 2.5 + x**2.5) ** 0.4
    return np.dstack([colour, np.uint8(255 * np.clip(0.45 + (1 - radius) / 0.3, 0, 1))])


def species_bank(split: Split) -> tuple[UInt8[np.ndarray, "n s s 4"], Int[np.ndarray, " n"]]:
    """RGBA fish and their labels, as many for each class, from its boxes and its sample crops."""
    by_label = collections.defaultdict(list)
    for sighting in sightings(split.frames):
        by_label[sighting.label].append(sighting)
    quota, fish = max(_BANK // len(split.classes), 1), {}
    for label, name in enumerate(progress(split.classes, "Cutting out fish")):
        paths = evenly(split.samples.get(name, []), 2 * quota // 3)
        samples = [_cutout(images.decode_image(path.read_bytes(), path)) for path in paths]
        if own := samples + list(map(_cutout, _cut(evenly(by_label[label], quota - len(paths))))):
            fish[label] = own
    count = max(map(len, fish.values()))
    bank = [own[i % len(own)] for own in fish.values() for i in range(count)]
    return np.stack(bank), np.repeat(np.int32(list(fish)), count)
