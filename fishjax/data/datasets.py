"""Opening a split of any dataset, with every file checked before the work starts."""

import dataclasses
import functools
import importlib.util
from pathlib import Path
from typing import Literal

from fishjax.data import demo, demo_video, sampling
from fishjax.data.box_datasets import BOX_DATASETS, open_boxes, read_labels
from fishjax.data.frames import BoxSplit, Frame, MaskedFrame, MaskSplit, Split
from fishjax.data.layouts import LAYOUTS, Entry
from fishjax.data.outline_masks import with_masks
from fishjax.errors import InputError
from fishjax.formats.label_files import DatasetLabels
from fishjax.formats.splits import SPLITS
from fishjax.media import images
from fishjax.media.discovery import find_footage, is_video
from fishjax.media.files import digest, find_files
from fishjax.progress import progress
from fishjax.threads import threaded_map

DATASETS = ("demo", *LAYOUTS, *BOX_DATASETS)
_PUBLISHED = ("deepfish", "deepsalmon", "lifeclef")
_NO_MASKS = "This needs masks, and footage has none. Name a --dataset that has."

# Which masks must exist. some: any may be missing. all_or_none: all, unless the split has none.
type Masks = Literal["some", "all", "all_or_none"]


def _choose_masks(entries: list[Entry], masks: Masks | None) -> list[Entry]:
    """The entries, with only the masks that exist. If `masks` is None, none is kept."""
    present = [bool(masks and entry.mask and entry.mask.is_file()) for entry in entries]
    if not all(present) and (masks == "all" or (masks == "all_or_none" and any(present))):
        entry = entries[present.index(False)]
        if entry.mask is None:
            raise InputError(_NO_MASKS)
        raise InputError(f"{entry.image} has no mask: {entry.mask} does not exist.")
    return [
        e if found else e._replace(mask=None) for e, found in zip(entries, present, strict=True)
    ]


