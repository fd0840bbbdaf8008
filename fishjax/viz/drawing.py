"""Drawing masks, instances and parts on images, and laying images out on a contact sheet."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from fishjax.media.images import Mask, Rgb, resize, shrink
from fishjax.structures import UNKNOWN, Instances

MAX_TILES = 16  # Images on a contact sheet.
_TILE = 448  # The longer side of each, in pixels.
_MAGENTA, _WHITE, _BLACK = (255, 60, 200), (255, 255, 255), (0, 0, 0)
_PALETTE = _MAGENTA, (255, 230, 0), (0, 255, 255), (255, 130, 40), (150, 255, 80), _WHITE
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_masks(image: Rgb, found: Mask | None = None, label: Mask | None = None) -> Rgb:
    """Returns a tile with the predicted mask outlined in magenta and the true one in white."""
    tile = np.array(shrink(image, _TILE))
    for mask, colour in ((label, _WHITE), (found, _MAGENTA)):
        if mask is not None:
            small = resize(mask.astype(np.uint8) * 255, tile.shape[:2]) // 128
            edges = cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            cv2.drawContours(tile, edges, -1, colour, 1)
    return tile


def _caption(instances: Instances, index: int, classes: Sequence[str]) -> str:
    label = instances.labels[index]
    name = classes[label] if classes and label != UNKNOWN else "fish"
    if instances.track_ids is None:
        return f"{name} {instances.scores[index]:.2f}"
    return f"{instances.track_ids[index]} {name}".removesuffix(" fish")


def draw_instances(
    image: Rgb, instances: Instances, classes: Sequence[str] = (), scale: float = 1.0
) -> Rgb:
    """Returns a copy of `image` with each fish's outline, or its box if it has no outline.

    A tracked fish has its track's colour and number. Any other is magenta, and shows its score.
    `classes` names the labels, and `scale` takes the instances' coordinates to the image's.
    """
    canvas, thickness = np.array(image), max(round(max(image.shape) / 800), 1)
    for index, box in enumerate(instances.boxes):
        points = box[:2] + box[2:] * [(0, 0), (1, 0), (1, 1), (0, 1)]
        if instances.outlines is not None and len(instances.outlines[index]):
            points = instances.outlines[index]
        points = points * scale - 0.5
        track = 0 if instances.track_ids is None else instances.track_ids[index]
        colour = _PALETTE[track % len(_PALETTE)]
        sixteenths = (points * 16).astype(np.int32)
        cv2.polylines(canvas, [sixteenths], True, colour, thickness, cv2.LINE_AA, shift=4)

        text, font_size = _caption(instances, index, classes), 0.4 * thickness
        text_width, text_height = cv2.getTextSize(text, _FONT, font_size, thickness)[0]
        x = int(max(min(points[:, 0].min(), canvas.shape[1] - text_width), 0))
        y = int(max(points[:, 1].min() - 3, text_height))
        for origin, ink in (((x + 1, y + 1), _BLACK), ((x, y), colour)):
            cv2.putText(canvas, text, origin, _FONT, font_size, ink, thickness, cv2.LINE_AA)
    return canvas


def draw_boxes(
    image: Rgb,
    found: Instances | None = None,
    classes: Sequence[str] = (),
    true: np.ndarray | None = None,
) -> Rgb:
    """Returns a tile with the detections in magenta and the `true` boxes in white."""
    scale = _TILE / max(image.shape[:2])
    tile = np.array(resize(image, tuple(max(round(side * scale), 1) for side in image.shape[:2])))
    for box in () if true is None else true:
        cv2.rectangle(tile, np.round(box * scale).astype(int).tolist(), _WHITE)
    return tile if found is None else draw_instances(tile, found, classes, scale)


def draw_parts(crop: Rgb, windows: np.ndarray) -> Rgb:
    """Returns an enlarged crop with each part's window, given as a fraction of the crop."""
    tile = np.array(resize(crop, (_TILE // 3,) * 2))
    for box, colour in zip(windows, _PALETTE, strict=False):
        cv2.rectangle(tile, np.round(box * len(tile)).astype(int).tolist(), colour)
    return tile


def contact_sheet(tiles: Sequence[Rgb]) -> Rgb:
    """Returns the tiles in a nearly square grid, on black."""
    columns = math.ceil(math.sqrt(len(tiles)))
    height, width = (max(tile.shape[axis] for tile in tiles) + 2 for axis in (0, 1))
    sheet = np.zeros((math.ceil(len(tiles) / columns) * height, columns * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * height + 1, index % columns * width + 1
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return sheet
