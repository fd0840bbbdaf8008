"""The crops of real frames that an instance segmenter learns from, and the student's patches."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.data.frames import Frame
from fishjax.media import images
from fishjax.media.plates import match_lighting
from fishjax.synth import scenes
from fishjax.synth.clutter import log_uniform
from fishjax.synth.pasting import paste_shoals
from fishjax.synth.scenes import Scene
from fishjax.synth.shoals import ShoalSettings, SpriteBank
from fishjax.training.batches.sampling import sample_centre

_MAX_UPSAMPLING = 2.4  # No view enlarges its frame by more.
_MIN_LENGTH = 6  # The shortest pasted fish, in pixels of the source.
PLATE_DROPOUT = 0.25  # The share of examples whose plate is withheld, as with a moving camera.


@dataclasses.dataclass(frozen=True)
class View:
    """A crop of a frame, for the teacher.

    Attributes:
        scene: the crop and its labels, at the teacher's size. If the frame has fewer pixels than
            that, the scene keeps the frame's, so that pasted fish are no sharper than real ones.
        span: the frame's longer side, in pixels of the teacher's input.
        corner: the crop's left and top, over the frame's longer side.
        extent: its width and height, likewise.
    """

    scene: Scene
    span: float
    corner: Float[np.ndarray, "2"]
    extent: Float[np.ndarray, "2"]


def random_view(
    rng: np.random.Generator,
    frame: Scene,
    size: tuple[int, int],
    most_zoom: float,
    fish: Float[np.ndarray, "3"] | None = None,
) -> View:
    """Returns a view for a teacher of `size`. At a zoom of 1 it spans the frame's longer side.

    It is anywhere, or near a `fish`, whose x, y and length are given over that side.
    """
    least = float(np.max(np.divide(size, frame.size))) * max(frame.size) / max(size)
    most = max(min(most_zoom, _MAX_UPSAMPLING * max(frame.size) / max(size)), least)
    if fish is None:
        zoom = least if rng.random() < 1 / 3 else log_uniform(rng, least, most)
        centre = rng.random(2) * frame.size[::-1] / max(frame.size)
    else:
        zoom = float(np.clip(log_uniform(rng, 0.09, 0.27) / max(fish[2], 1e-3), least, most))
        centre = fish[:2] + rng.uniform(-0.3, 0.3, 2) * size[::-1] / max(size) / zoom
    longest, span = max(frame.size), zoom * max(size)
    sides = np.clip(np.round(np.multiply(size[::-1], longest / span)), 1, frame.size[::-1])
    middle = np.clip(centre * longest, sides / 2, frame.size[::-1] - sides / 2)
    crop = scenes.crop(frame, middle, (int(sides[1]), int(sides[0])))
    scene = scenes.resize(crop, size) if span < longest else crop
    # A copy, so that the whole frame is not kept.
    copied = Scene._make(None if x is None else x.copy() for x in scene)
    return View(copied, span, (middle - sides / 2) / longest, sides / longest)


class FrameCrop(NamedTuple):
    frame: Frame
    view: View
    is_next: bool = False  # Whether it shows the same place as the crop before it, a moment later.


def random_crop(
    rng: np.random.Generator,
    frame: Frame,
    size: tuple[int, int],
    most_zoom: float,
    fish: Float[np.ndarray, "3"] | None = None,
) -> FrameCrop:
    """Returns a view with no labels: anywhere, or near a `fish` as `fish_in_frame` gives it."""
    longest = round(most_zoom * max(size))
    image, plate = frame.image(longest), frame.plate(longest)
    if plate is not None:
        plate = match_lighting(images.resize(plate, image.shape[:2]), image)
    return FrameCrop(
        frame, random_view(rng, scenes.without_fish(image, plate), size, most_zoom, fish)
    )


def fish_in_frame(view: View) -> Float[np.ndarray, "n 3"]:
    """Returns the x, y and length of each labelled fish, over the frame's longer side."""
    boxes = view.scene.boxes * (view.extent[0] / view.scene.size[1])
    return np.column_stack([view.corner + boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(1)])


