"""Which example comes next, and which part of its frame is cropped."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.training.loop import Batch

type Point = Float[np.ndarray, "2"]  # (x, y) from the top-left corner, or (width, height).


@functools.lru_cache(maxsize=4)
def _permutation(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def shuffled(seed: int, count: int, examples: Sequence[int]) -> list[int]:
    """Returns the index of each numbered example. An epoch visits all `count` indices once."""
    return [int(_permutation(seed, n // count, count)[n % count]) for n in examples]


def stacked(examples: Sequence[Batch]) -> Batch:
    return {name: np.stack([example[name] for example in examples]) for name in examples[0]}


def shuffled_batch(
    make: Callable[[np.random.Generator, int], Batch],
    count: int,
    seed: int,
    examples: Sequence[int],
) -> Batch:
    """Returns `make(rng, index)` of each example. It depends only on the seed and its number."""
    indices = zip(examples, shuffled(seed, count, examples), strict=True)
    return stacked([make(np.random.default_rng([seed, 1, n]), index) for n, index in indices])


def sample_centre(
    rng: np.random.Generator, frame: Point, span: Point, fish: np.ndarray, aim: float, jitter: float
) -> Point:
    """Returns the centre of a random crop of size `span`, inside a frame of size `frame`.

    With probability `aim` it is within `jitter` times the span of one of the points `fish`.
    """
    centre = rng.random(2) * frame
    if len(fish) and rng.random() < aim:
        centre = rng.choice(fish) + rng.uniform(-jitter, jitter, 2) * span
    margin = np.minimum(span, frame) / 2
    return np.clip(centre, margin, frame - margin)


class Crop(NamedTuple):
    """An affine crop: the frame's point p lands at `linear` @ (p - `centre`) + `size` / 2."""

    frame: Point
    size: Point
    centre: Point
    linear: Float[np.ndarray, "2 2"]

    def move(self, points: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2"]:
        return (points - self.centre) @ self.linear.T + self.size / 2

    def read(self, image: np.ndarray, fill: Sequence[float] | None = None) -> np.ndarray:
        """Returns the crop of the frame at any resolution. With no `fill`, borders are mirrored."""
        pixel = self.frame / image.shape[1::-1]
        matrix = np.column_stack([self.linear * pixel, self.move(pixel / 2) - 0.5])
        border = cv2.BORDER_REFLECT if fill is None else cv2.BORDER_CONSTANT
        size = self.size.tolist()
        return cv2.warpAffine(image, matrix, size, borderMode=border, borderValue=fill or (0,))
