"""Background plates: what a fixed camera's scene looks like with no fish in it."""

import collections
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float

from fishjax.media.images import Mask, Rgb, resize, shrink
from fishjax.media.video import VideoFrame

_SAMPLE_STRIDE, _SAMPLE_COUNT = 10, 25  # A plate is the median of 25 frames, 10 apart.
PLATE_WINDOW = _SAMPLE_STRIDE * _SAMPLE_COUNT
_MIN_SAMPLES = 5
MIN_VIEW_SIMILARITY = 0.5  # Below this, a frame does not show the view of its plate.
_PERSISTENT_SHARE = 0.6  # Weed and glitter move for over this share of the time.

Motion = Bool[np.ndarray, "2 h w"]  # Where a view is darker than its plate, and where brighter.


class PlatedFrame(NamedTuple):
    """A frame with its background plate."""

    number: int
    time: Fraction
    size: tuple[int, int]  # The source's (height, width), before any shrinking.
    image: Rgb
    plate: Rgb | None  # None where the camera moves, or the video is too short.


def view_signature(image: Rgb) -> Float[np.ndarray, " d"]:
    """A picture's fine detail as a unit vector. Two of the same view have a dot product near 1."""
    grey = resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (72, 128))
    detail = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.blur(grey, (7, 7))
    # Normalising and saturating keep murky water or one high-contrast fish from dominating.
    detail = np.tanh(detail.ravel() / (2 * np.median(np.abs(detail)) + 0.1))
    return detail / (np.linalg.norm(detail) + 1e-6)


def match_lighting(plate: Rgb, image: Rgb) -> Rgb:
    """The plate in the lighting of `image`, by a robust linear fit for each channel."""
    x, y = (resize(p, (36, 64)).reshape(-1, 3).T.astype(np.float32, "C") for p in (plate, image))
    gain, offset = np.ones((3, 1)), np.median(y - x, 1, keepdims=True)
    for _ in range(3):
        weight = 1 / (((y - gain * x - offset) ** 2).sum(0) + 12)
        weight /= weight.sum()
        x0, y0 = (x @ weight)[:, None], (y @ weight)[:, None]
        gain = (((x - x0) * (y - y0) @ weight + 4) / ((x - x0) ** 2 @ weight + 4))[:, None]
        offset = y0 - gain * x0
    table = np.clip(gain * np.arange(256) + offset + 0.5, 0, 255).astype(np.uint8)
    return cv2.LUT(plate, np.ascontiguousarray(table.T)[None])


def motion(image: Rgb, plate: Rgb) -> Motion:
    """Where a frame clearly differs from its plate, at no more than 480 pixels."""
    image = shrink(image, 480)
    plate = match_lighting(resize(plate, image.shape[:2]), image)
    change = cv2.GaussianBlur(image.astype(np.float32) - plate, (0, 0), 1)
    strength = np.abs(change).max(-1)
    moved = (strength > 4 * np.median(strength[::4, ::4]) + 6).view(np.uint8)
    clear = cv2.morphologyEx(moved, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
    brighter = change.sum(-1) > 0
    return np.stack([clear & ~brighter, clear & brighter])


def dilate(mask: Mask, share: float = 1 / 40) -> Mask:
    """The mask dilated by a square whose side is a `share` of its longer side."""
    side = int(max(mask.shape) * share) | 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)) > 0


def persistent_motion(motions: Iterable[Motion]) -> Motion:
    """Where a view moves for most of the time.

    Weed stays in its place, while glitter wanders but is always brighter than the plate.
    """
    moving = [(dilate(moved.max(0)), dilate(moved[1], 1 / 10)) for moved in motions]
    weed, glitter = np.mean(moving, 0) > _PERSISTENT_SHARE
    return np.stack([weed, weed | glitter])


def with_plates(
    frames: Iterable[VideoFrame],
    wanted: Callable[[VideoFrame], bool],
    longest: int,
    plates: bool = True,
) -> Iterator[PlatedFrame]:
    """The `wanted` frames, shrunk to `longest`, each with the plate of its window of the video.

    A plate does not depend on which frames are wanted. Memory holds one window of 250 frames.
    """
    samples: collections.deque[Rgb] = collections.deque(maxlen=_SAMPLE_COUNT)
    waiting: collections.deque[PlatedFrame] = collections.deque()

    def flush() -> Iterator[PlatedFrame]:
        plate = None
        if waiting and len(samples) >= _MIN_SAMPLES:
            stack = np.stack([resize(x, samples[-1].shape[:2]) for x in samples], -1)
            plate = np.sort(stack, kind="stable")[..., len(samples) // 2].copy()
            detail = view_signature(plate)
        while waiting:
            pending = waiting.popleft()
            if (
                plate is not None
                and plate.shape == pending.image.shape
                and detail @ view_signature(pending.image) > MIN_VIEW_SIMILARITY
            ):
                pending = pending._replace(plate=plate)
            yield pending

    for count, frame in enumerate(frames, 1):
        keep, sample = wanted(frame), plates and count % _SAMPLE_STRIDE == 1
        if keep or sample:
            image = frame.image(longest)
            if keep:
                waiting.append(PlatedFrame(frame.number, frame.time, frame.size, image, None))
            if sample:
                samples.append(image)
        if not plates or count % PLATE_WINDOW == 0:
            yield from flush()
    yield from flush()
