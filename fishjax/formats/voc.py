"""Pascal VOC: one XML file for each picture, beside it or in a folder of its own."""

import math
from pathlib import Path

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, Notes
from fishjax.formats.splits import SPLITS
from fishjax.formats.xml_file import Element, read_xml
from fishjax.media.files import find_files


def _number(element: Element) -> float:
    return label_files.number(element.text, f"<{element.tag}>", element.where)


def _box(element: Element) -> Box:
    if not (name := element.one("name").text):
        raise InputError(f"{element.where}: this object has no <name>.")
    corners = (element.one("bndbox").one(tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
    x0, y0, x1, y1 = map(_number, corners)
    difficult = element.one("difficult").text.lower() in ("1", "true")
    box = Box(name, min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0), difficult)
    for attribute in element.one("attributes").all("attribute"):
        if attribute.one("name").text == "rotation":  # CVAT gives the box before it is rotated.
            box = box.rotated(math.radians(_number(attribute.one("value"))))
    return box


def _listed_splits(root: Path) -> dict[str, str]:
    """The split of each stem that `ImageSets/Main` lists."""
    lists = ((split, root / "ImageSets" / "Main" / f"{split}.txt") for split in SPLITS)
    return {
        line.strip(): split
        for split, path in lists
        if path.is_file()
        for line in label_files.read_text(path).splitlines()
    }


def read(root: Path) -> DatasetLabels:
    """The labels of every VOC file under `root`. A picture that has none is left out."""
    pictures, listed, notes = label_files.find_images(root), _listed_splits(root), Notes()
    files, images, unmatched = label_files.FileIndex(pictures), [], []
    for name, path in find_files(root, (".xml",)).items():
        annotation, stem = read_xml(path), name[: -len(".xml")]
        if annotation.tag != "annotation":
            label_files.note_files(notes, "XML files left out: not VOC", [name])
            continue
        objects = [(_box(element), None) for element in annotation.all("object")]
        folder_split = label_files.named_split(name.rpartition("/")[0])
        split = listed.get(stem.partition("/")[2], folder_split)
        # Files get renamed in pairs, which leaves <filename> stale, so their own name comes first.
        stated = annotation.one("filename").text
        matches = (files.find(n, path, split) for n in (stem + Path(stated).suffix, stem, stated))
        if not (file := next(filter(None, matches), None)):
            unmatched.append(name)
            notes["boxes left out: no picture"] += len(objects)
            continue
        sides = (annotation.one("size").one(tag) for tag in ("height", "width"))
        height, width = (_number(side) if side.text else 0 for side in sides)
        size = (height, width) if height and width else None
        images.append(ImageLabels(*file, path, list(objects), size, split=split))
    if not images:
        raise InputError(f"{root} has no VOC XML file with a picture.")
    unlabelled = pictures.keys() - {image.name for image in images}
    label_files.note_files(notes, "label files left out: no picture", unmatched)
    label_files.note_files(notes, "pictures left out: no label file", unlabelled)
    return label_files.group_by_split(images, notes)
