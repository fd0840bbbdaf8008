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

from fishjax.data.caches import dataset_folder
from fishjax.data.layouts import LAYOUTS, Entry, Layout
from fishjax.data.video_records import Record, video_records
from fishjax.formats import lifeclef
from fishjax.formats.label_files import ImageLabels
from fishjax.media.files import digest

tfds.core.utils.gcs_utils._is_gcs_disabled = True  # It would look each dataset up online.
tfds.disable_progress_bar()


class _LocalBuilder(tfds.core.GeneratorBasedBuilder):
    """A dataset on the user's own disk."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, source: Path | dict[str, Any], *, data_dir: Path) -> None:
        """`source` is the dataset's root folder, or the part of its layout that is wanted."""
        self._layout = source if isinstance(source, dict) else self._read(Path(source))
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _make_info(self, pictures: tuple[str, ...], **others: Any) -> tfds.core.DatasetInfo:
        blobs = dict.fromkeys(("name", *pictures), tfds.features.Tensor(shape=(), dtype=np.str_))
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(blobs | others),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {split: self._generate_examples(found) for split, found in self._layout.items()}


class LifeClef(_LocalBuilder):
    """The labelled frames of the LifeCLEF 2015 fish task: Joly et al., CLEF 2015.

    Boxes are x, y, width and height in pixels. A label is an index into `lifeclef.SPECIES`, or -1.
    """

    def _read(self, root: Path) -> dict[str, list[ImageLabels]]:
        return {k: labels for k, labels in lifeclef.read(root).splits.items() if k != "val"}

    def _info(self) -> tfds.core.DatasetInfo:
        box = tfds.features.Tensor(shape=(4,), dtype=np.float32)
        objects = tfds.features.Sequence({"boxes": box, "labels": np.int64, "crowd": np.bool_})
        return self._make_info(("image", "plate"), objects=objects)

    def _generate_examples(self, labels: list[ImageLabels]) -> Iterator[tuple[int, Record]]:
        yield from enumerate(video_records(labels))


class FishMasks(_LocalBuilder):
    """Underwater frames, with fish masks where they exist."""

    LAYOUT = "masks"

    def _read(self, root: Path) -> Layout:
        return LAYOUTS[self.LAYOUT](root)

    def _info(self) -> tfds.core.DatasetInfo:
        return self._make_info(("image", "mask"), empty=np.bool_)

    def _generate_examples(self, entries: list[Entry]) -> Iterator[tuple[int, Record]]:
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


class CachedRecords(Sequence[Record]):
    """Records that are built once into the cache, and that several threads can read.

    Args:
        kind: the builder.
        root: the dataset's folder.
        key: a name for this part of the dataset. Older records of that name are deleted.
        items: what the builder makes a record of.
        content: a digest of their files. Each gets its own folder, as TFDS would otherwise reuse
            records after the files changed.
    """

    def __init__(
        self, kind: type[_LocalBuilder], root: Path, key: str, items: list[Any], content: str
    ) -> None:
        folder = dataset_folder(f"{kind.name}-{digest(str(root.resolve()), key)}")
        with filelock.FileLock(folder / ".lock"):
            for stale in folder.iterdir():
                if stale.is_dir() and stale.name != content:
                    shutil.rmtree(stale)
            builder = kind({"part": items}, data_dir=folder / content)
            with contextlib.redirect_stdout(io.StringIO()):  # It reports a download, wrongly.
                builder.download_and_prepare()
            self._source, self._lock = builder.as_data_source("part"), threading.Lock()

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> Any:
        with self._lock:
            return self._source[index]
