"""Cut-outs that can be drawn quickly at any size, angle and bend."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

_OPAQUE = 110  # A pixel with more alpha than this belongs to the object.
_SMALLEST = 12  # The longer side at which the mipmap ends.

type Window = tuple[slice, slice]
type Colour = Float[np.ndarray, "3"]


class Sprite(NamedTuple):
    """An object to paste.

    Attributes:
        mipmap: its premultiplied RGBA picture, cropped tightly, and then halved again and again.
        brightness: its mean level, from 0 to 255.
        coverage: the share of that picture that it covers.
        water: for a fish cut from the footage, the colour around it. It is already lit by that.
    """

    mipmap: list[UInt8[np.ndarray, "_ _ 4"]]
    brightness: float
    coverage: float
    water: Colour | None


class Pose(NamedTuple):
    """Where and how a sprite is drawn.

    Attributes:
        centre: x and y, in pixels.
        length: its longer side before any foreshortening, in pixels.
        angle: clockwise, in radians.
        stretch: factors on its width and height. A negative width mirrors it.
        bend: the curvature of its long axis. At 1 the ends move by a quarter of its width.
    """

    centre: tuple[float, float]
    length: float
    angle: float
    stretch: tuple[float, float] = (1, 1)
    bend: float = 0


class Rendering(NamedTuple):
    """A posed sprite, in the `window` of the picture that it touches."""

    window: Window
    rgba: Float[np.ndarray, "h w 4"]  # Premultiplied, from 0 to 255.
    mask: Bool[np.ndarray, "h w"]
    area: float  # Of the whole object, with any part that is outside the picture.


def make_sprite(rgba: UInt8[np.ndarray, "h w 4"], water: Colour | None = None) -> Sprite:
    """Returns the sprite of a picture whose alpha is not premultiplied."""
    x, y, width, height = cv2.boundingRect((rgba[..., 3] > 20).view(np.uint8))
    mipmap = [cv2.cvtColor(rgba[y : y + height, x : x + width], cv2.COLOR_RGBA2mRGBA)]
    *colour, alpha = cv2.mean(mipmap[0])
    while max(mipmap[-1].shape[:2]) > _SMALLEST:
        half = [max(side // 2, 1) for side in mipmap[-1].shape[1::-1]]
        mipmap.append(cv2.resize(mipmap[-1], half, interpolation=cv2.INTER_AREA))
    return Sprite(mipmap, max(sum(colour) / 3 * 255 / alpha, 5), alpha / 255, water)


def with_bands(
    rng: np.random.Generator, rgba: UInt8[np.ndarray, "h w 4"]
) -> UInt8[np.ndarray, "h w 4"]:
    """Returns a fish with a few broad bands of black, white and colour, as many reef fish have.

    A model that has not seen these takes each band for a fish.
    """
    y, x = np.indices(rgba.shape[:2], np.float32) / max(rgba.shape) - 0.5
    along = x + rng.normal(0, 0.25) * y + rng.normal(0, 0.8) * y**2
    colours = np.array([np.full(3, 8), np.full(3, 250), rng.uniform(0, 255, 3)], np.float32)
    edges = np.sort(rng.uniform(-0.42, 0.42, rng.integers(1, 8)))
    order = np.cumsum(rng.choice([1, 2], len(edges) + 1))
    bands = colours[order % 3 if rng.random() < 0.5 else (order[0] + np.arange(len(order))) % 2]
    painted = cv2.GaussianBlur(bands[np.searchsorted(edges, along)], (0, 0), rng.uniform(1, 5))
    skin = rgba[..., :3] + rng.uniform(0.7, 0.95) * (painted - rgba[..., :3])
    return np.dstack([skin.astype(np.uint8), rgba[..., 3]])


def render(sprite: Sprite, pose: Pose, blur: float, size: tuple[int, int]) -> Rendering | None:
    """Returns the sprite as it shows in a picture of `size`, or None if it is outside.

    `blur` is the sigma of a Gaussian, in pixels of the picture.
    """
    full_height, full_width = sprite.mipmap[0].shape[:2]
    scale = pose.length / max(full_height, full_width)
    width, height = full_width * scale * pose.stretch[0], full_height * scale * pose.stretch[1]
    shrinkage = math.sqrt(full_width * full_height / abs(width * height))
    texture = sprite.mipmap[min(max(int(math.log2(shrinkage) + 0.3), 0), len(sprite.mipmap) - 1)]

    cos, sin = math.cos(pose.angle), math.sin(pose.angle)
    bent_height = height + 0.7 * abs(pose.bend * width)
    reach = abs(cos * width) + abs(sin * bent_height), abs(sin * width) + abs(cos * bent_height)
    spans = []
    for centre, extent, limit in zip(pose.centre, reach, size[::-1], strict=True):
        half = extent / 2 + 2.5 * blur + 1.5
        spans.append(slice(max(int(centre - half), 0), min(int(centre + half) + 1, limit)))
    if any(span.stop - span.start < 2 for span in spans):
        return None

    x = np.arange(spans[0].start, spans[0].stop, dtype=np.float32) - pose.centre[0]
    y = np.arange(spans[1].start, spans[1].stop, dtype=np.float32)[:, None] - pose.centre[1]
    along = x * (cos / width) + y * (sin / width)  # Both run from -0.5 to 0.5 over the sprite.
    across = x * (-sin / height) + y * (cos / height)
    across += (along * along - 1 / 12) * (pose.bend * abs(width) / height)
    rows, columns = texture.shape[:2]
    source = along * columns + (columns - 1) / 2, across * rows + (rows - 1) / 2
    sharp = cv2.remap(texture, *source, cv2.INTER_LINEAR)
    mask = sharp[..., 3] > _OPAQUE
    if not mask.any():
        return None
    rgba = cv2.GaussianBlur(sharp.astype(np.float32), (0, 0), max(blur, 0.1))
    return Rendering((spans[1], spans[0]), rgba, mask, abs(width * height) * sprite.coverage)
