"""Keeping a user's corrections to `exports/dataset` meaningful while the rest is updated.

A corrected label needs its picture, and needs each class to keep its number.
"""

from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from fishjax.formats import yolo
from fishjax.survey.store.database import Store
from fishjax.survey.store.outputs import Outputs

_ROOT = "exports/dataset"
_ANNOTATIONS, _DESCRIPTION = f"{_ROOT}/annotations.json", f"{_ROOT}/data.yaml"


def _read_description(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The content of `data.yaml` and its class names; or nothing, if they cannot be read."""
    try:
        description = yaml.safe_load(path.read_bytes())
        names = description["names"]
        return description, [str(names[index]) for index in range(len(names))]
    except (OSError, yaml.YAMLError, TypeError, KeyError):
        return {}, []


class EditedDataset:
    """The exported dataset as it is on disk. A frame is known by its stem, `split/name`.

    Attributes:
        classes: the class names to export.
        class_indices: for each of the survey's labels, its index in `classes`.
    """

    def __init__(self, store: Store, outputs: Outputs, labels: Sequence[str]) -> None:
        self._outputs = outputs
        self._edited: set[str] = set()
        self._dropped: set[str] = set()
        stems = set()
        for name in (*outputs.names(f"{_ROOT}/images"), *outputs.names(f"{_ROOT}/labels")):
            stem = PurePosixPath(*PurePosixPath(name).parts[3:]).with_suffix("").as_posix()
            stems.add(stem)
            if outputs.is_edited(name) or outputs.is_deleted(name):
                self._edited.add(stem)
            if outputs.is_deleted(self._picture(stem)):
                self._dropped.add(stem)
        if outputs.is_edited(_ANNOTATIONS):  # It may refer to any of the pictures.
            self._edited |= stems
        for stem in self._edited - self._dropped:
            if not outputs.is_deleted(self.label(stem)):
                outputs.keep(self._picture(stem))
                outputs.keep(self.label(stem))
        self._number_classes(store, labels)

    def _number_classes(self, store: Store, labels: Sequence[str]) -> None:
        """Once anything is edited, old classes keep their numbers and new ones come after them."""
        self._description: dict[str, Any] = {}
        self._classes_on_disk: list[str] = []
        self.classes: list[str] = []
        indices: dict[str, int] = {}
        if self._edited or self._outputs.is_edited(_DESCRIPTION):
            path = self._outputs.workdir / _DESCRIPTION
            self._description, self._classes_on_disk = _read_description(path)
            indices = store.get("exported_classes", {})
            self.classes = list(self._classes_on_disk) or sorted(indices, key=indices.__getitem__)
        for label in labels:
            if label in self.classes:
                indices[label] = self.classes.index(label)
            elif indices.get(label, len(self.classes)) >= len(self.classes):  # Else it is renamed.
                indices[label] = len(self.classes)
                self.classes.append(label)
        self.class_indices = np.array([indices[label] for label in labels])
        self._outputs.set_on_commit("exported_classes", indices)

    @staticmethod
    def _picture(stem: str) -> str:
        return f"{_ROOT}/images/{stem}.jpg"

    @staticmethod
    def label(stem: str) -> str:
        """The path of a frame's YOLO file under the workdir."""
        return f"{_ROOT}/labels/{stem}.txt"

    def choose_stem(self, stems: Sequence[str]) -> str | None:
        """The first of a frame's stems, or an earlier one under which it has been corrected.

        A frame has several once its video is renamed. None means that its picture was deleted.
        """
        stem = next((stem for stem in stems if stem in self._edited), stems[0])
        return None if stem in self._dropped else stem

    def stage_picture(self, stem: str) -> Path | None:
        """Where to write a frame's picture, unless it is there already."""
        name = self._picture(stem)
        if (self._outputs.workdir / name).exists():
            self._outputs.keep(name)
            return None
        return self._outputs.stage(name)

    def stage_annotations(self) -> Path | None:
        """Where to write the COCO file, unless it has been edited."""
        return self._outputs.stage_export(_ANNOTATIONS, even_if_deleted=True)

    def write_description(self, splits: Collection[str]) -> None:
        """Writes `data.yaml`. An edited one stays, except that it gains any new classes."""
        if path := self._outputs.stage_export(_DESCRIPTION, even_if_deleted=True):
            yolo.write_description(path, self.classes, splits)
        elif self._description and self.classes != self._classes_on_disk:
            description = self._description | {"names": dict(enumerate(self.classes))}
            if "nc" in description:
                description["nc"] = len(self.classes)
            text = yaml.safe_dump(description, allow_unicode=True, sort_keys=False)
            self._outputs.amend(_DESCRIPTION, text.encode())
