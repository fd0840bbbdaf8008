"""A picture with its fish labelled one by one, and the crops and flips that keep those labels."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

IGNORED = 255  # The id of a pixel that may be fish. No loss counts it.
MAX_REAL_FISH, MAX_PASTED_FISH = 120, 134  # In one scene. Together they use every other id.
_MIN_SHOWN = 0.3  # A fish with less of its box inside a crop is ignored there.

type Image = UInt8[np.ndarray, "h w 3"]


class Scene(NamedTuple):
    """A training picture for an instance model.

    Attributes:
        image: the picture.
        plate: the same view with no fish, if there is one.
        ids: 0 on the background, k + 1 on fish k, and `IGNORED` where nothing is known.
        boxes: x, y, width and height of each fish. One that `ids` does not show has no effect.
    """

    image: Image
    plate: Image | None
    ids: UInt8[np.ndarray, "h w"]
    boxes: Float[np.ndarray, "n 4"]

    @property
    def size(self) -> tuple[int, int]:
        return self.ids.shape[0], self.ids.shape[1]


def without_fish(image: Image, plate: Image | None = None) -> Scene:
    """Returns the picture as a scene in which everything is background."""
    return Scene(image, plate, np.zeros(image.shape[:2], np.uint8), np.zeros((0, 4), np.float32))


def ignoring(ids: UInt8[np.ndarray, "h w"], fish: np.ndarray) -> UInt8[np.ndarray, "h w"]:
    """Returns `ids` with each fish for which `fish` is true made `IGNORED`."""
    table = np.arange(256, dtype=np.uint8)
    table[np.flatnonzero(fish) + 1] = IGNORED
    return cv2.LUT(ids, table)


def resize(scene: Scene, size: tuple[int, int]) -> Scene:
    """Returns the scene at a new (height, width)."""
    if scene.size == size:
        return scene
    scale = np.divide(size, scene.size)[::-1]
    method = cv2.INTER_AREA if scale[0] < 0.6 else cv2.INTER_LINEAR
    image = cv2.resize(scene.image, size[::-1], interpolation=method)
    plate = scene.plate
    if plate is not None:
        plate = cv2.resize(plate, size[::-1], interpolation=method)
    ids = cv2.resize(scene.ids, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return Scene(image, plate, ids, scene.boxes * np.tile(scale, 2))


def crop(scene: Scene, centre: Float[np.ndarray, "2"], size: tuple[int, int]) -> Scene:
    """Returns the part of `size` (height, width) that is nearest to being centred on an (x, y)."""
    whole = np.array(scene.size[::-1])
    sides = np.clip(size[::-1], 1, whole)
    corner = np.clip(centre - sides / 2, 0, whole - sides).astype(int)
    window = slice(corner[1], corner[1] + sides[1]), slice(corner[0], corner[0] + sides[0])
    first = np.clip(scene.boxes[:, :2] - corner, 0, sides)
    last = np.clip(scene.boxes[:, :2] + scene.boxes[:, 2:] - corner, 0, sides)
    mostly_outside = (last - first).prod(1) < _MIN_SHOWN * scene.boxes[:, 2:].prod(1)
    return Scene(
        scene.image[window],
        None if scene.plate is None else scene.plate[window],
        ignoring(scene.ids[window], mostly_outside),
        np.hstack([first, last - first]),
    )


def mirror(scene: Scene) -> Scene:
    """Returns the scene flipped from left to right."""
    boxes = scene.boxes.copy()
    boxes[:, 0] = scene.size[1] - boxes[:, 0] - boxes[:, 2]
    plate = None if scene.plate is None else cv2.flip(scene.plate, 1)
    return Scene(cv2.flip(scene.image, 1), plate, cv2.flip(scene.ids, 1), boxes)
