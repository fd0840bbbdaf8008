"""Boxes from a map of fish probability."""

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.metrics.detection import LEAST_SCORE, Detections

_SMALLEST = 9  # Pixels.


def blobs(probability: Float[np.ndarray, "h w"], threshold: float) -> Detections:
    """Each blob over the `threshold`, and each fainter one apart from those, by mean probability.

    Fish that touch make one blob.
    """
    boxes, scores = [], []
    for faint, level in ((False, threshold), (True, LEAST_SCORE)):
        _, ids, stats, _ = cv2.connectedComponentsWithStats((probability > level).astype(np.uint8))
        for index, (x, y, width, height, area) in enumerate(stats[1:], 1):
            if area >= _SMALLEST:
                window = slice(y, y + height), slice(x, x + width)
                inside = probability[window][ids[window] == index]
                if not faint or inside.max() <= threshold:
                    boxes.append((x, y, width, height))
                    scores.append(inside.mean())
    found = Detections(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(scores, np.float32),
        np.zeros(len(scores), int),
    )
    return found.where(np.argsort(-found.scores, kind="stable"))
