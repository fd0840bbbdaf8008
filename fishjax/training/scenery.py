"""Telling fish from scenery that looks like fish, such as a frond of kelp or a bait bag.

Scenery stays in its place from one frame of a view to the next. So does a fish that rests, but
other things that look like that fish move, while other things that look like a frond do not.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float

from fishjax.data.frames import Frame
from fishjax.media import images
from fishjax.media.plates import view_signature

_SIDE = 320  # Frames are compared at this longer side.
_REFERENCES = 5  # A frame with no plate is compared with the median of this many like it...
_SAME_VIEW = 0.4  # ...if most of them have at least this similarity of view.
_IS_STATIC = 0.4  # The share of a patch's contrast that its reference must have too.
_NEIGHBOURS, _LOOKS_ALIKE = 20, 0.3  # The patches that vote, and their least cosine similarity.
_OWN_VOTE, _MAJORITY = 0.3, 0.58
_MAX_VOTERS = 8000

type Map = Float[np.ndarray, "h w"]


def _band_pass(image: images.Rgb) -> Map:
    """Returns the local contrast, which a change of light leaves as it is."""
    brightness = image.sum(-1, np.float32) + 30
    return np.log(
        cv2.GaussianBlur(brightness, (0, 0), 1.5) / cv2.GaussianBlur(brightness, (0, 0), 12)
    )


class StaticMaps:
    """Says, for any of some frames, how much of each place is also there at other times."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._indices = {frame.name: index for index, frame in enumerate(frames)}
        self._images = [images.shrink(frame.image(_SIDE), _SIDE) for frame in frames]
        self._signatures = np.array([view_signature(image) for image in self._images])

    def of(self, frame: Frame) -> Map | None:
        """Returns the share of the local contrast that is static, or None if no view is shared."""
        index = self._indices[frame.name]
        image, plate = self._images[index], frame.plate(_SIDE)
        references = [] if plate is None else [plate]
        if plate is None:
            similarity = np.einsum("nd,d->n", self._signatures, self._signatures[index])
            similarity[index] = -1
            nearest = np.argsort(-similarity, kind="stable")[:_REFERENCES]
            if np.sum(similarity[nearest] > _SAME_VIEW) <= _REFERENCES // 2:
                return None
            references = [self._images[other] for other in nearest]
        own = _band_pass(image)
        usual = np.median([_band_pass(images.resize(x, own.shape)) for x in references], 0)
        shared, total = (cv2.GaussianBlur(own * x, (0, 0), 4) for x in (usual, own))
        return shared / (total + 1e-5)


def find_scenery(
    features: Float[np.ndarray, "n c"], static: Float[np.ndarray, " n"], sources: np.ndarray
) -> Bool[np.ndarray, " n"]:
    """Returns which of some fish-like patches are scenery, by a vote of those that look like each.

    Args:
        features: what each patch looks like.
        static: its value in `StaticMaps`, or NaN if that is not known.
        sources: a number for its video or still. Its own source has no vote, if there are others.
    """
    voters = np.flatnonzero(~np.isnan(static))
    voters = voters[:: len(voters) // _MAX_VOTERS + 1]
    if len(voters) <= _NEIGHBOURS:
        return static > _IS_STATIC
    centred = features - features.mean(0)
    unit = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
    votes = []
    for part in np.array_split(np.arange(len(unit)), len(unit) // 1000 + 1):
        similarity = unit[part] @ unit[voters].T
        if np.ptp(sources[voters]):
            similarity[sources[part, None] == sources[voters]] = -1
        nearest = np.argpartition(-similarity, _NEIGHBOURS, 1)[:, :_NEIGHBOURS]
        is_alike = np.take_along_axis(similarity, nearest, 1) > _LOOKS_ALIKE
        is_static = static[voters[nearest]] > _IS_STATIC
        # A patch that is like nothing else, such as one lone rock, is judged by itself.
        votes.append(np.where(is_alike, is_static, static[part, None] > _IS_STATIC).mean(1))
    others = np.concatenate(votes)
    own = np.where(np.isnan(static), others, static > _IS_STATIC)
    return _OWN_VOTE * own + (1 - _OWN_VOTE) * others > _MAJORITY
