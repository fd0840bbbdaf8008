"""The outline of one fish's mask, and its length."""

import cv2
import numpy as np

from fishjax.media.images import Mask
from fishjax.structures import Polygon


def trace_outline(mask: Mask) -> Polygon:
    """The outline of the largest component, along the corners of its pixels."""
    doubled = mask.view(np.uint8).repeat(2, 0).repeat(2, 1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    contour = ((max(contours, key=cv2.contourArea) + 1) // 2).astype(np.float32)
    simplified = cv2.approxPolyDP(contour, 0.6, closed=True)
    return (simplified if len(simplified) > 3 else contour)[:, 0]


def outline_length(outline: Polygon) -> float:
    """The greatest distance between two of its points."""
    hull = cv2.convexHull(outline)
    return np.linalg.norm(hull - hull[:, 0], axis=-1).max()
