"""COCO: JSON files that each list pictures, categories and annotations."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as rle

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.detections import rounded
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, Notes, Outline
from fishjax.media.files import find_files, read_limited
from fishjax.media.images import Mask
from fishjax.media.tables import open_text
from fishjax.structures import Instances

_OTHER_TASKS = ("captions_", "person_keypoints_")  # The official set has these beside instances_.


def _load(path: Path) -> Any:
    try:
        return json.loads(read_limited(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a label file.") from error


def _extent(annotation: dict[str, Any]) -> Any:
    """Its `bbox`, or else the box around its outline."""
    if annotation.get("bbox") or not (outline := annotation.get("segmentation")):
        return annotation["bbox"]
    if isinstance(outline, dict):
        packed = isinstance(outline["counts"], str)
        return rle.toBbox(outline if packed else rle.frPyObjects(outline, *outline["size"]))
    points = np.concatenate(outline).reshape(-1, 2)
    return *points.min(0), *np.ptp(points, axis=0)


def _boxes(coco: dict[str, Any], path: Path) -> dict[str, list[tuple[Box, Outline]]]:
    """By picture id."""
    names = {
        str(category["id"]): str(category["name"] or "").strip() for category in coco["categories"]
    }
    boxes: dict[str, list[tuple[Box, Outline]]] = {}
    for place, annotation in enumerate(coco["annotations"]):
        where = f"{path}, annotations[{place}]"
        if not names.get(category := str(annotation.get("category_id"))):
            raise InputError(f"{where}: there is no named category with the id {category}.")
        try:
            x, y, width, height = _extent(annotation)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{where}: bbox must be x, y, width and height.") from error
        x, y, width, height = (label_files.number(v, "bbox", where) for v in (x, y, width, height))
        corner = min(x, x + width), min(y, y + height)  # A box dragged upwards is negative.
        crowd = annotation.get("iscrowd") in (1, "1")
        box = Box(names[category], *corner, abs(width), abs(height), crowd)
        boxes.setdefault(str(annotation.get("image_id")), []).append(
            (box, annotation.get("segmentation"))
        )
    return boxes


def _sheets(
    coco: dict[str, Any],
    path: Path,
    split: str | None,
    pictures: label_files.PictureIndex,
    notes: Notes,
) -> list[ImageLabels]:
    boxes, found = _boxes(coco, path), []
    if len({str(image["id"]) for image in coco["images"]}) < len(coco["images"]):
        raise InputError(f"{path} gives two pictures the same id.")
    for image in coco["images"]:
        if picture := pictures.find(image["file_name"], path, split):
            height, width = (
                label_files.number(image.get(k) or 0, k, str(path)) for k in ("height", "width")
            )
            size = (height, width) if height and width else None
            own = boxes.pop(str(image["id"]), [])
            found.append(
                ImageLabels(*picture, path, [b for b, _ in own], size, None, [o for _, o in own])
            )
    notes["pictures left out: listed but missing"] += len(coco["images"]) - len(found)
    notes["boxes left out: no picture"] += sum(map(len, boxes.values()))
    return found


def read(root: Path) -> DatasetLabels:
    pictures, notes = label_files.PictureIndex(find_files(root)), Notes()
    found: dict[str, ImageLabels] = {}
    splits = []
    for name, path in find_files(root, (".json",)).items():
        coco = None if path.name.startswith(_OTHER_TASKS) else _load(path)
        if not (isinstance(coco, dict) and "annotations" in coco):
            continue
        split = label_files.named_split(name)
        try:
            listed = _sheets(coco, path, split, pictures, notes)
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is not COCO: {cause}.") from error
        for sheet in listed:
            if sheet.name in found:
                raise InputError(f"{found[sheet.name].source} and {path} both label {sheet.path}.")
            found[sheet.name] = sheet
            splits.append(split)
    if not found:
        raise InputError(f"{root} has no COCO file whose pictures are in that folder too.")
    return DatasetLabels(label_files.group_by_split(list(found.values()), splits), notes)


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
    for i, box in enumerate(rounded(fish.boxes)):
        entry = {
            "category_id": int(fish.labels[i]) + 1,
            "bbox": box,
            "area": areas[i],
            "iscrowd": 0,
        }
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
            entry = {"id": image_id, "file_name": image.file_name}
            entries.append(
                entry | {"height": image.size[0], "width": image.size[1]} | (image.extra or {})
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