def aimed_crops(
    rng: np.random.Generator,
    frames: Sequence[Frame],
    found: Sequence[tuple[Frame, Float[np.ndarray, "n 3"]]],
    count: int,
    size: tuple[int, int],
    most_zoom: float,
) -> list[FrameCrop]:
    """Returns views of which most are near a fish that was `found`, and the rest anywhere.

    Each view of a video is followed by the same view of its next frame.
    """
    # A crowded frame gets more views, but not one for each fish.
    targets = [(frame, fish, len(every) ** -0.5) for frame, every in found for fish in every]
    chances = np.array([weight for *_, weight in targets])
    crops = []
    for _ in range(count):
        frame, fish = frames[int(rng.integers(len(frames)))], None
        if targets and rng.random() < 0.6:
            frame, fish, _ = targets[rng.choice(len(targets), p=chances / chances.sum())]
        same_rng = copy.deepcopy(rng)
        crops.append(random_crop(rng, frame, size, most_zoom, fish))
        if frame.read_next:
            later = random_crop(same_rng, frame.next(), size, most_zoom, fish)
            crops.append(later._replace(is_next=True))
    return crops


def composite(
    seed: int, scene: Scene, size: tuple[int, int], bank: SpriteBank, shoals: ShoalSettings
) -> Scene:
    """Returns a view's scene with fish pasted on it, at `size`. Its labels change no pixel."""
    shrinkage = scene.size[1] / size[1]
    shortest, longest = (max(length * shrinkage, _MIN_LENGTH) for length in shoals.length)
    shoals = dataclasses.replace(shoals, length=(shortest, longest))
    scene = scenes.mirror(scene) if seed % 2 else scene
    return scenes.resize(paste_shoals(np.random.default_rng(seed), scene, bank, shoals), size)


def _relit(rng: np.random.Generator, scene: Scene) -> Scene:
    gains = log_uniform(rng, 0.8, 1.15) * rng.uniform(0.92, 1.08, 3)
    curve = np.linspace(0, 1, 256)[:, None] ** log_uniform(rng, 0.8, 1.25)
    table = np.clip(255 * gains * curve, 0, 255).astype(np.uint8)[None]
    plate = None if scene.plate is None else cv2.LUT(scene.plate, table)
    return scene._replace(image=cv2.LUT(scene.image, table), plate=plate)


@dataclasses.dataclass(frozen=True)
class StudentPatches:
    """Patches of labelled views, at about the scale at which the student sees whole frames.

    Attributes:
        views: with the teacher's pseudo-labels, or a person's labels.
        view_size: the teacher's (height, width).
        size: a patch's (height, width).
        span: the longer side of the student's input.
        bank: what is pasted on each patch.
        shoals: how it is.
    """

    views: Sequence[View]
    view_size: tuple[int, int]
    size: tuple[int, int]
    span: int
    bank: SpriteBank
    shoals: ShoalSettings

    def patch(self, rng: np.random.Generator, index: int) -> Scene:
        view = self.views[index]
        scene, whole = view.scene, np.array(view.scene.size[::-1])
        scale = min(self.span / view.span * log_uniform(rng, 0.7, 1.4), 1.6)
        scale = max(scale * self.view_size[1] / whole[0], *np.divide(self.size, scene.size))
        sides = np.round(np.divide(self.size[::-1], scale))
        fish = scene.boxes[:, :2] + scene.boxes[:, 2:] / 2
        centre = sample_centre(rng, whole, sides, fish, aim=0.6, jitter=0.4)
        scene = scenes.resize(scenes.crop(scene, centre, (int(sides[1]), int(sides[0]))), self.size)
        if rng.random() < 0.5:
            scene = scenes.mirror(scene)
        if rng.random() < PLATE_DROPOUT:
            scene = scene._replace(plate=None)
        shoals = dataclasses.replace(self.shoals, blur=self.shoals.blur * max(scale, 1))
        return _relit(rng, paste_shoals(rng, scene, self.bank, shoals))
