"""COCO: JSON files that each list pictures, categories and annotations."""

import collections
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as rle

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.detections import rounded
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, LabelledObject, Notes
from fishjax.media.files import find_files
from fishjax.media.images import Mask
from fishjax.media.tables import open_text
from fishjax.structures import Instances

_OTHER_TASKS = ("captions_", "person_keypoints_")  # The official set has these beside instances_.


def _load(path: Path) -> Any:
    try:
        return json.loads(label_files.read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a label file.") from error


def _bbox(annotation: dict[str, Any]) -> Any:
    """Its `bbox`, or else the box around its outline."""
    outline = annotation.get("segmentation")
    if annotation.get("bbox") or not outline:
        return annotation["bbox"]
    if isinstance(outline, dict):
        compressed = isinstance(outline["counts"], str)
        return rle.toBbox(outline if compressed else rle.frPyObjects(outline, *outline["size"]))
    points = np.concatenate(outline).reshape(-1, 2)
    return *points.min(0), *np.ptp(points, axis=0)


def _parse_annotation(annotation: dict[str, Any], label: str, where: str) -> LabelledObject:
    try:
        x, y, width, height = _bbox(annotation)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{where}: bbox must be x, y, width and height.") from error
    x, y, width, height = (label_files.number(v, "bbox", where) for v in (x, y, width, height))
    outline, attributes = annotation.get("segmentation"), annotation.get("attributes")
    attributes = attributes if isinstance(attributes, dict) else {}
    # CVAT, which gives every shape `occluded`, sets `iscrowd` on each mask of a single object.
    cvat_mask = isinstance(outline, dict) and "occluded" in attributes
    crowd = attributes.get("is_crowd") if cvat_mask else annotation.get("iscrowd")
    corner = min(x, x + width), min(y, y + height)  # A box dragged upwards has a negative size.
    box = Box(label, *corner, abs(width), abs(height), crowd in (1, "1"))
    if attributes.get("rotation") and not outline:  # CVAT gives the box before it is rotated.
        box = box.rotated(
            math.radians(label_files.number(attributes["rotation"], "rotation", where))
        )
    return box, outline


def _parse(
    coco: dict[str, Any], path: Path, split: str | None, files: label_files.FileIndex, notes: Notes
) -> Iterator[ImageLabels]:
    names = {str(entry["id"]): str(entry["name"] or "").strip() for entry in coco["categories"]}
    objects = collections.defaultdict(list)  # By image id.
    for index, annotation in enumerate(coco["annotations"]):
        where, category = f"{path}, annotations[{index}]", str(annotation.get("category_id"))
        if not names.get(category):
            raise InputError(f"{where}: there is no named category with the id {category}.")
        image_id = str(annotation.get("image_id"))
        objects[image_id].append(_parse_annotation(annotation, names[category], where))
    if len({str(image["id"]) for image in coco["images"]}) < len(coco["images"]):
        raise InputError(f"{path} gives two pictures the same id.")
    missing = []
    for image in coco["images"]:
        if not (file := files.find(image["file_name"], path, split)):
            missing.append(image["file_name"])
            continue
        height = label_files.number(image.get("height") or 0, "height", str(path))
        width = label_files.number(image.get("width") or 0, "width", str(path))
        size = (height, width) if height and width else None
        yield ImageLabels(*file, path, objects.pop(str(image["id"]), []), size, split=split)
    label_files.note_files(notes, "pictures left out: listed but missing", missing)
    notes["boxes left out: no picture"] += sum(map(len, objects.values()))


def read(root: Path) -> DatasetLabels:
    """The labels of every JSON file under `root` that has `annotations`."""
    files, notes = label_files.FileIndex(label_files.find_images(root)), Notes()
    images: list[ImageLabels] = []
    for name, path in find_files(root, (".json",)).items():
        coco = None if path.name.startswith(_OTHER_TASKS) else _load(path)
        if not (isinstance(coco, dict) and "annotations" in coco):
            continue
        try:
            images += _parse(coco, path, label_files.named_split(name), files, notes)
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is not COCO: {cause}.") from error
    if not images:
        raise InputError(f"{root} has no COCO file whose pictures are in that folder too.")
    return label_files.group_by_split(images, notes)


class Image(NamedTuple):
    """A picture to list in a COCO file, with its fish."""

    file_name: str
    size: tuple[int, int]  # (height, width).
    instances: Instances
    extra: dict[str, Any] | None = None  # More fields for its entry in `images`.
    masks: Sequence[Mask] | None = None  # Written as run lengths, in place of the outlines.


def _annotations(image: Image) -> Iterator[dict[str, Any]]:
    fish = image.instances
    areas = rounded(fish.boxes[:, 2:].prod(1) if fish.areas is None else fish.areas)
    for i, (label, box) in enumerate(zip(fish.labels.tolist(), rounded(fish.boxes), strict=True)):
        entry = {"category_id": label + 1, "bbox": box, "area": areas[i], "iscrowd": 0}
        if image.masks:
            encoded = rle.encode(np.asfortranarray(image.masks[i], np.uint8))
            entry["segmentation"] = encoded | {"counts": encoded["counts"].decode()}
        elif fish.outlines and len(fish.outlines[i]):
            entry["segmentation"] = [rounded(fish.outlines[i].ravel())]
        if fish.track_ids is not None:
            entry |= {"score": round(float(fish.scores[i]), 4), "track_id": int(fish.track_ids[i])}
        yield entry


def write(path: Path, images: Iterable[Image], classes: Sequence[str], description: str) -> None:
    """Writes each picture's annotations as it comes. All ids count from 1."""
    entries, count = [], 0
    with open_text(path) as file:
        file.write(f'{{"info": {json.dumps({"description": description})}, "annotations": [')
        for image_id, image in enumerate(images, 1):
            size = {"height": image.size[0], "width": image.size[1]}
            entries.append(
                {"id": image_id, "file_name": image.file_name} | size | (image.extra or {})
            )
            for annotation in _annotations(image):
                count += 1
                file.write(",\n" if count > 1 else "\n")
                file.write(json.dumps({"id": count, "image_id": image_id} | annotation))
        categories = [
            {"id": i, "name": name, "supercategory": "fish"} for i, name in enumerate(classes, 1)
        ]
        file.write(
            f'\n], "images": {json.dumps(entries)}, "categories": {json.dumps(categories)}}}\n'
        )
