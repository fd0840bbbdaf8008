"""A second pass on a crop around each fish, since most of the error is at fins and edges."""

import dataclasses
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.media.images import Rgb

type Logits = Float[np.ndarray, "h w channels"]  # Channel 0 is fish.


@dataclasses.dataclass(frozen=True)
class ZoomSettings:
    """The constants of `refine`. Model formats 1 and 2 rely on these defaults."""

    min_logit: float = -2.0  # Connected components over this get a crop, the largest first.
    max_crops: int = 6
    min_area: float = 3e-4  # Of a component, as a fraction of the picture.
    margin: float = 1.6  # The size of a crop over that of its component.
    min_magnification: float = 1.2
    max_magnification: float = 4.0
    crop_weight: float = 0.7  # The first pass has the rest of the weight.
    taper: float = 0.15  # The fraction of a crop over which its weight falls to 0.


def _crops(logits: Float[np.ndarray, "h w"], settings: ZoomSettings) -> Iterator[tuple[slice, ...]]:
    """Windows with the picture's aspect ratio, around its largest components."""
    stats = cv2.connectedComponentsWithStats((logits > settings.min_logit).view(np.uint8))[2][1:]
    largest_first = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA], kind="stable")]
    size = np.array(logits.shape)
    for x, y, width, height, area in largest_first[: settings.max_crops]:
        extent = np.array([height, width])
        magnification = min((size / extent).min() / settings.margin, settings.max_magnification)
        if area >= settings.min_area * logits.size and magnification >= settings.min_magnification:
            span = np.ceil(size / magnification).astype(int)
            top, left = np.clip(np.array([y, x]) + (extent - span) // 2, 0, size - span)
            yield slice(top, top + span[0]), slice(left, left + span[1])


def _taper(span: slice, length: int, fraction: float) -> Float[np.ndarray, " n"]:
    """Weights that fall to 0 towards a crop's edge, unless that is the picture's edge too."""
    position = np.linspace(0, 1, span.stop - span.start, dtype=np.float32)
    start, end = position + (span.start == 0), 1 - position + (span.stop == length)
    return np.minimum(np.minimum(start, end) / fraction, 1)


def refine(
    image: Rgb, logits: Logits, network: Callable[[Rgb], Logits], settings: ZoomSettings
) -> Logits:
    """`logits` blended with those of `network` on each crop. Logits have their picture's size."""
    total = (1 - settings.crop_weight) * logits
    weight = np.full_like(logits[..., :1], 1 - settings.crop_weight)
    for crop in _crops(logits[..., 0], settings):
        tapers = [_taper(crop[axis], image.shape[axis], settings.taper) for axis in (0, 1)]
        crop_weight = settings.crop_weight * np.outer(*tapers)[..., None]
        total[crop] += crop_weight * network(image[crop])
        weight[crop] += crop_weight
    return total / weight
