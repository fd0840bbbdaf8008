"""Pascal VOC: one XML file for each picture, beside it or in a folder of its own."""

from pathlib import Path

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, Notes
from fishjax.formats.splits import SPLITS
from fishjax.formats.xml_file import Element, read_xml
from fishjax.media.files import find_files


def _number(element: Element) -> float:
    return label_files.number(element.text, f"<{element.tag}>", element.where)


def _box(thing: Element) -> Box:
    if not (name := thing.one("name").text):
        raise InputError(f"{thing.where}: this object has no <name>.")
    corners = (thing.one("bndbox").one(tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
    x0, y0, x1, y1 = map(_number, corners)
    difficult = thing.one("difficult").text.lower() in ("1", "true")
    return Box(name, min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0), difficult)


def _listed_splits(root: Path) -> dict[str, str]:
    lists = ((split, root / "ImageSets" / "Main" / f"{split}.txt") for split in SPLITS)
    return {
        line.strip(): split
        for split, path in lists
        if path.is_file()
        for line in label_files.read_lines(path)
    }


def read(root: Path) -> DatasetLabels:
    images = find_files(root)
    pictures, listed, notes = label_files.PictureIndex(images), _listed_splits(root), Notes()
    found: dict[str, ImageLabels] = {}
    splits = []
    for name, path in find_files(root, (".xml",)).items():
        if (annotation := read_xml(path)).tag != "annotation":
            notes["XML files left out: not VOC"] += 1
            continue
        boxes, stem = [_box(thing) for thing in annotation.all("object")], name[: -len(".xml")]
        split = listed.get(stem.partition("/")[2]) or label_files.named_split(
            name.rpartition("/")[0]
        )
        # Files get renamed in pairs, which leaves <filename> stale; so it only settles the suffix.
        stated = annotation.one("filename").text
        own = stem + Path(stated).suffix
        matches = (pictures.find(guess, path, split) for guess in (own, stem, stated))
        if not (picture := next(filter(None, matches), None)):
            notes["label files left out: no picture"] += 1
            notes["boxes left out: no picture"] += len(boxes)
            continue
        if picture[0] in found:
            raise InputError(f"{found[picture[0]].source} and {path} both label {picture[1]}.")
        sides = (annotation.one("size").one(tag) for tag in ("height", "width"))
        height, width = (_number(side) if side.text else 0 for side in sides)
        found[picture[0]] = ImageLabels(
            *picture, path, boxes, (height, width) if height and width else None
        )
        splits.append(split)
    if not found:
        raise InputError(f"{root} has no VOC XML file with a picture.")
    notes["pictures left out: no label file"] += len(images) - len(found)
    return DatasetLabels(label_files.group_by_split(list(found.values()), splits), notes)
