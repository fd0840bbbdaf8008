"""What every label reader gives, and the checking of boxes against their picture."""

import collections
import dataclasses
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fishjax.errors import InputError
from fishjax.formats.splits import SPLIT_FOLDERS, hashed_splits
from fishjax.media.files import read_limited
from fishjax.ops.boxes import clip_boxes
from fishjax.structures import UNKNOWN, Annotations

MAX_LABEL_BYTES = 1 << 30
MAX_SMALL_BYTES = 64 << 20  # For XML, and the labels of one picture.
MAX_BOXES = 2000
Notes = collections.Counter[str]  # How many times each thing was mended or left out.
Outline = list[list[float]] | dict[str, Any] | None  # Polygons of x y pairs, or COCO's run lengths.


class Box(NamedTuple):
    label: str | None  # None: a fish of no known species.
    x: float
    y: float
    width: float
    height: float
    crowd: bool = False  # A region in which finding or missing fish does not count.


class ImageLabels(NamedTuple):
    """The boxes of one picture, or of one frame of a video."""

    name: str
    path: Path
    source: Path  # The label file.
    boxes: list[Box]
    size: tuple[float, float] | None = None  # The (height, width) that the label file assumes.
    frame: int | None = None
    outlines: list[Outline] | None = None  # One for each box.


RELATIVE = 1.0, 1.0  # The `size` of boxes that are given as shares of their picture.


@dataclasses.dataclass(frozen=True)
class DatasetLabels:
    splits: dict[str, list[ImageLabels]]
    notes: Notes
    samples: dict[str, list[Path]] = dataclasses.field(default_factory=dict)  # Crops, by class.

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that have a box or a sample. A dummy category has neither."""
        named = {b.label for sheets in self.splits.values() for s in sheets for b in s.boxes}
        return tuple(sorted(name for name in named | self.samples.keys() if name is not None))


def read_lines(path: Path, most: int = MAX_LABEL_BYTES) -> list[str]:
    content = read_limited(path, most)
    try:
        return content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from error


def number(value: Any, what: str, where: str) -> float:
    try:
        if math.isfinite(parsed := float(value)):
            return parsed
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{where}: {what} must be a number, not {value!r}.")


def named_split(name: str) -> str | None:
    """The split that a path's words name, as in `valid/a.jpg` or `instances_val2017.json`."""
    words = re.findall("[a-z]+", name.lower())
    return next((SPLIT_FOLDERS[word] for word in reversed(words) if word in SPLIT_FOLDERS), None)


def group_by_split(
    sheets: list[ImageLabels], splits: list[str | None]
) -> dict[str, list[ImageLabels]]:
    """By their `splits`. If none has one, they are dealt 80/10/10."""
    chosen = splits if any(splits) else hashed_splits([sheet.name for sheet in sheets])
    groups = collections.defaultdict(list)
    for sheet, split in zip(sheets, chosen, strict=True):
        groups[split or "train"].append(sheet)
    return dict(groups)


class PictureIndex:
    """Finds the picture that a label file means, although its paths are another machine's."""

    def __init__(self, found: dict[str, Path]) -> None:
        self._by_name = collections.defaultdict(list)
        for name, path in found.items():
            for key in {path.name.lower(), path.stem.lower()}:
                self._by_name[key].append((name, path))

    def find(self, stated: str, source: Path, split: str | None) -> tuple[str, Path] | None:
        """Prefers the longest match with the end of `stated`, then the nearest to `source`."""
        words = stated.replace("\\", "/").split("/")

        def shared(a: Any, b: Any) -> int:
            return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))

        def rank(candidate: tuple[str, Path]) -> tuple[int, ...]:
            name, path = candidate
            folder = name.rpartition("/")[0]
            tail = shared(words[:-1][::-1], path.parent.parts[::-1])
            return tail, named_split(folder) == split, shared(source.parent.parts, path.parts)

        ranked = sorted(self._by_name.get(words[-1].lower(), []), key=rank, reverse=True)
        if len(ranked) > 1 and rank(ranked[0]) == rank(ranked[1]):
            raise InputError(f"{source} could mean either {ranked[0][1]} or {ranked[1][1]}.")
        return ranked[0] if ranked else None


def _upright(boxes: np.ndarray, stored: tuple[float, float], orientation: int) -> np.ndarray:
    """Boxes drawn on a picture as it is stored, under an EXIF orientation from 5 to 8."""
    boxes = boxes[:, [1, 0, 3, 2]]
    for axis, mirrors in enumerate([(6, 7), (7, 8)]):
        if orientation in mirrors:
            boxes[:, axis] = stored[axis] - boxes[:, axis] - boxes[:, axis + 2]
    return boxes


def to_annotations(
    sheet: ImageLabels,
    size: tuple[int, int],
    classes: tuple[str, ...],
    notes: Notes,
    orientation: int = 1,
) -> Annotations:
    """The boxes in pixels of an upright picture of `size`. Whatever changes is counted."""
    if len(sheet.boxes) > MAX_BOXES:
        raise InputError(f"{sheet.source} gives {sheet.name} over the limit of {MAX_BOXES} boxes.")
    unique = list(dict.fromkeys(sheet.boxes))
    boxes = np.array([box[1:5] for box in unique], float).reshape(-1, 4)
    if sheet.size == RELATIVE:
        boxes *= size[::-1] * 2
    elif sheet.size not in (None, size):
        if sheet.size != size[::-1] or orientation < 5:
            raise InputError(
                f"{sheet.source} is for a picture of {sheet.size[1]:g}x{sheet.size[0]:g}, but "
                f"{sheet.path} is {size[1]}x{size[0]}."
            )
        boxes = _upright(boxes, sheet.size, orientation)
    clipped = clip_boxes(boxes, size)
    kept = (clipped[:, 2:] > 0).all(1)
    labels = np.array(
        [classes.index(b.label) if b.label in classes else UNKNOWN for b in unique], int
    )
    crowd = np.array([box.crowd for box in unique], bool)
    notes["boxes left out: duplicates"] += len(sheet.boxes) - len(unique)
    notes["boxes left out: no area inside the picture"] += int((~kept).sum())
    notes["boxes clipped to the picture"] += int(
        (kept & (abs(clipped - boxes) > 0.01).any(1)).sum()
    )
    notes["boxes of an unknown class, kept as regions to ignore"] += int(
        (kept & (labels == UNKNOWN)).sum()
    )
    notes["crowd or difficult boxes, kept as regions to ignore"] += int((kept & crowd).sum())
    return Annotations(clipped[kept].astype(np.float32), labels[kept], crowd[kept])
