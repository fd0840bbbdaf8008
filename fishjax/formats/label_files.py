"""The types that every label reader returns, and the steps that the readers share."""

import collections
import dataclasses
import math
import re
import unicodedata
import urllib.parse
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fishjax.errors import InputError
from fishjax.formats.splits import SPLIT_FOLDERS, hashed_splits
from fishjax.media.files import find_files, read_limited
from fishjax.media.user_tables import decode_text
from fishjax.ops.boxes import clip_boxes
from fishjax.progress import log
from fishjax.structures import UNKNOWN, Annotations

MAX_LABEL_BYTES = 1 << 30
MAX_SMALL_BYTES = 64 << 20  # For XML, and for the labels of one picture.
MAX_BOXES = 2000
RELATIVE = 1.0, 1.0  # The `size` of labels that are given as fractions of their picture.
# Labelling programs fill these folders with masks, or with copies that have the labels drawn on.
_DRAWN_FOLDERS = re.compile(r"(^|/)(\w*Visualization|Segmentation(Class|Object)\w*)/")
Notes = collections.Counter[str]  # How many times each thing was corrected or left out.

type Outline = list[list[float]] | dict[str, Any] | None  # Polygons, or COCO's run lengths.
type LabelledObject = tuple[Box, Outline]


class Box(NamedTuple):
    """An upright box, in the units of its label file."""

    label: str | None  # None for a fish of no known species.
    x: float
    y: float
    width: float
    height: float
    crowd: bool = False  # A region in which finding or missing fish does not count.

    def rotated(self, radians: float) -> "Box":
        """The upright box around this one, once it is rotated about its centre."""
        cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
        width, height = self.width * cos + self.height * sin, self.width * sin + self.height * cos
        x, y = self.x + (self.width - width) / 2, self.y + (self.height - height) / 2
        return self._replace(x=x, y=y, width=width, height=height)


class ImageLabels(NamedTuple):
    """The labels of one picture, or of one frame of a video."""

    name: str
    path: Path
    source: Path  # The label file.
    objects: list[LabelledObject]
    size: tuple[float, float] | None = None  # The (height, width) that the label file assumes.
    frame: int | None = None
    split: str | None = None  # None where the dataset does not say.

    @property
    def boxes(self) -> list[Box]:
        return [box for box, _ in self.objects]

    @property
    def outlines(self) -> list[Outline]:
        return [outline for _, outline in self.objects]


@dataclasses.dataclass(frozen=True)
class DatasetLabels:
    """The labels of a whole dataset."""

    splits: dict[str, list[ImageLabels]]
    notes: Notes
    samples: dict[str, list[Path]] = dataclasses.field(default_factory=dict)  # Crops, by class.

    @property
    def classes(self) -> tuple[str, ...]:
        """The sorted names that have a box or a sample. A dummy category has neither."""
        named = {b.label for split in self.splits.values() for one in split for b in one.boxes}
        return tuple(sorted(name for name in named | self.samples.keys() if name is not None))


def read_text(path: Path, max_bytes: int = MAX_LABEL_BYTES) -> str:
    return decode_text(read_limited(path, max_bytes), path)


def number(value: Any, what: str, where: str) -> float:
    """`value` as a finite float, or else an `InputError` that says `what` is wrong and `where`."""
    try:
        if math.isfinite(parsed := float(value)):
            return parsed
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{where}: {what} must be a number, not {value!r}.")


def note_files(notes: Notes, what: str, names: Collection[str]) -> None:
    """Counts some files in `notes`, and names the first of them in the log."""
    if names:
        notes[what] += len(names)
        log.warning("%s: %s", what, ", ".join(sorted(names)[:20]) + ", ..." * (len(names) > 20))


def named_split(name: str) -> str | None:
    """The split that a path's words name, as in `valid/a.jpg` or `instances_val2017.json`."""
    words = re.findall("[a-z]+", name.lower())
    return next((SPLIT_FOLDERS[word] for word in reversed(words) if word in SPLIT_FOLDERS), None)


def group_by_split(images: list[ImageLabels], notes: Notes) -> DatasetLabels:
    """The dataset of these images. If none has a split, they are divided 80/10/10."""
    by_name: dict[str, ImageLabels] = {}
    for image in images:
        if (first := by_name.setdefault(image.name, image)) is not image:
            raise InputError(f"{first.source} and {image.source} both label {image.path}.")
    stated = [image.split for image in images]
    splits = stated if any(stated) else hashed_splits(list(by_name))
    groups = collections.defaultdict(list)
    for image, split in zip(images, splits, strict=True):
        groups[split or "train"].append(image)
    return DatasetLabels(dict(groups), notes)


