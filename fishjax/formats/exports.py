"""Instance masks as COCO and YOLO labels."""

from typing import Any

import cv2
import numpy as np
from jaxtyping import Int
from pycocotools import mask as rle

from fishjax.media.images import Mask

COCO_CATEGORIES = [{"id": 1, "name": "fish", "supercategory": "animal"}]
# With no `path`, readers look beside this file, so the folder can be moved.
YOLO_DATA = "train: images/train\nval: images/val\nnames:\n  0: fish\n"


def coco_annotation(mask: Mask, image_id: int, annotation_id: int) -> dict[str, Any]:
    """One fish. Run-length coding keeps holes and separate pieces exactly."""
    coded = rle.encode(np.asfortranarray(mask, np.uint8))
    return {
        "id": annotation_id,
        "image_id": image_id,
        "category_id": COCO_CATEGORIES[0]["id"],
        "segmentation": {"size": coded["size"], "counts": coded["counts"].decode()},
        "bbox": rle.toBbox(coded).tolist(),
        "area": int(rle.area(coded)),
        "iscrowd": 0,
    }


def _outline(mask: Mask) -> Int[np.ndarray, "n 2"]:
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


def yolo_line(mask: Mask) -> str:
    """One fish in YOLO's segmentation format: its class, then x y pairs over the image's size."""
    points = _outline(mask) / mask.shape[::-1]
    return " ".join(["0", *(f"{value:.6f}" for value in points.ravel())]) + "\n"
