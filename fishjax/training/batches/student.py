"""Small random patches of real frames with their plates, for an encoder that is being trained."""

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
from fishjax.training.batches.segmenter import Confidence, TrainingFrame, shuffled, stacked
from fishjax.training.loop import Batch

_KEPT = 640  # Decoded frames in memory, of about 3 MB each.
_AIMED = 0.7  # The share of the patches of a frame with fish that show one.
_UNPLATED = 0.25  # The share that go without their plate, as a lone still does.
_SUNLIT = 0.4  # The share of the patches of video that get flecks of light.
_TURN = 15  # Degrees.


class _Decoded(NamedTuple):
    levels: tuple[Rgb, Rgb]  # At the model's size, and at twice that.
    confidence: Confidence
    fish: Float[np.ndarray, "n 2"]  # Points on fish, as shares of the width and the height.
    plates: Sequence[Rgb]


def _points(confidence: Confidence) -> Float[np.ndarray, "n 2"]:
    """Some on each blob: more on a large one, but not in proportion."""
    ids = cv2.connectedComponents((confidence[::2, ::2] > 127).astype(np.uint8))[1].astype(int)
    pixels: Int[np.ndarray, " n"] = np.flatnonzero(ids)
    if not len(pixels):
        return np.zeros((0, 2))
    chance = np.bincount(ids.flat[pixels])[ids.flat[pixels]] ** -0.5
    chosen = np.random.default_rng(0).choice(pixels, 128, p=chance / chance.sum())
    return (np.stack(np.unravel_index(chosen, ids.shape)[::-1], 1) + 0.5) / ids.shape[::-1]


def _relit(rng: np.random.Generator) -> np.ndarray:
    """A table for each channel: other light, and more or less haze."""
    levels = np.arange(256)[:, None] * np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.04, 3))
    levels += rng.uniform(-0.15, 0.35) * rng.random() * (rng.uniform(70, 170) - levels)
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)[None]


def _sunlit(rng: np.random.Generator, patch: Rgb) -> Rgb:
    """With ragged flecks of light, as waves cast them. They differ from the plate, as fish do."""
    size, across = patch.shape[:2], rng.integers(4, 16)
    broad, fine = (
        cv2.resize(
            rng.standard_normal(cells, np.float32), size[::-1], interpolation=cv2.INTER_CUBIC
        )
        for cells in ((round(across * rng.uniform(1, 3)), across), (60, 30))
    )
    flecks = np.clip((broad + 0.4 * fine - rng.uniform(1, 2)) * rng.uniform(0.7, 3), 0, 1)
    lit = patch * np.float32(1) + (flecks * rng.uniform(0.2, 0.7))[..., None] * (
        patch.mean(-1, np.float32, keepdims=True) + 20
    )
    return np.minimum(lit, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class StudentBatches:
    """An endless stream of patches.

    Attributes:
        plates: those that may go with a frame, the best first.
        seen: the (height, width) at which the model sees a whole frame of the usual shape.
        size: that of a patch.
        zoom: a third of the patches are magnified, by up to this.
    """

    scenes: Sequence[TrainingFrame]
    plates: Callable[[Frame, Rgb], Sequence[Rgb]]
    seen: tuple[int, int]
    size: tuple[int, int]
    zoom: float

    @functools.cached_property
    def _decoded(self) -> Callable[[int], _Decoded]:
        @functools.lru_cache(_KEPT)
        def decode(index: int) -> _Decoded:
            frame, confidence = self.scenes[index]
            longest = 2 * max(self.seen)
            large = images.shrink(frame.image(longest * 9 // 10), longest)
            small = images.shrink(large, max(self.seen))
            known = images.shrink(confidence(), longest) if confidence else np.zeros((2, 2), "u1")
            return _Decoded((small, large), known, _points(known), self.plates(frame, small))

        return decode

    def _patch(self, rng: np.random.Generator, index: int) -> Batch:
        levels, confidence, fish, plates = self._decoded(index)
        zoom = self.zoom ** rng.random() if rng.random() < 0.35 else 1.25 ** rng.uniform(-1, 1)
        shape, size = np.array(levels[1].shape[1::-1]), np.array(self.size[::-1])
        whole = shape * zoom * np.sqrt(np.prod(self.seen) / shape.prod())
        whole *= max((size / whole).max(), 1)
        centre = rng.random(2) * whole
        if len(fish) and rng.random() < _AIMED:
            centre = rng.choice(fish) * whole + rng.uniform(-0.4, 0.4, 2) * size
        centre = np.clip(centre, size / 2, whole - size / 2)
        turn = cv2.getRotationMatrix2D((0, 0), _TURN * rng.uniform(-1, 1) ** 3, 1)[:, :2]
        turn *= [rng.choice([1, -1]) * np.exp(rng.normal(0, 0.05)), 1]

        def cut(picture: np.ndarray, slip: np.ndarray | float = 0) -> np.ndarray:
            scale = picture.shape[1::-1] / whole
            corner = (centre + slip - turn @ (size - 1) / 2) * scale - 0.5
            matrix = np.column_stack([turn * scale[:, None], corner])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(picture, matrix, tuple(size), None, flags, cv2.BORDER_REFLECT)

        light = _relit(rng)
        patch = plate = cv2.LUT(cut(levels[int(zoom > 1.3)]), light)
        if self.scenes[index].frame.read_plate and rng.random() < _SUNLIT:
            patch = _sunlit(rng, patch)
        if plated := bool(plates) and rng.random() > _UNPLATED:
            chosen = plates[min(rng.geometric(0.6), len(plates)) - 1]
            plate = cv2.LUT(cut(chosen, rng.normal(0, 1, 2) * (rng.random() < 0.2)), light)
        return {
            "frame": patch,
            "plate": plate,
            "plated": plated,
            "confidence": cut(confidence),
            "span": np.float32(whole.max()),
        }

    @functools.cached_property
    def _epoch(self) -> list[int]:
        """Frames that may have fish come twice: empty ones only take pasted fish."""
        return [i for i, scene in enumerate(self.scenes) for _ in range(1 + bool(scene.confidence))]

    def batch(self, seed: int, examples: Sequence[int]) -> Batch:
        order = (self._epoch[place] for place in shuffled(seed, len(self._epoch), examples))
        chosen = zip(examples, order, strict=True)
        return stacked([self._patch(np.random.default_rng([seed, 1, n]), i) for n, i in chosen])
