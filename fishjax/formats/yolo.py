"""YOLO: a text file for each picture, with a box or a polygon on each line."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, Notes, Outline
from fishjax.formats.splits import SPLIT_FOLDERS
from fishjax.media.files import find_files, write_file
from fishjax.structures import Instances

_NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")  # labelImg, CVAT and Roboflow.
_MOST_YAML = 4 << 20
_FARTHEST = 2  # A coordinate past this is in pixels, not just over the edge.


def _description(root: Path) -> tuple[Path, dict[str, Any]]:
    """The file that names the classes, and what it says. Every value is read as text."""
    for path in sorted(root.glob("[!.]*.y*ml"), key=lambda path: (path.stem != "data", path)):
        try:
            said = yaml.load("\n".join(label_files.read_lines(path, _MOST_YAML)), yaml.BaseLoader)
        except RecursionError as error:
            raise InputError(f"{path} is nested too deeply to be a label file.") from error
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or "this is not YAML"
            raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}.") from error
        if isinstance(said, dict) and isinstance(said.get("names"), list | dict):
            return path, said
    for path in find_files(root, (".txt", ".names", ".labels")).values():
        if path.name in _NAME_LISTS:
            return path, {"names": [line.strip() for line in label_files.read_lines(path)]}
    raise InputError(f"{root} has no data.yaml with `names`, nor a classes.txt.")


def _text(value: Any, path: Path) -> str:
    """Never `str(value)`: a few lines of aliases can stand for gigabytes."""
    if not isinstance(value, str):
        raise InputError(f"{path} has a list or a map where a name or a path belongs.")
    return value


def _under(root: Path, stated: str) -> Path | None:
    """The longest end of a path that exists under `root`: the rest was its author's machine."""
    words = [
        word for word in stated.strip().replace("\\", "/").split("/") if word not in ("", ".", "..")
    ]
    shortest = (
        2 if len(words) > 1 and words[-1] == "images" and label_files.named_split(words[-2]) else 1
    )
    tails = (root.joinpath(*words[i:]) for i in range(len(words) - shortest + 1))
    return next((tail for tail in tails if tail.is_relative_to(root) and tail.exists()), None)


def _stated_splits(
    root: Path, described: Path, said: dict[str, Any], notes: Notes
) -> dict[Path, str]:
    """The split of each picture that data.yaml leads to. Training has the first claim."""
    splits: dict[Path, str] = {}
    for key, split in SPLIT_FOLDERS.items():
        stated = said.get(key) or []
        for text in stated if isinstance(stated, list) else [stated]:
            if not (place := _under(root, _text(text, described))):
                notes["splits left out: named but absent"] += 1
            elif place.suffix == ".txt":
                listed = [
                    _under(root, line) for line in label_files.read_lines(place) if line.strip()
                ]
                notes["pictures left out: listed but missing"] += listed.count(None)
                splits = dict.fromkeys(filter(None, listed), split) | splits
            else:
                splits = dict.fromkeys(find_files(place).values(), split) | splits
    return splits


def _box(line: str, names: dict[str, str], where: str) -> tuple[Box, Outline]:
    label, *values = (label_files.number(word, "each value", where) for word in line.split())
    if f"{label:g}" not in names:
        raise InputError(f"{where}: class {label:g} is not among the {len(names)} names.")
    if len(values) not in (4, 5) and (len(values) < 6 or len(values) % 2):
        raise InputError(f"{where}: a line is a class, then a box or a polygon's x y pairs.")
    if max(map(abs, values)) > _FARTHEST:
        raise InputError(f"{where}: these look like pixels. YOLO coordinates run from 0 to 1.")
    if len(values) < 6:  # A fifth is a model's score.
        x, y, width, height = values[:4]
        return Box(names[f"{label:g}"], x - width / 2, y - height / 2, width, height), None
    xs, ys = values[::2], values[1::2]
    return Box(names[f"{label:g}"], min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)), [
        values
    ]


def _label_names(name: str) -> list[str]:
    """Where a picture's labels may be: in the `labels` twin of its `images`, or beside it."""
    beside = f"/{name.rpartition('.')[0]}.txt"
    return ["/labels/".join(beside.rsplit("/images/", 1))[1:], beside[1:]]


def read(root: Path) -> DatasetLabels:
    (described, said), notes = _description(root), Notes()
    listed = said["names"].items() if isinstance(said["names"], dict) else enumerate(said["names"])
    names = {str(index): _text(name, described) for index, name in listed}
    texts, stated = find_files(root, (".txt",)), _stated_splits(root, described, said, notes)
    found, splits, used = [], [], set()
    for name, path in find_files(root).items():
        source = next((texts[n] for n in _label_names(name) if n in texts), None)
        if stated and path not in stated:
            notes["pictures left out: in no split"] += bool(source)
            continue
        lines = enumerate(
            label_files.read_lines(source, label_files.MAX_SMALL_BYTES) if source else [], 1
        )
        every = (_box(line, names, f"{source}, line {n}") for n, line in lines if line.strip())
        own = list(
            itertools.islice(every, label_files.MAX_BOXES + 1)
        )  # One too many is refused later.
        notes["pictures with no label file, taken to be empty"] += source is None
        found.append(
            ImageLabels(
                name,
                path,
                source or described,
                [b for b, _ in own],
                label_files.RELATIVE,
                None,
                [o for _, o in own],
            )
        )
        splits.append(stated.get(path) or label_files.named_split(name.rpartition("/")[0]))
        used.add(source)
    if not any(used):
        raise InputError(f"{root} has no picture with a YOLO label file.")
    for path in set(texts.values()) - used:
        rows = (line.split() for line in path.read_text("latin-1").splitlines())
        notes["boxes left out: no picture in a split"] += sum(
            len(r) > 4 and r[0] in names for r in rows
        )
    return DatasetLabels(label_files.group_by_split(found, splits), notes)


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
