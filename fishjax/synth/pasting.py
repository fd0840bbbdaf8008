"""Blending shoals and clutter into a scene, with an exact label for each fish.

A scene may get a hundred small fish, each of which touches few pixels. So this runs on the host,
where the cost follows the pixels touched. `compositor` is the paper's method, for a few large fish.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.synth import scenes
from fishjax.synth.clutter import log_uniform
from fishjax.synth.scenes import Image, Scene
from fishjax.synth.shoals import Item, ShoalSettings, SpriteBank, arrange
from fishjax.synth.sprites import Colour, Rendering, render

_BLACK_LEVEL = 25  # Added before colours are divided, as red is near 0 in deep water.
_MIN_CONTRAST = 2.5  # Levels, above the noise. A fainter fish could not be seen, and is not pasted.
_IN_WEED = 0.15  # The share of fish that have blades of weed in front of them.
_RESTING = 0.08  # The share of fish that also show in the plate. A third of those have left.
_FIXED_CLUTTER = 0.85  # The share of clutter that is in the plate too. The rest drifts by.
_MIN_VISIBLE = 0.25  # A pasted fish that shows less of itself is ignored...
_PLAINLY_VISIBLE = 1500  # ...unless it still has this many pixels.


class _Water(NamedTuple):
    """The colour and the noise of a picture's open water, which is its smoothest quarter."""

    colour: Colour
    noise: float
    bright: Colour  # That of the picture's brightest quarter.