def find_images(root: Path) -> dict[str, Path]:
    """A dataset's pictures, without the masks and drawn copies that labelling programs add."""
    return {n: path for n, path in find_files(root).items() if not _DRAWN_FOLDERS.search(n)}


def name_key(name: str) -> str:
    """A file name without what programs vary: case, percent-encoding and composed accents."""
    return unicodedata.normalize("NFC", urllib.parse.unquote(name)).lower()


def _common_length(a: Sequence[str], b: Sequence[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))


class FileIndex:
    """Finds the picture or video that a label file means, even by another machine's path."""

    def __init__(self, files: dict[str, Path]) -> None:
        self._by_name = collections.defaultdict(list)
        for name, path in files.items():
            for key in {name_key(path.name), name_key(path.stem)}:
                self._by_name[key].append((name, path))

    def find(self, stated: str, source: Path, split: str | None = None) -> tuple[str, Path] | None:
        """The (name, path) that best matches the end of `stated`, and is nearest to `source`."""
        *folders, file_name = stated.replace("\\", "/").split("/")

        def rank(candidate: tuple[str, Path]) -> tuple[int, ...]:
            name, path = candidate
            return (
                _common_length(folders[::-1], path.parent.parts[::-1]),
                named_split(name.rpartition("/")[0]) == split,
                _common_length(source.parent.parts, path.parts),
                file_name in (path.name, path.stem),
                "JPEGImages" in path.parts,
            )

        ranked = sorted(self._by_name.get(name_key(file_name), []), key=rank, reverse=True)
        if len(ranked) > 1 and rank(ranked[0]) == rank(ranked[1]):
            raise InputError(f"{source} could mean either {ranked[0][1]} or {ranked[1][1]}.")
        return ranked[0] if ranked else None


def _upright(boxes: np.ndarray, stored: tuple[float, float], orientation: int) -> np.ndarray:
    """The upright form of boxes drawn on a picture before its EXIF rotation, from 5 to 8."""
    boxes = boxes[:, [1, 0, 3, 2]]
    for axis, mirrors in enumerate([(6, 7), (7, 8)]):
        if orientation in mirrors:
            boxes[:, axis] = stored[axis] - boxes[:, axis] - boxes[:, axis + 2]
    return boxes


def to_annotations(
    image: ImageLabels,
    size: tuple[int, int],
    classes: tuple[str, ...],
    notes: Notes,
    orientation: int = 1,
) -> Annotations:
    """The boxes in pixels of an upright picture of `size`. `notes` counts each correction."""
    if len(image.boxes) > MAX_BOXES:
        raise InputError(f"{image.source} gives {image.name} over the limit of {MAX_BOXES} boxes.")
    unique = list(dict.fromkeys(image.boxes))
    boxes = np.array([box[1:5] for box in unique], float).reshape(-1, 4)
    if image.size == RELATIVE:
        boxes *= size[::-1] * 2
    elif image.size not in (None, size):
        if image.size != size[::-1] or orientation < 5:
            raise InputError(
                f"{image.source} is for a picture of {image.size[1]:g}x{image.size[0]:g}, but "
                f"{image.path} is {size[1]}x{size[0]}."
            )
        boxes = _upright(boxes, image.size, orientation)
    clipped = clip_boxes(boxes, size)
    kept = (clipped[:, 2:] > 0).all(1)
    labels = np.array(
        [classes.index(b.label) if b.label in classes else UNKNOWN for b in unique], int
    )
    crowd = np.array([box.crowd for box in unique], bool)
    notes["boxes left out: duplicates"] += len(image.boxes) - len(unique)
    notes["boxes left out: no area inside the picture"] += int((~kept).sum())
    changed = (abs(clipped - boxes) > 0.01).any(1)
    notes["boxes clipped to the picture"] += int(changed[kept].sum())
    unknown = labels[kept] == UNKNOWN
    notes["boxes of an unknown class, kept as regions to ignore"] += int(unknown.sum())
    notes["crowd or difficult boxes, kept as regions to ignore"] += int((kept & crowd).sum())
    return Annotations(clipped[kept].astype(np.float32), labels[kept], crowd[kept])
