"""Masks from the outlines in label files."""

import functools
from typing import Any

import numpy as np
from pycocotools import mask as rle

from fishjax.data.frames import BoxedFrame, BoxSplit, MaskedFrame, MaskSplit
from fishjax.errors import InputError
from fishjax.formats.label_files import RELATIVE, ImageLabels
from fishjax.media.files import digest
from fishjax.media.images import encode_image


def _runs(counts: str | list[int]) -> list[int]:
    """COCO's text has five bits in each letter. From the fourth on, a run is given as a change."""
    if not isinstance(counts, str):
        return counts
    runs: list[int] = []
    value = shift = 0
    for code in (ord(letter) - 48 for letter in counts):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32 or shift > 35:
            runs.append(value - ((code & 16) << shift - 4) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _coded(outline: Any, sheet: ImageLabels, size: tuple[int, int]) -> list[dict[str, Any]]:
    if isinstance(outline, dict):
        if tuple(outline["size"]) != size:
            raise ValueError("its size is not the picture's")
        # pycocotools leaves the rest of a mask that is cut short as whatever was in memory.
        if sum(runs := _runs(outline["counts"])) != size[0] * size[1] or min(runs) < 0:
            raise ValueError("its run lengths do not cover the picture")
        return [rle.frPyObjects({"size": size, "counts": runs}, *size)]
    scale = size[::-1] if sheet.size == RELATIVE else 1
    limit = 3 * max(size)  # Time and memory grow with an edge's length, inside the picture or not.
    polygons = [
        np.clip(np.reshape(p, (-1, 2)) * scale, -limit, limit) for p in outline if len(p) > 4
    ]
    return rle.frPyObjects([p.ravel().tolist() for p in polygons], *size) if polygons else []


def _mask(parts: list[dict[str, Any]], size: tuple[int, int]) -> bytes:
    mask = rle.decode(rle.merge(parts)) > 0 if parts else np.zeros(size, bool)
    return encode_image(np.ascontiguousarray(mask), ".png")


def _masked(frame: BoxedFrame, sheet: ImageLabels) -> MaskedFrame:
    if sheet.size not in (None, RELATIVE, frame.size):
        raise InputError(f"{sheet.source} outlines {sheet.path} as it is stored, not upright.")
    outlines = sheet.outlines or [None] * len(sheet.boxes)
    if not all(outlines):
        raise InputError(
            f"{sheet.source} gives a fish of {sheet.name} a box, but no outline. A segmenter "
            "needs outlines; boxes are for --config=detector."
        )
    try:
        parts = [part for outline in outlines for part in _coded(outline, sheet, frame.size)]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{sheet.source}: an outline of {sheet.name} is faulty: {error}"
        ) from error
    return MaskedFrame(frame.frame, functools.partial(_mask, parts, frame.size))


def with_masks(split: BoxSplit, sheets: list[ImageLabels]) -> MaskSplit:
    """Every outline, of whatever class, is fish."""
    by_name = {sheet.name: sheet for sheet in sheets}
    frames = [_masked(frame, by_name[frame.frame.name]) for frame in split.frames]
    return MaskSplit(frames, [], digest(split.digest, repr([sheet.outlines for sheet in sheets])))
