"""Masks from the outlines in label files."""

import functools
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as rle

from fishjax.data.frames import BoxedFrame, BoxSplit, MaskedFrame, MaskSplit
from fishjax.errors import InputError
from fishjax.formats.label_files import RELATIVE, ImageLabels
from fishjax.media.files import digest
from fishjax.media.images import encode_image
from fishjax.progress import log


def _run_lengths(counts: str | list[int]) -> list[int]:
    """The runs of a COCO mask, which pycocotools does not expose or check.

    Compressed text has five bits in each letter. From the fourth on, a run is a difference.
    """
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


def _encode(outline: Any, size: tuple[int, int], relative: bool) -> list[dict[str, Any]]:
    """An outline as pycocotools' masks, without the polygons that are only a point or a line."""
    if isinstance(outline, dict):
        if tuple(outline["size"]) != size:
            raise ValueError("its size is not the picture's")
        runs = _run_lengths(outline["counts"])
        # pycocotools fills the rest of a mask that is cut short with whatever was in memory.
        if sum(runs) != size[0] * size[1] or min(runs) < 0:
            raise ValueError("its run lengths do not cover the picture")
        return [rle.frPyObjects({"size": size, "counts": runs}, *size)]
    limit = 3 * max(size)  # Time and memory grow with an edge's length, inside the picture or not.
    scaled = (
        np.reshape(p, (-1, 2)) * (size[::-1] if relative else 1) for p in outline if len(p) > 4
    )
    polygons = [
        points.clip(-limit, limit).ravel().tolist()
        for points in scaled
        if cv2.contourArea(cv2.convexHull(points.astype(np.float32))) > 0
    ]
    return rle.frPyObjects(polygons, *size) if polygons else []


def _mask_png(parts: list[dict[str, Any]], size: tuple[int, int]) -> bytes:
    mask = rle.decode(rle.merge(parts)) > 0 if parts else np.zeros(size, bool)
    return encode_image(np.ascontiguousarray(mask), ".png")


def _masked_frame(frame: BoxedFrame, labels: ImageLabels) -> MaskedFrame | None:
    """The frame with its mask, or None if a fish's outline covers no pixel."""
    if labels.size not in (None, RELATIVE, frame.size):
        raise InputError(f"{labels.source} outlines {labels.path} as it is stored, not upright.")
    if not all(labels.outlines):
        raise InputError(
            f"{labels.source} gives a fish of {labels.name} a box, but no outline. A segmenter "
            "needs outlines; boxes are for --config=detector."
        )
    try:
        fish = [
            _encode(outline, frame.size, labels.size == RELATIVE) for outline in labels.outlines
        ]
    except (KeyError, TypeError, ValueError) as error:
        message = f"{labels.source}: an outline of {labels.name} is faulty: {error}"
        raise InputError(message) from error
    if not all(any(map(rle.area, parts)) for parts in fish):
        return None
    parts = [part for parts in fish for part in parts]
    return MaskedFrame(frame.frame, functools.partial(_mask_png, parts, frame.size))


def with_masks(split: BoxSplit, labels: list[ImageLabels]) -> MaskSplit:
    """The frames with masks, in which every outline of every class is fish.

    A frame with an outline of no area is left out, as its mask would call that fish background.
    """
    by_name = {one.name: one for one in labels}
    frames = {f.frame.name: _masked_frame(f, by_name[f.frame.name]) for f in split.frames}
    if faulty := [name for name, frame in frames.items() if frame is None]:
        cause = f"{by_name[faulty[0]].source}: a fish's outline has no area in {', '.join(faulty)}"
        if len(faulty) == len(frames):
            raise InputError(
                f"{cause}. A segmenter needs outlines; boxes are for --config=detector."
            )
        log.warning("%s. Pictures left out for this: %d", cause, len(faulty))
    content = digest(split.digest, repr([one.outlines for one in labels]))
    return MaskSplit([frame for frame in frames.values() if frame], [], content)
