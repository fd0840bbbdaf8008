"""TFDS builders for DeepFish, DeepSalmon, LifeCLEF and any folder of images with masks.

Records are ArrayRecord, so TensorFlow is not needed. They hold pictures as encoded bytes, which
go through the same decoder as a file on disk. `mask` or `plate` is empty where a frame has none.
"""

import contextlib
import io
import shutil
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow_datasets as tfds

from fishjax.data.box_datasets import video_records
from fishjax.data.caches import dataset_folder
from fishjax.data.layouts import LAYOUTS, Entry, Layout
from fishjax.formats import lifeclef
from fishjax.formats.label_files import ImageLabels
from fishjax.media.files import digest

tfds.core.utils.gcs_utils._is_gcs_disabled = True  # It would look each dataset up online.
tfds.disable_progress_bar()


class _Local(tfds.core.GeneratorBasedBuilder):
    """A dataset on the user's own disk."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, source: Path | dict[str, Any], *, data_dir: Path) -> None:
        """`source` is the dataset's root folder, or the part of its layout that is wanted."""
        self._layout = source if isinstance(source, dict) else self._read(Path(source))
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _described(self, pictures: tuple[str, ...], **others: Any) -> tfds.core.DatasetInfo:
        blobs = dict.fromkeys(("name", *pictures), tfds.features.Tensor(shape=(), dtype=np.str_))
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(blobs | others),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {split: self._generate_examples(found) for split, found in self._layout.items()}


class LifeClef(_Local):
    """The labelled frames of the LifeCLEF 2015 fish task: Joly et al., CLEF 2015.

    Boxes are x, y, width and height in pixels. A label is a place in `lifeclef.SPECIES`, or -1.
    """

    def _read(self, root: Path) -> dict[str, list[ImageLabels]]:
        return {
            split: found for split, found in lifeclef.read(root).splits.items() if split != "val"
        }

    def _info(self) -> tfds.core.DatasetInfo:
        box = tfds.features.Tensor(shape=(4,), dtype=np.float32)
        objects = tfds.features.Sequence({"boxes": box, "labels": np.int64, "crowd": np.bool_})
        return self._described(("image", "plate"), objects=objects)

    def _generate_examples(self, sheets: list[ImageLabels]) -> Iterator[tuple[int, dict[str, Any]]]:
        yield from enumerate(video_records(sheets))


class FishMasks(_Local):
    """Underwater frames, with fish masks where they exist."""

    LAYOUT = "masks"

    def _read(self, root: Path) -> Layout:
        return LAYOUTS[self.LAYOUT](root)

    def _info(self) -> tfds.core.DatasetInfo:
        return self._described(("image", "mask"), empty=np.bool_)

    def _generate_examples(self, entries: list[Entry]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, (name, image, mask, empty) in enumerate(entries):
            label = mask.read_bytes() if mask and mask.is_file() else b""
            yield index, {"name": name, "image": image.read_bytes(), "mask": label, "empty": empty}


class DeepFish(FishMasks):
    """The segmentation part of DeepFish: Saleh et al., Scientific Reports 10:14671 (2020)."""

    LAYOUT = "deepfish"


class DeepSalmon(FishMasks):
    """DeepSalmon: Jelea, Belbachir and Leordeanu (2024)."""

    LAYOUT = "deepsalmon"


BUILDERS = {builder.LAYOUT: builder for builder in (FishMasks, DeepFish, DeepSalmon)}


class _Records(Sequence[dict[str, Any]]):
    """The records of `items`, whose digest is `content`, for several threads to read.

    TFDS would reuse records by name and version even after the files changed, so each content has
    its own folder. It replaces the older ones of that `purpose`.
    """

    def __init__(
        self, kind: type[_Local], root: Path, purpose: str, items: list[Any], content: str
    ) -> None:
        place = dataset_folder(f"{kind.name}-{digest(str(root.resolve()), purpose)}")
        with filelock.FileLock(place / ".lock"):
            for stale in place.iterdir():
                if stale.is_dir() and stale.name != content:
                    shutil.rmtree(stale)
            builder = kind({"part": items}, data_dir=place / content)
            with contextlib.redirect_stdout(
                io.StringIO()
            ):  # It announces a download; none is made.
                builder.download_and_prepare()
            self._source, self._lock = builder.as_data_source("part"), threading.Lock()

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> Any:
        with self._lock:
            return self._source[index]


def lifeclef_records(root: Path, purpose: str, sheets: list[ImageLabels], content: str) -> _Records:
    return _Records(LifeClef, root, purpose, sheets, content)


def mask_records(
    dataset: str, root: Path, split: str, entries: list[Entry], content: str
) -> _Records:
    """A record for each entry, with its `image` and `mask` as encoded bytes."""
    purpose = f"{split} {any(entry.mask for entry in entries)}"
    return _Records(BUILDERS[dataset], root, purpose, entries, content)