def _check(entry: Entry) -> str:
    """The digest of a frame and its mask, which must decode and be of one size."""
    image, mask = entry.image.read_bytes(), entry.mask.read_bytes() if entry.mask else b""
    images.decode_image(image, entry.image, longest=8)
    if entry.mask:
        size = images.image_size(image, entry.image)
        mask_size = images.decode_mask(mask, entry.mask).shape
        if size != mask_size:
            raise InputError(
                f"{entry.image} is {size[1]}x{size[0]}, but its mask {entry.mask} is "
                f"{mask_size[1]}x{mask_size[0]}."
            )
    return digest(entry.name, image, mask)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A dataset on disk, or the demo.

    Attributes:
        name: one of `DATASETS`.
        root: its folder.
        tfds: whether to read through TFDS. None means the published sets, where TFDS is installed.
        protocol: how LifeCLEF is split.
    """

    name: str
    root: Path = Path()
    tfds: bool | None = None
    protocol: str = "unseen"

    @property
    def has_boxes(self) -> bool:
        return self.name in BOX_DATASETS

    @functools.cached_property
    def _labels(self) -> DatasetLabels:
        return read_labels(self.name, self.root, self.protocol)

    def splits(self) -> list[str]:
        if self.has_boxes:
            return [split for split in SPLITS if split in self._labels.splits]
        if self.name == "footage":
            return ["train"]
        found = demo.SIZES if self.name == "demo" else LAYOUTS[self.name](self.root)
        return [split for split in SPLITS if found.get(split)]

    def scored_split(self) -> str:
        """The split to score when none is named."""
        return min(self.splits(), key=("val", "test", "train").index, default="val")

    def _require(self, split: str) -> None:
        if split not in (splits := self.splits()):
            raise InputError(
                f"{self.root} has no {split} split. It has: {', '.join(splits) or 'none'}."
            )

    def open_frames(self, split: str, sampled: int = 300) -> Split:
        """Frames with no labels. From footage with video, about `sampled` of them."""
        self._require(split)
        if self.has_boxes:
            boxed = self.open_boxes(split)
            return Split([one.frame for one in boxed.frames], boxed.digest)
        if self.name == "demo":
            return demo.demo_split(split)
        if self.name == "footage" and any(map(is_video, (files := self.files(None)).values())):
            return sampling.sample(files, sampled, tolerant=False)
        return Split(*self._open_layout(split, None)[1:])

    def open_masks(self, split: str, masks: Masks = "all") -> MaskSplit:
        """Frames with their masks. `masks` says which may be missing."""
        self._require(split)
        if self.name == "demo":
            return demo.demo_masks(split)
        if self.name == "footage":
            if masks == "all":
                raise InputError(_NO_MASKS)
            return MaskSplit([], *self.open_frames(split))
        if not self.has_boxes:
            return self._open_layout(split, masks)
        labels = self._labels.splits[split]
        if masks == "all_or_none" and not any(any(one.outlines) for one in labels):
            return MaskSplit([], *self.open_frames(split))
        return with_masks(self.open_boxes(split), labels)

    def _open_layout(self, split: str, masks: Masks | None) -> MaskSplit:
        entries = _choose_masks(LAYOUTS[self.name](self.root)[split], masks)
        checked = threaded_map(_check, entries, 4)
        content = digest(*progress(checked, f"Checking {split}", len(entries)))
        records = None
        if self._through_tfds():
            from fishjax.data.builders import BUILDERS, CachedRecords  # TFDS is slow to import.

            key = f"{split} {any(entry.mask for entry in entries)}"
            records = CachedRecords(BUILDERS[self.name], self.root, key, entries, content)

        def read(index: int, field: str) -> bytes:
            if records is None:
                return getattr(entries[index], field).read_bytes()
            return bytes(records[index][field])

        opened = MaskSplit([], [], content)
        for index, entry in enumerate(entries):
            frame = Frame(entry.name, functools.partial(read, index, "image"), entry.empty)
            if entry.mask:
                opened.masked.append(MaskedFrame(frame, functools.partial(read, index, "mask")))
            else:
                opened.unlabelled.append(frame)
        return opened

    def open_boxes(self, split: str, classes: tuple[str, ...] | None = None) -> BoxSplit:
        """Frames with boxes, numbered by a model's `classes` or else by the dataset's own."""
        if not self.has_boxes and self.name != "demo":
            raise InputError(f"This needs boxes. Name a --dataset from {', '.join(BOX_DATASETS)}.")
        self._require(split)
        if self.name == "demo":
            return demo.demo_boxes(split)
        key = f"{self.protocol} {split if self.protocol == 'mixed' else split == 'train'}"
        cache_key = (self.root, key) if self._through_tfds() else None
        return open_boxes(self._labels, split, classes or self._labels.classes, cache_key)

    def files(self, split: str | None, videos: bool = False) -> dict[str, Path]:
        """The pictures and videos of one split or of all, by their paths under the root.

        The demo has stills, or on request `videos`.
        """
        if self.name == "demo" and videos:
            return find_footage(demo_video.demo_videos()).files
        if self.name == "demo":
            root = demo.demo_folder()
            names = f"{split}_" if split else ""
            return {n: path for n, path in find_files(root).items() if path.name.startswith(names)}
        if self.name == "footage" and split in (None, "train"):
            if not (found := find_footage(self.root).files):
                raise InputError(f"There is no picture or video in {self.root}.")
            return found
        if split:
            self._require(split)
        splits = [split] if split else self.splits()
        if self.has_boxes:
            paths = {one.path for s in splits for one in self._labels.splits[s]}
        else:
            paths = {entry.image for s in splits for entry in LAYOUTS[self.name](self.root)[s]}
        return {path.relative_to(self.root).as_posix(): path for path in sorted(paths)}

    def _through_tfds(self) -> bool:
        installed = all(map(importlib.util.find_spec, ("tensorflow_datasets", "array_record")))
        possible = installed and self.name not in ("footage", "viame")
        if self.tfds and not possible:
            raise InputError(
                "data.tfds needs a dataset other than footage or viame, and TFDS, which is "
                "installed only on Linux with Python 3.14 or older."
            )
        return possible and self.name in _PUBLISHED if self.tfds is None else self.tfds