def _open_water(image: Image) -> _Water:
    blocks = [max(side // 16, 1) for side in image.shape[1::-1]]
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    detail = cv2.absdiff(grey, cv2.blur(grey, (3, 3))).astype(np.float32)
    roughness = cv2.resize(detail, blocks, interpolation=cv2.INTER_AREA).ravel()
    smoothest = np.argsort(roughness, kind="stable")[: len(roughness) // 4 + 1]
    colours = cv2.resize(image, blocks, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    brightest = np.argsort(colours.sum(1), kind="stable")[-len(smoothest) :]
    noise = 1.3 * float(roughness[smoothest].mean())
    return _Water(colours[smoothest].mean(0), noise, colours[brightest].mean(0))


def _colour_matrix(
    rng: np.random.Generator, item: Item, behind: Colour, water: _Water
) -> Float[np.ndarray, "3 4"]:
    """Returns the linear map from an item's premultiplied RGBA to its lit and hazy RGB."""
    light = item.lighting
    if item.sprite.water is None:
        haze, clarity = behind + light.distance * (water.colour - behind), light.clarity
        lit = haze + light.sunlit * (0.6 * water.bright - haze)
        illuminant = light.brightness * (lit + light.whiteness * (lit.mean() - lit))
        greying = (1 - light.greying) * np.eye(3) + light.greying / 3
        gains, offset = greying * (illuminant / item.sprite.brightness)[:, None], np.zeros(3)
    else:
        haze, clarity = behind, (1 + light.clarity) / 2
        gain = (behind + _BLACK_LEVEL) / (item.sprite.water + _BLACK_LEVEL)
        gain = gain ** rng.uniform(0.4, 1) * rng.uniform(0.85, 1.15)
        gains, offset = np.diag(gain), (gain - 1) * _BLACK_LEVEL
    return np.column_stack([clarity * gains, (clarity * offset + (1 - clarity) * haze) / 255])


def _behind_weed(rng: np.random.Generator, rgba: np.ndarray, length: float) -> np.ndarray:
    """Returns a fish with upright strips cut out, in which the scene's own pixels will show."""
    height, width = rgba.shape[:2]
    shown = np.full((height, width), 255, np.uint8)
    tops, lean = rng.uniform(-0.3, 0.6) * height, rng.normal(0, 0.3)
    for _ in range(rng.integers(2, 16)):
        x, top = rng.uniform(0, width), rng.normal(tops, 0.25 * height)
        tip = int(x + rng.normal(lean, 0.2) * (height - top)), int(top)
        thickness = max(int(length * log_uniform(rng, 0.01, 0.05)), 1)
        cv2.line(shown, (int(x), height), tip, 0, thickness, cv2.LINE_AA)
    return rgba * (cv2.GaussianBlur(shown, (3, 3), 0.7)[..., None] * np.float32(1 / 255))


def _blend(under: Image, colour: np.ndarray, alpha: np.ndarray) -> Image:
    transparency = cv2.cvtColor(1 - alpha, cv2.COLOR_GRAY2RGB)
    return cv2.add(under * transparency, colour, dtype=cv2.CV_8U)


def _with_labels(scene: Scene, before: Scene, pasted: list[Rendering]) -> Scene:
    """Returns the scene with a box around what shows of each fish. Hidden ones are ignored."""
    boxes, hidden = list(before.boxes), []
    if boxes:
        old, new = (cv2.calcHist([x.ids], [0], None, [256], [0, 256]) for x in (before, scene))
        hidden += list((new < old / 2).ravel()[1 : len(boxes) + 1])
    for fish in pasted:
        shown = (scene.ids[fish.window] == len(boxes) + 1).view(np.uint8)
        x, y, width, height = cv2.boundingRect(shown)
        boxes.append((x + fish.window[1].start, y + fish.window[0].start, width, height))
        least = min(_MIN_VISIBLE * fish.area, _PLAINLY_VISIBLE)
        hidden.append(np.less(cv2.countNonZero(shown), max(least, 5)))
    ids = scenes.ignoring(scene.ids, np.array(hidden))
    return scene._replace(ids=ids, boxes=np.array(boxes, np.float32).reshape(-1, 4))


def paste_shoals(
    rng: np.random.Generator, scene: Scene, bank: SpriteBank, settings: ShoalSettings
) -> Scene:
    """Returns the scene with fish and clutter pasted on it. Its own fish keep their labels."""
    image, ids = scene.image.copy(), scene.ids.copy()
    plate = None if scene.plate is None else scene.plate.copy()
    water = _open_water(image)
    grain = cv2.GaussianBlur(rng.standard_normal(scene.size, np.float32), (3, 3), 0.5)
    grain = grain * np.float32(water.noise * rng.uniform(0.5, 1.8))
    pasted: list[Rendering] = []
    for item in arrange(rng, bank, settings, scene.size)[-scenes.MAX_PASTED_FISH :]:
        is_fish, length = item.clutter is None, item.pose.length
        softness = settings.blur * rng.uniform(0.5, 1.3) * (item.sprite.water is None)
        defocus = 0.012 * length * rng.random() ** 3
        drawn = render(item.sprite, item.pose, math.hypot(softness, defocus), scene.size)
        if drawn is None:
            continue
        window, rgba, mask = drawn.window, drawn.rgba, drawn.mask.view(np.uint8)
        if is_fish and length > 24 and rng.random() < _IN_WEED:
            rgba = _behind_weed(rng, rgba, length)
        behind = np.array(cv2.mean(image[window], mask)[:3])
        colour = cv2.transform(rgba, _colour_matrix(rng, item, behind, water))
        alpha = rgba[..., 3] * (1 / 255)
        noise = cv2.cvtColor(grain[window] * alpha, cv2.COLOR_GRAY2RGB)
        blended = _blend(image[window], colour + noise, alpha)
        contrast = max(cv2.mean(cv2.absdiff(blended, image[window]), mask))
        if is_fish and contrast < _MIN_CONTRAST + 4 * water.noise / cv2.countNonZero(mask) ** 0.5:
            continue
        if plate is not None and rng.random() < (_RESTING if is_fish else _FIXED_CLUTTER):
            strength = rng.uniform(0.5, 1)
            plate[window] = _blend(plate[window], strength * colour, strength * alpha)
            if is_fish and rng.random() < 1 / 3:
                continue
        image[window] = blended
        if item.clutter is None:
            pasted.append(drawn)
            ids[window][drawn.mask] = len(scene.boxes) + len(pasted)
        elif item.clutter.is_solid:
            ids[window][drawn.mask] = 0
    if rng.random() < 0.7:  # So that a pasted fish is no cleaner than a real one.
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR))
    return _with_labels(Scene(image, plate, ids, scene.boxes), scene, pasted)
