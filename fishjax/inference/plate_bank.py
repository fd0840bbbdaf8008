"""Plates for stills: pictures that show the same view are grouped, and their fish are taken out."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, UInt8

from fishjax.data.frames import Frame
from fishjax.media.images import Mask, Rgb, encode_image, resize, shrink
from fishjax.media.plates import MIN_VIEW_SIMILARITY, match_lighting, view_signature
from fishjax.sequences import evenly_spaced

Plates = UInt8[np.ndarray, "n h w 3"]

MOST_PLATES = 100
_FEWEST, _MOST = 4, 9  # Pictures that make one plate.
_WHOLE_VIEW, _SIDE = 40, 960
_GROUPED = 0.6  # The least likeness of two pictures of one view.


def _thumbnail(image: Rgb) -> Float[np.ndarray, " d"]:
    return resize(image, (18, 32)).astype(np.float32).ravel()


def _by_light(thumbnails: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The order of nearness in colour. No one part of the picture, such as a fish, decides it."""
    return np.argsort(np.sqrt(np.abs(thumbnails - own)).mean(1), kind="stable")


def group_by_view(pictures: Iterable[Rgb], most: int = _MOST) -> list[list[int]]:
    """Sets of pictures that show one view in much the same light. They may overlap."""
    described = [(view_signature(picture), _thumbnail(picture)) for picture in pictures]
    signatures, thumbnails = map(np.array, zip(*described, strict=True))
    offered = []
    for own, thumbnail in described:
        same = np.flatnonzero(signatures @ own > _GROUPED)
        if len(same) >= _FEWEST:
            offered.append(set(same[_by_light(thumbnails[same], thumbnail)[:most]].tolist()))
    chosen: list[set[int]] = []
    while offered and len(chosen) < MOST_PLATES:
        covered = set().union(*chosen)
        best = max(offered, key=lambda group: len(group - covered))
        if len(best - covered) < 2:
            break
        chosen.append(best)
    return [sorted(group) for group in chosen]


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

    Many stills of the view, in any light, make it, so that a resting fish is seldom in most.
    """
    found = list(stills)
    for group in reversed(group_by_view((still.image(128) for still in stills), _WHOLE_VIEW)):
        pictures = [shrink(stills[i].image(_SIDE), _SIDE) for i in evenly_spaced(group, _MOST)]
        pictures = [resize(picture, pictures[0].shape[:2]) for picture in pictures]
        made = median_plate(pictures, [np.zeros(pictures[0].shape[:2], bool)] * len(pictures))
        read = functools.partial(bytes, encode_image(made, ".jpg"))
        for index in group:
            found[index] = dataclasses.replace(stills[index], read_plate=read)
    return found


class PlateBank:
    """The plates that a model keeps of the fixed views that it learned from."""

    def __init__(self, plates: Plates) -> None:
        self._plates = plates
        self._signatures = np.array([view_signature(x) for x in plates])
        self._thumbnails = np.array([_thumbnail(x) for x in plates])

    def matching(self, image: Rgb, most: int = 1) -> list[Rgb]:
        """The plates of this picture's view, the nearest in light first, in the picture's light."""
        if not len(self._plates):
            return []
        # Not a matrix product, whose idle threads would spin while the network runs.
        likeness = np.einsum("nd,d->n", self._signatures, view_signature(image))
        if not len(
            same := np.flatnonzero(likeness > max(MIN_VIEW_SIMILARITY, likeness.max() - 0.1))
        ):
            return []
        nearest = same[_by_light(self._thumbnails[same], _thumbnail(image))[:most]]
        return [match_lighting(self._plates[index], image) for index in nearest]
