"""TFDS builders for DeepFish, DeepSalmon and any folder of images with masks.

Records are ArrayRecord, so TensorFlow is not needed. They hold each file's own bytes, which then
go through the same decoder as a file on disk. `mask` is empty where a frame has none.
"""

import contextlib
import functools
import io
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow_datasets as tfds

from fishjax.data.files import cache_folder, digest
from fishjax.data.frames import Frame
from fishjax.data.layouts import LAYOUTS, Entry, Layout

tfds.core.utils.gcs_utils._is_gcs_disabled = True  # It would look each dataset up online.
tfds.disable_progress_bar()


class FishMasks(tfds.core.GeneratorBasedBuilder):
    """Underwater frames, with fish masks where they exist."""

    VERSION = tfds.core.Version("1.0.0")
    LAYOUT = "masks"

    def __init__(self, source: Path | Layout, *, data_dir: Path) -> None:
        """`source` is the dataset's root folder, or the part of its layout that is wanted."""
        self._layout = source if isinstance(source, dict) else LAYOUTS[self.LAYOUT](Path(source))
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        blob = tfds.features.Tensor(shape=(), dtype=np.str_)
        features = {"name": blob, "image": blob, "mask": blob, "empty": np.bool_}
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {split: self._generate_examples(found) for split, found in self._layout.items()}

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


def prepared_frames(
    dataset: str, root: Path, split: str, entries: list[Entry], content: str
) -> list[Frame]:
    """Frames read from TFDS records of `entries`, whose digest is `content`.

    TFDS would reuse records by name and version even after the files changed, so each content has
    its own folder. It replaces the older ones of that split.
    """
    labelled = str(any(entry.mask for entry in entries))
    place = (
        cache_folder() / "datasets" / f"{dataset}-{split}-{digest(str(root.resolve()), labelled)}"
    )
    place.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(place / ".lock"):
        for stale in place.iterdir():
            if stale.is_dir() and stale.name != content:
                shutil.rmtree(stale)
        builder = BUILDERS[dataset]({split: entries}, data_dir=place / content)
        with contextlib.redirect_stdout(io.StringIO()):  # It announces a download, and makes none.
            builder.download_and_prepare()
        records = builder.as_data_source(split)
    lock = threading.Lock()

    def read(index: int, field: str) -> bytes:
        with lock:
            return bytes(records[index][field])

    return [
        Frame(
            entry.name,
            functools.partial(read, index, "image"),
            functools.partial(read, index, "mask") if entry.mask else None,
            entry.empty,
        )
        for index, entry in enumerate(entries)
    ]
