"""Pictures for people to look at."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from fishjax.media.images import Mask, Rgb, resize, shrink
from fishjax.structures import Instances

MAX_TILES = 16  # Pictures on a contact sheet.
_TILE = 448
_FOUND, _LABEL = (255, 60, 200), (255, 255, 255)
_PARTS = (255, 70, 70), (255, 230, 0), (0, 255, 255), (255, 255, 255)


def draw_masks(image: Rgb, found: Mask | None = None, label: Mask | None = None) -> Rgb:
    """A small copy, with a prediction outlined in magenta and a label in white."""
    tile = np.array(shrink(image, _TILE))
    for mask, colour in ((label, _LABEL), (found, _FOUND)):
        if mask is not None:
            small = resize(mask.astype(np.uint8) * 255, tile.shape[:2]) // 128
            edges = cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            cv2.drawContours(tile, edges, -1, colour, 1)
    return tile


def _rectangle(tile: Rgb, box: np.ndarray, colour: tuple[int, ...]) -> tuple[int, int]:
    x, y, width, height = np.round(box).astype(int).tolist()
    cv2.rectangle(tile, (x, y, width, height), colour)
    return x, y


def draw_boxes(
    image: Rgb,
    found: Instances | None = None,
    classes: Sequence[str] = (),
    true: np.ndarray | None = None,
) -> Rgb:
    """A copy of a tile's size, with detections named in magenta and `true` boxes in white."""
    scale = _TILE / max(image.shape[:2])
    tile = np.array(resize(image, tuple(max(round(side * scale), 1) for side in image.shape[:2])))
    for box in () if true is None else true:
        _rectangle(tile, box * scale, _LABEL)
    for box, score, label in zip(*found or (), strict=True):
        x, y = _rectangle(tile, box * scale, _FOUND)
        text, at = (
            f"{classes[label]} {score:.2f}",
            (max(min(x, tile.shape[1] - 150), 0), max(y - 4, 10)),
        )
        for offset, colour in ((1, (0, 0, 0)), (0, (255, 255, 120))):
            place = at[0] + offset, at[1] + offset
            cv2.putText(tile, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)
    return tile


def draw_parts(crop: Rgb, windows: np.ndarray) -> Rgb:
    """An enlarged crop with each part's window, given in units of the crop, in its own colour."""
    tile = np.array(resize(crop, (_TILE // 3,) * 2))
    for box, colour in zip(windows, _PARTS, strict=True):
        _rectangle(tile, box * len(tile), colour)
    return tile


def contact_sheet(tiles: Sequence[Rgb]) -> Rgb:
    columns = math.ceil(math.sqrt(len(tiles)))
    height, width = np.max([tile.shape[:2] for tile in tiles], 0) + 2
    sheet = np.zeros((math.ceil(len(tiles) / columns) * height, columns * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * height + 1, index % columns * width + 1
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return sheet
