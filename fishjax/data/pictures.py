"""Pictures for people to look at."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fishjax.data.files import write_file
from fishjax.data.images import Mask, Rgb, resize, shrink
from fishjax.metrics.segmentation import Curve

SHEET = 16  # Pictures on a contact sheet.
_TILE = 448
_FOUND, _LABEL = (255, 60, 200), (255, 255, 255)


def outlined(image: Rgb, found: Mask | None = None, label: Mask | None = None) -> Rgb:
    """A small copy, with a prediction outlined in magenta and a label in white."""
    tile = np.array(shrink(image, _TILE))
    for mask, colour in ((label, _LABEL), (found, _FOUND)):
        if mask is not None:
            small = resize(mask.astype(np.uint8) * 255, tile.shape[:2]) // 128
            edges = cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            cv2.drawContours(tile, edges, -1, colour, 1)
    return tile


def contact_sheet(tiles: Sequence[Rgb]) -> Rgb:
    columns = math.ceil(math.sqrt(len(tiles)))
    height, width = np.max([tile.shape[:2] for tile in tiles], 0) + 2
    sheet = np.zeros((math.ceil(len(tiles) / columns) * height, columns * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * height + 1, index % columns * width + 1
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return sheet


def write_pr_curve(path: Path, curve: Curve, title: str) -> None:
    from matplotlib.figure import Figure  # Slow to import, and only scoring needs it.

    figure = Figure((4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(100 * curve.recall, 100 * curve.precision)
    axes.set(xlabel="Recall (%)", ylabel="Precision (%)", xlim=(0, 101), ylim=(0, 101), title=title)
    axes.grid(alpha=0.3)
    figure.savefig(png := io.BytesIO(), format="png", dpi=120)
    write_file(path, png.getvalue())
