"""The student's batches: small augmented crops of real frames, with their plates."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from fishjax.data.frames import Frame
from fishjax.media import images
from fishjax.media.images import Rgb
from fishjax.training.batches.sampling import Crop, sample_centre, shuffled_batch
from fishjax.training.batches.segmenter import Confidence, TrainingFrame
from fishjax.training.loop import Batch

_CACHED_FRAMES = 640  # Decoded frames take about 3 MB each.
_PLATE_DROPOUT = 0.25  # This fraction of crops has no plate, as a lone still has none.
_CAUSTICS = 0.4  # The fraction of crops of video that get flecks of sunlight.
_MAX_ANGLE = 15  # Degrees.
_FEATURE_STRIDE = 16


class _Decoded(NamedTuple):
    levels: tuple[Rgb, Rgb]  # At the model's size, and at twice that.
    confidence: Confidence
    fish: Float[np.ndarray, "n 2"]  # Points on fish, as fractions of the width and the height.
    plates: Sequence[Rgb]


def _fish_points(confidence: Confidence) -> Float[np.ndarray, "n 2"]:
    """Returns random points on fish. A blob's share grows as the square root of its area."""
    ids = cv2.connectedComponents((confidence[::2, ::2] > 127).astype(np.uint8))[1].astype(int)
    pixels: Int[np.ndarray, " n"] = np.flatnonzero(ids)
    if not len(pixels):
        return np.zeros((0, 2))
    weights = np.bincount(ids.flat[pixels])[ids.flat[pixels]] ** -0.5
    chosen = np.random.default_rng(0).choice(pixels, 128, p=weights / weights.sum())
    return (np.stack(np.unravel_index(chosen, ids.shape)[::-1], 1) + 0.5) / ids.shape[::-1]


def _colour_jitter(rng: np.random.Generator) -> np.ndarray:
    """Returns a look-up table for each channel that changes the light and the haze."""
    levels = np.arange(256)[:, None] * np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.04, 3))
    levels += rng.uniform(-0.15, 0.35) * rng.random() * (rng.uniform(70, 170) - levels)
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)[None]


def _add_caustics(rng: np.random.Generator, patch: Rgb) -> Rgb:
    """Returns the patch with flecks of sunlight, which differ from the plate but are not fish."""
    size, across = patch.shape[1::-1], rng.integers(4, 16)
    grids = (round(across * rng.uniform(1, 3)), across), (60, 30)
    noise = [rng.standard_normal(grid, np.float32) for grid in grids]
    broad, fine = (cv2.resize(x, size, interpolation=cv2.INTER_CUBIC) for x in noise)
    flecks = np.clip((broad + 0.4 * fine - rng.uniform(1, 2)) * rng.uniform(0.7, 3), 0, 1)
    brightness = patch.mean(-1, np.float32, keepdims=True) + 20
    lit = patch + (flecks * rng.uniform(0.2, 0.7))[..., None] * brightness
    return np.minimum(lit, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class StudentBatches:
    """An endless stream of crops.

    Attributes:
        frames: the frames, with their pseudo-labels.
        plates: returns the plates that suit a frame and its image, the best first.
        seen: the (height, width) at which the model sees a whole frame.
        size: the (height, width) of a crop.
        zoom: about a third of the crops are magnified, by up to this factor.
        features: a teacher's map of each frame, to be cropped too, at a stride of 16.
    """

    frames: Sequence[TrainingFrame]
    plates: Callable[[Frame, Rgb], Sequence[Rgb]]
    seen: tuple[int, int]
    size: tuple[int, int]
    zoom: float
    features: Sequence[Float[np.ndarray, "_ _ c"]] = ()

    @functools.cached_property
    def _decoded(self) -> Callable[[int], _Decoded]:
        @functools.lru_cache(_CACHED_FRAMES)
        def decode(index: int) -> _Decoded:
            frame, confidence = self.frames[index]
            longest = 2 * max(self.seen)
            large = images.shrink(frame.image(longest * 9 // 10), longest)
            small = images.shrink(large, max(self.seen))
            label = images.shrink(confidence(), longest) if confidence else np.zeros((2, 2), "u1")
            return _Decoded((small, large), label, _fish_points(label), self.plates(frame, small))

        return decode

    def _crop(self, rng: np.random.Generator, index: int) -> Batch:
        levels, confidence, fish, plates = self._decoded(index)
        zoom = self.zoom ** rng.random() if rng.random() < 0.35 else 1.25 ** rng.uniform(-1, 1)
        shape, size = np.array(levels[1].shape[1::-1]), np.array(self.size[::-1])
        whole = shape * zoom * np.sqrt(np.prod(self.seen) / shape.prod())
        whole *= max((size / whole).max(), 1)
        centre = sample_centre(rng, whole, size, fish * whole, aim=0.7, jitter=0.4)
        rotation = cv2.getRotationMatrix2D((0, 0), _MAX_ANGLE * rng.uniform(-1, 1) ** 3, 1)[:, :2]
        stretch = np.array([rng.choice([1, -1]) * np.exp(rng.normal(0, 0.05)), 1])
        crop = Crop(whole, size, centre, np.linalg.inv(rotation * stretch))

        table = _colour_jitter(rng)
        image = plate = cv2.LUT(crop.read(levels[int(zoom > 1.3)]), table)
        if self.frames[index].frame.read_plate and rng.random() < _CAUSTICS:
            image = _add_caustics(rng, image)
        plated = bool(plates) and rng.random() > _PLATE_DROPOUT
        if plated:
            chosen = plates[min(rng.geometric(0.6), len(plates)) - 1]
            shake = rng.normal(0, 1, 2) * (rng.random() < 0.2)
            plate = cv2.LUT(crop._replace(centre=centre + shake).read(chosen), table)
        label, span = crop.read(confidence), np.float32(whole.max())
        made = {"frame": image, "plate": plate, "plated": plated, "confidence": label, "span": span}
        if self.features:
            coarse = Crop(whole, size // _FEATURE_STRIDE, centre, crop.linear / _FEATURE_STRIDE)
            own = self.features[index]
            groups = np.split(own, range(4, own.shape[-1], 4), -1)  # OpenCV warps four channels.
            made["features"] = np.dstack([coarse.read(group) for group in groups])
        return made

    def batch(self, seed: int, examples: Sequence[int]) -> Batch:
        """Returns some numbered examples. An epoch has each frame that may show fish twice."""
        order = np.repeat(range(len(self.frames)), [1 + bool(f.confidence) for f in self.frames])
        return shuffled_batch(lambda rng, i: self._crop(rng, order[i]), len(order), seed, examples)
