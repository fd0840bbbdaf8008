"""Labels for an instance segmenter: from its own predictions, or from a person's boxes."""

from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit

from fishjax.inference.instance_decoding import Decoded
from fishjax.media.images import Mask, resize
from fishjax.media.plates import motion
from fishjax.synth import scenes
from fishjax.synth.scenes import IGNORED, MAX_REAL_FISH, Scene
from fishjax.synth.sprites import Sprite, make_sprite

_ON_FISH, _NEAR_FISH = 0.4, 0.15  # Probabilities. A pixel between them, on a fish, is ignored.
_MIN_MOVING = 0.1  # A fish of which less differs from the plate may be part of the scenery.
_MIN_SPRITE = 22  # Pixels. A shorter fish is not cut out.


def _dilate(mask: Mask, cells: float, cell: float) -> Mask:
    side = 2 * round(cells * cell) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)) > 0


def _owners(decoded: Decoded, size: tuple[int, int]) -> np.ndarray:
    owners = decoded.owners.astype(np.uint16)
    return cv2.resize(owners, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def ignore_suspects(scene: Scene, suspects: Float[np.ndarray, "rows columns"]) -> Scene:
    """Returns the scene with its background ignored where `suspects` is positive.

    The pixels around a labelled fish stay background, so that its outline does not swell.
    """
    cell = scene.size[1] / suspects.shape[1]
    is_suspect = _dilate(cv2.resize(suspects, scene.size[::-1]) > 0, 0.25, cell)
    is_beside_fish = _dilate((scene.ids > 0) & (scene.ids != IGNORED), 0.6, cell)
    ids = scene.ids.copy()
    ids[is_suspect & ~is_beside_fish & (ids == 0)] = IGNORED
    return scene._replace(ids=ids)


def pseudo_label(
    scene: Scene,
    decoded: Decoded,
    suspects: Float[np.ndarray, "rows columns"],
    confident: float,
    doubt: float,
) -> tuple[Scene, Float[np.ndarray, " n"]]:
    """Returns the scene labelled with a model's confident fish, and their scores.

    A fish is confident if it scores over `confident`, its mean in `suspects` is positive, and it is
    not in the plate too. Any other that scores over `doubt` is ignored, and the rest is background.
    """
    probability = expit(cv2.resize(decoded.logits, scene.size[::-1]))
    owners, count = _owners(decoded, scene.size), len(decoded.scores) + 1
    peaks = np.zeros(count)
    np.maximum.at(peaks, decoded.owners.ravel(), expit(decoded.logits).ravel())
    on_fish = (probability > np.minimum(_ON_FISH, 0.6 * peaks)[owners]) & (owners > 0)
    areas = np.bincount(owners[on_fish], minlength=count)[1:]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners[on_fish], values[on_fish], count)[1:] / np.maximum(areas, 1)

    is_confident = (decoded.scores > confident) & (areas > 5)
    is_confident &= mean(cv2.resize(suspects, scene.size[::-1])) > 0
    if scene.plate is not None:
        moving = motion(scene.image, scene.plate).max(0)
        is_confident &= mean(resize(moving.astype(np.float32), scene.size)) > _MIN_MOVING
    chosen = np.flatnonzero(is_confident)[:MAX_REAL_FISH]
    table = np.r_[0, IGNORED * (decoded.scores > doubt)].astype(np.uint8)
    table[chosen + 1] = np.arange(len(chosen)) + 1

    cell = scene.size[1] / decoded.owners.shape[1]
    labels = table[owners]
    is_doubtful = _dilate((labels == IGNORED) & on_fish, 1, cell)
    is_doubtful |= (labels > 0) & (probability > _NEAR_FISH)
    ids = np.where(on_fish & (labels > 0), labels, np.uint8(IGNORED) * is_doubtful)
    corners = decoded.corners[chosen] * np.tile(
        np.divide(scene.size, decoded.owners.shape)[::-1], 2
    )
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return scene._replace(ids=ids, boxes=boxes), decoded.scores[chosen]


def cut_out_fish(scene: Scene, wanted: Bool[np.ndarray, " n"]) -> Iterator[Sprite]:
    """Yields a sprite of each wanted fish that is whole, alone, and not too small."""
    for k in np.flatnonzero(wanted):
        first, sides = scene.boxes[k, :2], scene.boxes[k, 2:]
        if sides.max() < _MIN_SPRITE or min(*first, *(scene.size[::-1] - first - sides)) < 2:
            continue
        near = scenes.crop(scene, first + sides / 2, (int(sides[1]) + 8, int(sides[0]) + 8))
        own, water = near.ids == k + 1, near.ids == 0
        others = ~own & ~water & (near.ids != IGNORED)
        if own.sum() > max(0.3 * sides.prod(), 20 * others.sum()) and water.any():
            alpha = cv2.GaussianBlur(own * np.uint8(255), (0, 0), 0.8)
            yield make_sprite(np.dstack([near.image, alpha]), near.image[water].mean(0))


def from_boxes(scene: Scene, boxes: Float[np.ndarray, "n 4"], fish: Mask) -> Scene:
    """Returns the scene labelled with true boxes, given a mask of all its `fish` or a guess at it.

    Each fish pixel goes to the box whose centre is nearest, in units of that box's size. A box with
    few such pixels gets an ellipse in its middle, and the rest of it is ignored.
    """
    ids, nearest = np.zeros(scene.size, np.uint8), np.full(scene.size, np.inf, np.float32)
    for k, (x, y, width, height) in enumerate(boxes):
        rows, columns = (
            np.arange(max(int(start), 0), min(int(np.ceil(start + side)), limit))
            for start, side, limit in ((y, height, scene.size[0]), (x, width, scene.size[1]))
        )
        window = np.ix_(rows, columns)
        distance = np.hypot(
            (columns + 0.5 - x) / max(width, 1) - 0.5,
            (rows[:, None] + 0.5 - y) / max(height, 1) - 0.5,
        )
        own = fish[window]
        if 8 * own.sum() < own.size:
            own = distance < 0.3
            ids[window] = np.where(ids[window] == 0, IGNORED, ids[window])
        is_won = own & (distance < nearest[window])
        nearest[window] = np.where(is_won, distance, nearest[window])
        ids[window] = np.where(is_won, k + 1 if k < MAX_REAL_FISH else IGNORED, ids[window])
    return scene._replace(ids=ids, boxes=np.array(boxes[:MAX_REAL_FISH], np.float32))
