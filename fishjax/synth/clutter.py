"""Procedural things that are not fish. Without them, a model takes anything pasted for a fish."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from fishjax.synth.sprites import Sprite, make_sprite

_SIDE = 128
_MIDDLE = _SIDE // 2
_SUBPIXEL_BITS = 4

type Alpha = UInt8[np.ndarray, "s s"]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Returns a number whose logarithm is uniform."""
    return low * math.exp(rng.random() * math.log(high / low))


def _noise(rng: np.random.Generator, sigma: float) -> Float[np.ndarray, "s s"]:
    smooth = cv2.GaussianBlur(rng.random((_SIDE, _SIDE), np.float32), (0, 0), sigma)
    return (smooth - smooth.mean()) / smooth.std()


def _speck(rng: np.random.Generator, alpha: Alpha) -> None:
    cv2.circle(alpha, (_MIDDLE, _MIDDLE), _SIDE // 3, 255, cv2.FILLED, cv2.LINE_AA)


def _bubble(rng: np.random.Generator, alpha: Alpha) -> None:
    for opacity, thickness in (70, cv2.FILLED), (255, int(rng.integers(4, 14))):
        cv2.circle(alpha, (_MIDDLE, _MIDDLE), _SIDE // 3, opacity, thickness, cv2.LINE_AA)


def _weed(rng: np.random.Generator, alpha: Alpha) -> None:
    along = np.linspace(0, 1, 16)
    for _ in range(rng.integers(1, 9)):
        across = 0.5 + np.polyval(rng.normal(0, (0.15, 0.12, 0.1)), along)
        blade = np.stack([along * rng.uniform(0.6, 1), across], 1) * (_SIDE << _SUBPIXEL_BITS)
        thickness = int(rng.integers(1, 4))
        points = [blade.astype(np.int32)]
        cv2.polylines(alpha, points, False, 255, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _bait_arm(rng: np.random.Generator, alpha: Alpha) -> None:
    cv2.line(alpha, (0, _MIDDLE), (_SIDE, _MIDDLE), 255, int(rng.integers(2, 7)), cv2.LINE_AA)
    if rng.random() < 0.6:
        width, height = rng.integers(5, 14, 2)
        alpha[_MIDDLE - height : _MIDDLE + height, -2 * width :] = 255


def _debris(rng: np.random.Generator, alpha: Alpha) -> None:
    y, x = np.mgrid[:_SIDE, :_SIDE] / _MIDDLE - 1
    radius = np.hypot(x, y * rng.uniform(1, 1.8))
    radius += rng.uniform(0.12, 0.3) * _noise(rng, rng.uniform(5, 14))
    radius += rng.uniform(0, 0.08) * _noise(rng, 2)
    alpha[:] = 255 * np.clip((0.62 - radius) * 30, 0, 1) * (np.hypot(x, y) < 1)
    alpha[_MIDDLE, _MIDDLE] = 255


class Kind(NamedTuple):
    """One kind of clutter.

    Attributes:
        draw: paints its shape into an empty alpha channel.
        share: how much of all clutter is of this kind.
        length: the range of its longer side, in pixels.
        most: how many come together.
        is_bright: whether it reflects the light, as marine snow does.
        is_solid: whether a fish behind it is hidden there, and not merely crossed.
    """

    draw: Callable[[np.random.Generator, Alpha], None]
    share: float
    length: tuple[float, float]
    most: int = 1
    is_bright: bool = False
    is_solid: bool = False


_KINDS = (
    Kind(_speck, 0.1, (2, 10), most=11, is_bright=True),
    Kind(_bubble, 0.05, (4, 20), most=5, is_bright=True),
    Kind(_weed, 0.25, (40, 300)),
    Kind(_bait_arm, 0.1, (150, 500), is_solid=True),
    Kind(_debris, 0.5, (16, 160), is_solid=True),
)

type Clutter = list[tuple[Kind, Sprite]]


def make_clutter(rng: np.random.Generator, count: int) -> Clutter:
    """Returns `count` different objects."""
    clutter = []
    for index in rng.choice(len(_KINDS), count, p=[kind.share for kind in _KINDS]):
        alpha = np.zeros((_SIDE, _SIDE), np.uint8)
        _KINDS[index].draw(rng, alpha)
        colour = 128 * (1 + rng.uniform(0, 0.5) * rng.uniform(-1, 1, 3))
        texture = 1 + rng.uniform(0, 0.3) * _noise(rng, log_uniform(rng, 1, 12))
        rgba = np.dstack([np.clip(colour * texture[..., None], 0, 255), alpha]).astype(np.uint8)
        clutter.append((_KINDS[index], make_sprite(rgba)))
    return clutter
