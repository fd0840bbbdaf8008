"""Background plates: what a fixed camera's scene looks like with no fish in it."""

import collections
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np

from fishjax.data.images import Rgb, resize, shrink
from fishjax.data.video import Shot

_EVERY, _SAMPLES = 10, 25  # A plate is the median of 25 frames, 10 apart.
_FEWEST = 5
_ALIKE = 0.5  # The least correlation between the detail of a frame and that of its plate.


class Plated(NamedTuple):
    number: int
    time: Fraction
    size: tuple[int, int]  # The source's (height, width), before any shrinking.
    image: Rgb
    plate: Rgb | None  # None where the camera moves, or the video is too short.


def _detail(image: Rgb) -> np.ndarray:
    grey = shrink(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 96).astype(np.float32)
    detail = np.tanh((grey - cv2.blur(grey, (5, 5))).ravel() / 4)  # A bold fish must not dominate.
    return detail / (np.linalg.norm(detail) + 1e-6)


def with_plates(
    shots: Iterable[Shot], wanted: Callable[[Shot], bool], longest: int, plates: bool = True
) -> Iterator[Plated]:
    """The `wanted` frames, shrunk to `longest`, each with the plate of its stretch of the video.

    A plate does not depend on which frames are wanted. Memory holds one stretch of 250 frames.
    """
    samples: collections.deque[Rgb] = collections.deque(maxlen=_SAMPLES)
    waiting: collections.deque[Plated] = collections.deque()

    def release() -> Iterator[Plated]:
        plate = None
        if waiting and len(samples) >= _FEWEST:
            stack = np.stack([resize(x, samples[-1].shape[:2]) for x in samples], -1)
            plate = np.sort(stack, kind="stable")[..., len(samples) // 2].copy()
            detail = _detail(plate)
        while waiting:
            held = waiting.popleft()
            if (
                plate is not None
                and plate.shape == held.image.shape
                and detail @ _detail(held.image) > _ALIKE
            ):
                held = held._replace(plate=plate)
            yield held

    for count, shot in enumerate(shots, 1):
        keep, sample = wanted(shot), plates and count % _EVERY == 1
        if keep or sample:
            whole = shot.image()
            image = shrink(whole, longest)
            if keep:
                waiting.append(Plated(shot.number, shot.time, whole.shape[:2], image, None))
            if sample:
                samples.append(image)
        if not plates or count % (_EVERY * _SAMPLES) == 0:
            yield from release()
    yield from release()
