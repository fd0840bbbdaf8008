"""YOLO: a text file for each picture, with a box or a polygon on each line."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.label_files import (
    RELATIVE,
    Box,
    DatasetLabels,
    ImageLabels,
    LabelledObject,
    Notes,
)
from fishjax.formats.splits import SPLIT_FOLDERS
from fishjax.media.files import find_files, write_file
from fishjax.structures import Instances

_NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")  # labelImg, CVAT and Roboflow.
_MAX_YAML_BYTES = 4 << 20
_MAX_COORDINATE = 2  # A larger one is in pixels, and not just over the picture's edge.


def _read_description(root: Path) -> tuple[Path, dict[str, Any]]:
    """The file that names the classes, and its content. Every value is read as text."""
    for path in sorted(root.glob("[!.]*.y*ml"), key=lambda path: (path.stem != "data", path)):
        try:
            content = yaml.load(label_files.read_text(path, _MAX_YAML_BYTES), yaml.BaseLoader)
        except RecursionError as error:
            raise InputError(f"{path} is nested too deeply to be a label file.") from error
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or "this is not YAML"
            raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}.") from error
        if isinstance(content, dict) and isinstance(content.get("names"), list | dict):
            return path, content
    for path in find_files(root, (".txt", ".names", ".labels")).values():
        if path.name in _NAME_LISTS:
            return path, {"names": [n.strip() for n in label_files.read_text(path).splitlines()]}
    raise InputError(f"{root} has no data.yaml with `names`, nor a classes.txt.")


def _text(value: Any, path: Path) -> str:
    """`value`, if it is text. `str(value)` could expand a few YAML aliases into gigabytes."""
    if not isinstance(value, str):
        raise InputError(f"{path} has a list or a map where a name or a path belongs.")
    return value


def _find_under(root: Path, stated: str) -> Path | None:
    """The longest end of a path that exists under `root`: the rest was its author's machine."""
    parts = [p for p in stated.strip().replace("\\", "/").split("/") if p not in ("", ".", "..")]
    # `test/images` must not shrink to `images`, which is another split's.
    keeps_split = len(parts) > 1 and parts[-1] == "images" and label_files.named_split(parts[-2])
    tails = (root.joinpath(*parts[i:]) for i in range(len(parts) - bool(keeps_split)))
    return next((tail for tail in tails if tail.is_relative_to(root) and tail.exists()), None)


def _stated_splits(
    root: Path, path: Path, content: dict[str, Any], notes: Notes
) -> dict[Path, str]:
    """The split of each picture that data.yaml leads to. One that is in several is for training."""
    splits: dict[Path, str] = {}
    for key, split in SPLIT_FOLDERS.items():
        stated = content.get(key) or []
        for text in stated if isinstance(stated, list) else [stated]:
            if not (place := _find_under(root, _text(text, path))):
                label_files.note_files(notes, "splits left out: named but absent", [text])
            elif place.suffix == ".txt":
                lines = filter(str.strip, label_files.read_text(place).splitlines())
                listed = {line: _find_under(root, line) for line in lines}
                missing = [line for line, found in listed.items() if not found]
                label_files.note_files(notes, "pictures left out: listed but missing", missing)
                splits = dict.fromkeys(filter(None, listed.values()), split) | splits
            else:
                splits = dict.fromkeys(find_files(place).values(), split) | splits
    return splits


def _parse_line(line: str, names: dict[str, str], where: str) -> LabelledObject:
    index, *values = (label_files.number(word, "each value", where) for word in line.split())
    if (label := names.get(f"{index:g}")) is None:
        raise InputError(f"{where}: class {index:g} is not among the {len(names)} names.")
    if len(values) not in (4, 5) and (len(values) < 6 or len(values) % 2):
        raise InputError(f"{where}: a line is a class, then a box or a polygon's x y pairs.")
    if max(map(abs, values)) > _MAX_COORDINATE:
        raise InputError(f"{where}: these look like pixels. YOLO coordinates run from 0 to 1.")
    if len(values) < 6:  # A fifth value is a model's score.
        x, y, width, height = values[:4]
        return Box(label, x - width / 2, y - height / 2, width, height), None
    xs, ys = values[::2], values[1::2]
    return Box(label, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)), [values]


