"""Converting between masks and the outlines of label files."""

from collections.abc import Sequence

import cv2
import numpy as np

from fishjax.media.images import Mask
from fishjax.structures import Instances, Polygon


def to_polygon(mask: Mask) -> Polygon:
    """One polygon on pixel corners. Pieces and holes are joined to it by cuts of no width."""
    doubled = mask.astype(np.uint8).repeat(2, 0).repeat(2, 1)
    rings = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygon, *others = ((ring[:, 0] + 1) // 2 for ring in rings)
    for ring in others:
        gaps = np.abs(polygon[:, None] - ring).sum(-1)
        here, there = np.unravel_index(gaps.argmin(), gaps.shape)
        polygon = np.concatenate(
            [polygon[: here + 1], ring[there:], ring[: there + 1], polygon[here:]]
        )
    return polygon[(polygon != np.roll(polygon, 1, 0)).any(1)]


def to_instances(masks: Sequence[Mask]) -> Instances:
    """A fish of class 0 for each mask, with its box, outline and area."""
    boxes = np.reshape([cv2.boundingRect(mask.astype(np.uint8)) for mask in masks], (-1, 4))
    outlines, areas = list(map(to_polygon, masks)), np.array([mask.sum() for mask in masks])
    return Instances(boxes, np.ones(len(masks)), np.zeros(len(masks), int), outlines, areas)
