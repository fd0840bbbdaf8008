"""Labels for an instance segmenter: from its own predictions, or from a person's boxes."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from fishjax.config.settings import InstancesSection
from fishjax.inference.instance_decoding import Decoded
from fishjax.media.images import Mask, resize
from fishjax.models.variables import Variables
from fishjax.synth import scenes
from fishjax.synth.scenes import IGNORED, MAX_REAL_FISH, Scene
from fishjax.synth.sprites import Sprite, make_sprite
from fishjax.training.batches.views import FrameCrop, View
from fishjax.training.probe import Features, apply_probe
from fishjax.training.scenery import StaticMaps, find_scenery

_ON_FISH, _NEAR_FISH = 0.4, 0.15  # Probabilities. A pixel between them, on a fish, is ignored.
_MAX_GROWTH = 2.2  # Motion that would enlarge a fish's box more than this is something else.
_MIN_SPRITE = 22  # Pixels. A shorter fish is not cut out.
_REACH = 1.2  # How far a fish may swim by the next frame, in body lengths.
_NEIGHBOUR_SHARE = 0.3


def _dilate(mask: Mask, cells: float, cell: float) -> Mask:
    side = 2 * round(cells * cell) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)) > 0


def _owners(decoded: Decoded, size: tuple[int, int]) -> np.ndarray:
    owners = decoded.owners.astype(np.uint16)
    return cv2.resize(owners, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


class ProbedCrop(NamedTuple):
    """A view with no labels, and what can be said of each patch of it before any training.

    Attributes:
        view: the view.
        features: the frozen encoder's.
        likeness: what the linear probe gives: about 1 on a fish, and 0 on background.
        scenery: where it is like a fish but is none. That is all of a frame known to be empty.
        passing: the pixels that differ from the plate, and that seldom do so.
        is_next: as in `FrameCrop`.
    """

    view: View
    features: Features
    likeness: Float[np.ndarray, "rows columns"]
    scenery: Bool[np.ndarray, "rows columns"]
    passing: Mask
    is_next: bool = False


def _in_view(whole: np.ndarray, view: View, size: tuple[int, ...]) -> np.ndarray:
    """Returns the part of a map of the whole frame that a view shows, at `size`."""
    left, top = (view.corner * max(whole.shape)).astype(int)
    width, height = np.ceil(view.extent * max(whole.shape)).astype(int)
    return resize(whole[top : top + height, left : left + width].astype(np.float32), size)


def _static_patches(crop: FrameCrop, static: StaticMaps, grid: tuple[int, ...]) -> np.ndarray:
    whole = static.of(crop.frame)
    return np.full(grid, np.nan) if whole is None else _in_view(whole, crop.view, grid)


def _passing(crop: FrameCrop) -> Mask:
    motion = None if crop.frame.empty else crop.frame.motion_masks()
    if motion is None:
        return np.zeros(crop.view.scene.size, bool)
    return _in_view(motion[1], crop.view, crop.view.scene.size) > 0.5


def probe_crops(
    crops: Sequence[FrameCrop],
    features: Sequence[Features],
    probe: Variables,
    static: StaticMaps,
    suspect: float,
) -> list[ProbedCrop]:
    """Returns the crops with their maps. Only a likeness over `suspect` can be scenery."""
    likeness = np.array([apply_probe(probe, each) for each in features])
    is_suspect, scenery = likeness > suspect, np.zeros(likeness.shape, bool)
    _, sources = np.unique([c.frame.video or c.frame.name for c in crops], return_inverse=True)
    last_block = slice(-len(probe["kernel"]), None)
    suspects = [x[mask, last_block] for x, mask in zip(features, is_suspect, strict=True)]
    scenery[is_suspect] = find_scenery(
        np.concatenate(suspects, dtype=np.float32),
        np.array([_static_patches(crop, static, likeness.shape[1:]) for crop in crops])[is_suspect],
        sources[np.nonzero(is_suspect)[0]],
    )
    scenery[[crop.frame.empty for crop in crops]] = True
    return [
        ProbedCrop._make((crop.view, *maps, _passing(crop), crop.is_next))
        for crop, *maps in zip(crops, features, likeness, scenery, strict=True)
    ]


def along_tracks(before: Decoded, after: Decoded) -> tuple[Decoded, Decoded]:
    """Returns the fish of one view at two moments, each with some of its score at the other.

    So a fish that is faint in one frame is still labelled, and a glint or a false split is not.
    """
    first, second = before.corners[:, None], after.corners
    lengths = sum((x[..., 2:] - x[..., :2]).max(-1) for x in (first, second)) / 2
    moves = (first - second)[..., :2] + (first - second)[..., 2:]
    costs = np.minimum(np.linalg.norm(moves / 2, axis=-1) / (_REACH * lengths + 1e-6), 1)
    rows, columns = linear_sum_assignment((costs - 1) * np.outer(before.scores, after.scores))
    is_match = costs[rows, columns] < 1
    rows, columns = rows[is_match], columns[is_match]

    def shared(own: Decoded, indices: np.ndarray, others: np.ndarray) -> Decoded:
        scores = (1 - _NEIGHBOUR_SHARE) * own.scores
        scores[indices] += _NEIGHBOUR_SHARE * others
        return own._replace(scores=scores)

    return shared(before, rows, after.scores[columns]), shared(after, columns, before.scores[rows])


def label_crop(
    crop: ProbedCrop, decoded: Decoded | None, settings: InstancesSection
) -> tuple[View, Float[np.ndarray, " n"]]:
    """Returns the view with a model's confident fish as its labels, and some scores.

    Those are of the labelled fish, in order, and then of the doubtful ones.

    What passes by, or what the probe takes for fish, is ignored unless it is scenery or labelled.
    The still pixels beside a labelled fish stay background, so that its outline does not swell.
    """
    scene, scores = crop.view.scene, np.zeros(0)
    if decoded:
        scene, scores = _pseudo_label(crop, decoded, settings)
    if crop.passing.any():
        scene = _grow_by_motion(scene, crop.passing)
    patch = scene.size[1] / crop.likeness.shape[1]
    is_suspect = cv2.resize(crop.likeness * ~crop.scenery, scene.size[::-1]) > settings.suspect
    is_beside_fish = _dilate((scene.ids > 0) & (scene.ids != IGNORED), 0.6, patch)
    is_suspect = _dilate(is_suspect, 0.25, patch) | _dilate(crop.passing, 0.35, patch)
    is_ignored = (is_suspect & ~is_beside_fish) | crop.passing
    ids = np.where(is_ignored & (scene.ids == 0), IGNORED, scene.ids)
    return dataclasses.replace(crop.view, scene=scene._replace(ids=ids)), scores


def _pseudo_label(
    crop: ProbedCrop, decoded: Decoded, settings: InstancesSection
) -> tuple[Scene, Float[np.ndarray, " n"]]:
    """A fish is labelled if the model is sure and the probe agrees, and ignored if doubtful."""
    scene = crop.view.scene
    probability = expit(cv2.resize(decoded.logits, scene.size[::-1]))
    owners, count = _owners(decoded, scene.size), len(decoded.scores) + 1
    peaks = np.zeros(count)
    np.maximum.at(peaks, decoded.owners.ravel(), expit(decoded.logits).ravel())
    on_fish = (probability > np.minimum(_ON_FISH, 0.6 * peaks)[owners]) & (owners > 0)
    areas = np.bincount(owners[on_fish], minlength=count)[1:]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners[on_fish], values[on_fish], count)[1:] / np.maximum(areas, 1)

    likeness, scenery = (cv2.resize(np.float32(x), scene.size[::-1]) for x in crop[2:4])
    likeness, scenery = np.maximum(likeness, crop.passing), scenery * ~crop.passing
    is_possible = (decoded.scores > settings.doubt) & (mean(scenery) < 0.5)
    is_confident = is_possible & (decoded.scores > settings.confident) & (areas > 5)
    is_confident &= (mean(likeness) > settings.suspect) & (mean(scenery) < 0.25)
    chosen = np.flatnonzero(is_confident)[:MAX_REAL_FISH]
    doubtful = np.setdiff1d(np.flatnonzero(is_possible), chosen)
    table = np.r_[0, IGNORED * is_possible].astype(np.uint8)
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
    return scene._replace(ids=ids, boxes=boxes), decoded.scores[np.r_[chosen, doubtful]]


def _grow_by_motion(scene: Scene, passing: Mask) -> Scene:
    """Returns the scene with each lone fish grown over the motion that it is a part of.

    A tail that is hard to see still differs from the plate.
    """
    is_fish = (scene.ids > 0) & (scene.ids != IGNORED)
    _, blobs, stats, _ = cv2.connectedComponentsWithStats((is_fish | passing).view(np.uint8))
    pairs = np.unique(np.stack([blobs[is_fish], scene.ids[is_fish]], 1), axis=0)
    ids, boxes = scene.ids.copy(), scene.boxes.copy()
    for blob, number in pairs:
        box, extent = boxes[number - 1], stats[blob, :4]
        first = np.minimum(box[:2], extent[:2])
        sides = np.maximum(box[:2] + box[2:], extent[:2] + extent[2:]) - first
        if np.sum(pairs[:, 0] == blob) == 1 and sides.prod() < _MAX_GROWTH * box[2:].prod():
            ids[blobs == blob], boxes[number - 1] = number, (*first, *sides)
    return scene._replace(ids=ids, boxes=boxes)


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
