"""A second, closer look at each fish: most of the error is at fins and edges."""

from collections.abc import Callable

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.media.images import Rgb

Logits = Float[np.ndarray, "h w channels"]  # Those of fish come first.

_CANDIDATE = -2.0  # The logit over which a blob earns a look: a probability of 0.12.
_MOST = 6  # Looks for each picture. The largest blobs get them.
_SMALLEST = 3e-4  # The least share of the picture that a blob must cover.
_MARGIN = 1.6  # The window's size over the blob's.
_MAGNIFICATION = 1.2, 4.0  # Less is not worth a look, and more shows only blur.
_TRUST = 0.7  # The weight of the closer look.


def _windows(logits: Float[np.ndarray, "h w"]) -> list[tuple[slice, slice]]:
    """Windows of the picture's own proportions, around its largest blobs."""
    blobs = cv2.connectedComponentsWithStats((logits > _CANDIDATE).astype(np.uint8))[2][1:]
    size, windows = np.array(logits.shape), []
    for x, y, width, height, area in blobs[np.argsort(-blobs[:, 4], kind="stable")[:_MOST]]:
        extent = np.array([height, width])
        magnification = min((size / extent).min() / _MARGIN, _MAGNIFICATION[1])
        if area >= _SMALLEST * logits.size and magnification >= _MAGNIFICATION[0]:
            span = np.ceil(size / magnification).astype(int)
            top, left = np.clip(np.array([y, x]) + (extent - span) // 2, 0, size - span)
            windows.append((slice(top, top + span[0]), slice(left, left + span[1])))
    return windows


def _taper(span: slice, length: int) -> Float[np.ndarray, " n"]:
    """Weights that fall to 0 towards a window's edge, unless that is the picture's edge too."""
    position = np.linspace(0, 1, span.stop - span.start, dtype=np.float32)
    start, end = position + (span.start == 0), 1 - position + (span.stop == length)
    return np.minimum(np.minimum(start, end) / 0.15, 1)


def refine(image: Rgb, logits: Logits, look: Callable[[Rgb], Logits]) -> Logits:
    """Blends `logits` with a `look` at each blob. Both are at the size of what they show."""
    total, weight = (1 - _TRUST) * logits, np.full_like(logits[..., :1], 1 - _TRUST)
    for rows, columns in _windows(logits[..., 0]):
        crop = image[rows, columns]
        taper = (
            _TRUST * np.outer(_taper(rows, len(image)), _taper(columns, image.shape[1]))[..., None]
        )
        total[rows, columns] += taper * look(crop)
        weight[rows, columns] += taper
    return total / weight
