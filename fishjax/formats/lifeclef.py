"""The LifeCLEF 2015 fish task (Joly et al. 2015): Fish4Knowledge video, with XML beside it."""

import collections
from pathlib import Path

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, LabelledObject, Notes
from fishjax.formats.splits import SPLITS
from fishjax.formats.xml_file import Element, read_xml
from fishjax.media.discovery import find_videos
from fishjax.media.files import digest, find_files

PROTOCOLS = ("unseen", "mixed")
SPECIES = (
    "Abudefduf vaigiensis",
    "Acanthurus nigrofuscus",
    "Amphiprion clarkii",
    "Chaetodon lunulatus",
    "Chaetodon speculum",
    "Chaetodon trifascialis",
    "Chromis chrysura",
    "Dascyllus aruanus",
    "Dascyllus reticulatus",
    "Hemigymnus melapterus",
    "Myripristis kuntee",
    "Neoglyphidodon nigroris",
    "Pempheris vanicolensis",
    "Plectroglyphidodon dickii",
    "Zebrasoma scopas",
)
_SPELLINGS = {name.lower(): name for name in SPECIES} | {
    "chaetodon lununatus": "Chaetodon lunulatus",
    "hemigumnus malapterus": "Hemigymnus melapterus",
}


def _species(name: str) -> str | None:
    return _SPELLINGS.get(" ".join(name.lower().replace("-", "").split()))


def _parse_object(element: Element) -> LabelledObject:
    fields = element.attributes
    x, y, width, height = (label_files.number(fields.get(k), k, element.where) for k in "xywh")
    species = _species(fields.get("fish_species") or fields.get("species_name", ""))
    return Box(species, x, y, width, height), None


def _read_set(root: Path, folder: str, notes: Notes) -> list[ImageLabels]:
    """The frames that have an entry. The others were not labelled, and may show fish."""
    if not (root / folder).is_dir():
        return []
    videos = {path.stem: path for path in find_videos(root / folder).values()}
    images = []
    for source in find_files(root / folder, (".xml",)).values():
        objects: dict[int, list[LabelledObject]] = collections.defaultdict(list)
        for frame in read_xml(source).all("frame"):
            number = int(label_files.number(frame.attributes.get("id"), "id", frame.where))
            objects[number] += map(_parse_object, frame.all("object"))
        if not (path := videos.get(source.stem)):
            label_files.note_files(notes, "label files left out: no video", [source.name])
            notes["boxes left out: no video"] += sum(map(len, objects.values()))
            continue
        name = path.relative_to(root).as_posix()
        for n in sorted(objects):
            images.append(ImageLabels(f"{name}/{n:06}", path, source, objects[n], frame=n))
    return images


def _recording(image: ImageLabels) -> str:
    return image.path.stem.removeprefix("sub_").partition("#")[0]


def read(root: Path, protocol: str = "unseen") -> DatasetLabels:
    """`unseen` scores on the test videos. `mixed` splits the training videos' frames in three."""
    notes = Notes()
    train = _read_set(root, "training_set", notes)
    if protocol == "mixed":
        shuffled = sorted(train, key=lambda image: digest(image.name))
        splits = {split: sorted(shuffled[i::3]) for i, split in enumerate(SPLITS)}
    else:
        test = _read_set(root, "test_set", notes)
        held_out = set(map(_recording, test))
        notes["boxes left out: their recording is also in the test set"] += sum(
            len(image.objects) for image in train if _recording(image) in held_out
        )
        train = [image for image in train if _recording(image) not in held_out]
        splits = {"train": train, "val": test, "test": test}
    if not any(splits.values()):
        raise InputError(f"{root} is not LifeCLEF: it has no training_set with videos and XML.")
    folders = sorted(root.glob("training_set/species_samples/*/"))
    samples = {name: list(find_files(f).values()) for f in folders if (name := _species(f.name))}
    return DatasetLabels({split: found for split, found in splits.items() if found}, notes, samples)
