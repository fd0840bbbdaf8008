"""Background plates for stills, each the median of several pictures of one fixed view."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, UInt8

from fishjax.data.frames import Frame
from fishjax.media.images import Mask, Rgb, encode_image, resize, shrink
from fishjax.media.plates import MIN_VIEW_SIMILARITY, match_lighting, view_signature
from fishjax.sequences import evenly_spaced

_MAX_PLATES = 100
_MIN_PICTURES, _MAX_PICTURES = 4, 9  # For one plate.
_MAX_CANDIDATES = 40  # The pictures of a view among which `attach_plates` chooses those.
_PLATE_SIDE = 960
_MIN_GROUP_SIMILARITY = 0.6


def _thumbnail(image: Rgb) -> Float[np.ndarray, " d"]:
    return resize(image, (18, 32)).astype(np.float32).ravel()


def _sort_by_colour(thumbnails: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Indices by distance in colour from `target`. The square root limits the effect of a fish."""
    return np.argsort(np.sqrt(np.abs(thumbnails - target)).mean(1), kind="stable")


def group_by_view(pictures: Iterable[Rgb], max_size: int = _MAX_PICTURES) -> list[list[int]]:
    """Groups of indices of pictures with one view and similar light, by greedy set cover."""
    features = [(view_signature(picture), _thumbnail(picture)) for picture in pictures]
    signatures, thumbnails = map(np.array, zip(*features, strict=True))
    candidates = []
    for signature, thumbnail in features:
        same = np.flatnonzero(signatures @ signature > _MIN_GROUP_SIMILARITY)
        if len(same) >= _MIN_PICTURES:
            nearest = same[_sort_by_colour(thumbnails[same], thumbnail)[:max_size]]
            candidates.append(set(nearest.tolist()))
    groups: list[set[int]] = []
    while candidates and len(groups) < _MAX_PLATES:
        covered = set().union(*groups)
        best = max(candidates, key=lambda group: len(group - covered))
        if len(best - covered) < 2:
            break
        groups.append(best)
    return [sorted(group) for group in groups]


def median_plate(pictures: Sequence[Rgb], fish: Sequence[Mask]) -> Rgb:
    """The median of the pictures that show no fish at each pixel, or of all if none does."""
    hidden = np.stack(fish, -1)
    hidden &= ~hidden.all(-1, keepdims=True)
    ranked = np.sort(np.stack(pictures, -1) | np.uint8(255) * hidden[:, :, None], kind="stable")
    shown = (~hidden).sum(-1)[:, :, None, None]
    low, high = (np.take_along_axis(ranked, i, -1)[..., 0] for i in ((shown - 1) // 2, shown // 2))
    return low + (high - low) // 2


def attach_plates(stills: list[Frame]) -> list[Frame]:
    """The same stills, with a plate for those of a fixed view, before any fish is known.

    A plate draws on many stills, in any light, so that a resting fish is seldom in most of them.
    """
    result = list(stills)
    for group in reversed(group_by_view((still.image(128) for still in stills), _MAX_CANDIDATES)):
        chosen = [stills[index] for index in evenly_spaced(group, _MAX_PICTURES)]
        pictures = [shrink(still.image(_PLATE_SIDE), _PLATE_SIDE) for still in chosen]
        pictures = [resize(picture, pictures[0].shape[:2]) for picture in pictures]
        plate = median_plate(pictures, [np.zeros(pictures[0].shape[:2], bool)] * len(pictures))
        read = functools.partial(bytes, encode_image(plate, ".jpg"))
        for index in group:
            result[index] = dataclasses.replace(stills[index], read_plate=read)
    return result


class PlateBank:
    """The plates saved with a model, of the fixed views that it was trained on."""

    def __init__(self, plates: UInt8[np.ndarray, "n h w 3"]) -> None:
        self._plates = plates
        self._signatures = np.array([view_signature(x) for x in plates])
        self._thumbnails = np.array([_thumbnail(x) for x in plates])

    def matching(self, image: Rgb, count: int = 1) -> list[Rgb]:
        """Up to `count` plates of this picture's view, nearest in colour first, and relit."""
        if not len(self._plates):
            return []
        # Not a matrix product, whose idle threads would spin while the network runs.
        similarity = np.einsum("nd,d->n", self._signatures, view_signature(image))
        same = np.flatnonzero(similarity > max(MIN_VIEW_SIMILARITY, similarity.max() - 0.1))
        nearest = same[_sort_by_colour(self._thumbnails[same], _thumbnail(image))[:count]]
        return [match_lighting(self._plates[index], image) for index in nearest]
