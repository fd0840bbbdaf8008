"""Whole synthetic batches: Algorithm 1 of Jelea 2024, with one to three fish in each frame.

The peers draw other random numbers, so what is compared is the share of the pixels that are fish.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import jax
import numpy as np

from benchmarks import op_peers
from benchmarks.ops_speed import batch_of
from benchmarks.timing import Benchmark, per_image
from fishjax.media.images import Rgb, resize
from fishjax.synth.compositor import composite_batch
from fishjax.synth.fish import fish_bank
from fishjax.synth.settings import PasteSettings

_PASTE = PasteSettings()
_CASES = (1, 252, 448), (16, 252, 448), (128, 128, 128), (16, 1080, 1920)
_CONTROL_POINTS = np.array(
    [[0, 0], [1, 0], [0, 1], [1, 1], [0.15, 0.5], [0.5, 0.5], [0.85, 0.5]], np.float32
)
_TRANSFORMS = op_peers.albumentations.Compose(
    [
        op_peers.albumentations.ThinPlateSpline(scale_range=(0.02, 0.1), num_control_points=3, p=1),
        op_peers.albumentations.Affine(rotate=(-180, 180), fit_output=True, p=1),
    ],
    seed=0,
)

Paste = Callable[[np.random.Generator, np.ndarray, float], np.ndarray]


def _bend(rng: np.random.Generator, size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    moves = (
        rng.uniform(-1, 1, _CONTROL_POINTS.shape) * _PASTE.bend / 2 * (np.arange(7) > 3)[:, None]
    )
    return (_CONTROL_POINTS + moves).astype(np.float32) * size[1::-1], _CONTROL_POINTS * np.array(
        size[1::-1], np.float32
    )


def _rotated(
    rng: np.random.Generator, fish: np.ndarray, length: float
) -> tuple[np.ndarray, Any, Any]:
    """The fish at its length, the matrix that turns it, and the (width, height) that holds that."""
    small = resize(fish, tuple(max(round(s * length / max(fish.shape)), 2) for s in fish.shape[:2]))
    sides = np.array(small.shape[1::-1])
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(-180, 180), 1)
    room = np.ceil(np.abs(matrix[:, :2]) @ sides).astype(int)
    matrix[:, 2] = (room - matrix[:, :2] @ sides) / 2
    return small, matrix, tuple(room.tolist())


def _posed_by_albumentations(
    rng: np.random.Generator, fish: np.ndarray, length: float
) -> np.ndarray:
    small, matrix, room = _rotated(rng, fish, length)
    turned = cv2.warpAffine(small, matrix, room)
    return op_peers.tps_albumentations(turned, *_bend(rng, turned.shape))


def _posed_by_transforms(rng: np.random.Generator, fish: np.ndarray, length: float) -> np.ndarray:
    """With albumentations' classes, as its guide has it: the cut-out is bent at its own size."""
    scale = length / max(fish.shape)
    return resize(
        bent := _TRANSFORMS(image=fish)["image"],
        tuple(max(round(s * scale), 2) for s in bent.shape[:2]),
    )


def _posed_by_opencv(rng: np.random.Generator, fish: np.ndarray, length: float) -> np.ndarray:
    """One remap, through a spline that is worked out on a grid of 17x17."""
    small, matrix, room = _rotated(rng, fish, length)
    bent = (op_peers.spline_map((17, 17), *_bend(rng, (17, 17))) + 0.5) * np.divide(room, 17) - 0.5
    coarse = cv2.transform(bent.astype(np.float32), cv2.invertAffineTransform(matrix))
    return cv2.remap(small, cv2.resize(coarse, room), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]


def _matched_by_skimage(fish: np.ndarray, water: np.ndarray, solid: np.ndarray) -> np.ndarray:
    fish[solid] = op_peers.histograms_skimage(fish[solid][None], water[solid][None, ::10])[0]
    return fish


def _matched_by_opencv(fish: np.ndarray, water: np.ndarray, solid: np.ndarray) -> np.ndarray:
    own, wanted = (
        [cv2.calcHist([x], [c], solid.view(np.uint8), [256], [0, 256]).cumsum() for c in range(3)]
        for x in (fish, water)
    )
    table = np.stack(list(map(np.searchsorted, wanted, own)), -1).astype(np.uint8)
    return cv2.LUT(fish, table[None])


def _composite(
    posed: Paste, matched: Callable[..., np.ndarray], bank: list[np.ndarray], frame: Rgb, seed: int
) -> tuple[Rgb, np.ndarray]:
    rng, image = np.random.default_rng(seed), frame.copy()
    mask: Any = np.zeros(frame.shape[:2], bool)
    for _ in range(rng.choice(len(_PASTE.counts), p=_PASTE.counts)):
        length = np.exp(rng.uniform(*np.log(_PASTE.size))) * max(frame.shape)
        rgba: Any = posed(rng, bank[rng.integers(len(bank))], length)
        y, x = rng.integers(mask.shape) - np.floor_divide(rgba.shape[:2], 2)
        rgba = rgba[max(-y, 0) : len(mask) - y, max(-x, 0) : mask.shape[1] - x]
        y, x = max(y, 0), max(x, 0)
        window: Any = slice(y, y + len(rgba)), slice(x, x + rgba.shape[1])
        solid = rgba[..., 3] > 115
        if solid.any():
            colour = matched(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), image[window], solid)
            alpha = rgba[..., 3] / np.float32(255)
            image[window] = cv2.blendLinear(colour, image[window], alpha, 1 - alpha)
            mask[window] |= solid
    return image, mask


def _fish_share(ours: Any, theirs: Any) -> float:
    return abs(100 * float(np.mean(ours.mask) - np.mean([mask for _, mask in theirs])))


def synthetic(pictures: list[Rgb]) -> Iterator[Benchmark]:
    bank = np.asarray(fish_bank(jax.random.key(0), 32))
    boxes = (cv2.boundingRect((fish[..., 3] > 115).view(np.uint8)) for fish in bank)
    trimmed = [fish[y : y + h, x : x + w] for fish, (x, y, w, h) in zip(bank, boxes, strict=True)]
    for count, height, width in _CASES:
        frames, seeds = batch_of(pictures, count, height, width), range(count)
        given = (
            jax.random.split(jax.random.key(0), count),
            frames,
            np.zeros(frames.shape[:3], np.float32),
            bank,
        )
        usual = functools.partial(
            _composite, _posed_by_albumentations, _matched_by_skimage, trimmed
        )
        tuned = functools.partial(_composite, _posed_by_opencv, _matched_by_opencv, trimmed)
        plain = functools.partial(_composite, _posed_by_transforms, _matched_by_skimage, trimmed)
        peers = per_image("albumentations' classes and scikit-image", plain, frames, seeds)
        peers |= per_image("its functions on shrunken fish", usual, frames, seeds)
        peers |= per_image("hand-tuned OpenCV", tuned, frames, seeds)
        ours = functools.partial(composite_batch, *jax.device_put(given), _PASTE)
        yield Benchmark(
            "synthetic",
            f"{count} x {width}x{height}",
            ours,
            peers,
            _fish_share,
            0.4 + 4 / count**0.5,
            "% of pixels",
        )