def _read_objects(path: Path, names: dict[str, str]) -> list[LabelledObject]:
    """One picture's labels, up to one past `MAX_BOXES`, which `to_annotations` then refuses."""
    lines = enumerate(label_files.read_text(path, label_files.MAX_SMALL_BYTES).splitlines(), 1)
    objects = (_parse_line(line, names, f"{path}, line {n}") for n, line in lines if line.strip())
    return list(itertools.islice(objects, label_files.MAX_BOXES + 1))


def _label_names(name: str) -> list[str]:
    """Where a picture's labels may be: under `labels` in place of `images`, or beside it."""
    beside = f"/{name.rpartition('.')[0]}.txt"
    return ["/labels/".join(beside.rsplit("/images/", 1))[1:], beside[1:]]


def read(root: Path) -> DatasetLabels:
    """The labels of the pictures under `root`. One that has no label file has no objects."""
    (description, content), notes = _read_description(root), Notes()
    listed = content["names"]
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    names = {str(index): _text(name, description) for index, name in pairs}
    splits = _stated_splits(root, description, content, notes)
    texts = find_files(root, (".txt",))
    by_key = {label_files.name_key(name): path for name, path in texts.items()}
    images, in_no_split = [], []
    for name, path in label_files.find_images(root).items():
        found = (texts.get(n) or by_key.get(label_files.name_key(n)) for n in _label_names(name))
        source = next(filter(None, found), None)
        if not splits or path in splits:
            objects = _read_objects(source, names) if source else []
            split = splits.get(path) or label_files.named_split(name.rpartition("/")[0])
            images.append(
                ImageLabels(name, path, source or description, objects, RELATIVE, None, split)
            )
        elif source:
            in_no_split.append(name)
    unlabelled = [image.name for image in images if image.source == description]
    if len(unlabelled) == len(images):
        raise InputError(f"{root} has no picture with a YOLO label file.")
    label_files.note_files(notes, "pictures left out: in no split", in_no_split)
    label_files.note_files(notes, "pictures with no label file, taken to be empty", unlabelled)
    for path in set(texts.values()) - {image.source for image in images}:
        rows = (line.split() for line in path.read_text("latin-1").splitlines())
        boxes = sum(len(row) > 4 and row[0] in names for row in rows)
        notes["boxes left out: no picture in a split"] += boxes
    return label_files.group_by_split(images, notes)


def write_labels(path: Path, instances: Instances, size: tuple[int, int]) -> None:
    """Writes the outlines, or else the boxes, of a picture whose `size` is (height, width)."""
    lines = []
    for i, label in enumerate(instances.labels.tolist()):
        points = instances.outlines[i] if instances.outlines else np.empty((0, 2))
        if not len(points):
            corner, extent = instances.boxes[i].reshape(2, 2)
            points = np.array([corner + extent / 2, extent])
        values = (points / size[::-1]).clip(0, 1).ravel().tolist()
        lines.append(("%d" + " %.6f" * len(values) + "\n") % (label, *values))
    write_file(path, "".join(lines).encode())


def write_description(path: Path, classes: Sequence[str], splits: Collection[str]) -> None:
    """Writes `data.yaml` for pictures in `images/train` and `images/val`.

    Trainers need both splits, so if `splits` has only one, it stands for both. With no `path` key,
    they look beside this file, so the folder can be moved.
    """
    folders = {
        split: f"images/{split if split in splits else min(splits, default=split)}"
        for split in ("train", "val")
    }
    description = folders | {"names": dict(enumerate(classes))}
    write_file(path, yaml.safe_dump(description, allow_unicode=True, sort_keys=False).encode())
