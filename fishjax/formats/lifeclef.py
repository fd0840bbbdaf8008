"""The LifeCLEF 2015 fish task (Joly et al. 2015): Fish4Knowledge video, with XML beside it."""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, Notes
from fishjax.formats.splits import SPLITS
from fishjax.formats.xml_file import Element, read_xml
from fishjax.media import video
from fishjax.media.discovery import find_videos
from fishjax.media.files import digest, find_files
from fishjax.media.plates import PlatedFrame, with_plates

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


def _box(thing: Element) -> Box:
    said = thing.attributes
    x, y, width, height = (label_files.number(said.get(key), key, thing.where) for key in "xywh")
    return Box(
        _species(said.get("fish_species") or said.get("species_name", "")), x, y, width, height
    )


def _set(root: Path, folder: str, notes: Notes) -> list[ImageLabels]:
    """A sheet for each frame that has an entry. The others were not labelled, and are not empty."""
    if not (root / folder).is_dir():
        return []
    videos = {path.stem: path for path in find_videos(root / folder).values()}
    found = []
    for source in find_files(root / folder, (".xml",)).values():
        frames: dict[int, list[Box]] = collections.defaultdict(list)
        for frame in read_xml(source).all("frame"):
            number = int(label_files.number(frame.attributes.get("id"), "id", frame.where))
            frames[number] += map(_box, frame.all("object"))
        if not (path := videos.get(source.stem)):
            notes["label files left out: no video"] += 1
            notes["boxes left out: no video"] += sum(map(len, frames.values()))
            continue
        name = path.relative_to(root).as_posix()
        found += [
            ImageLabels(f"{name}/{n:06}", path, source, frames[n], None, n) for n in sorted(frames)
        ]
    return found


def _recording(sheet: ImageLabels) -> str:
    return sheet.path.stem.removeprefix("sub_").partition("#")[0]


def read(root: Path, protocol: str = "unseen") -> DatasetLabels:
    """`unseen` scores on the test videos; `mixed` deals the training videos' frames into thirds."""
    notes = Notes()
    train = _set(root, "training_set", notes)
    if protocol == "mixed":
        dealt = sorted(train, key=lambda sheet: digest(sheet.name))
        splits = {
            split: sorted(dealt[i::3], key=lambda s: s.name) for i, split in enumerate(SPLITS)
        }
    else:
        test = _set(root, "test_set", notes)
        held_out = set(map(_recording, test))
        notes["boxes left out: their recording is also in the test set"] += sum(
            len(sheet.boxes) for sheet in train if _recording(sheet) in held_out
        )
        splits = {
            "train": [s for s in train if _recording(s) not in held_out],
            "val": test,
            "test": test,
        }
    if not any(splits.values()):
        raise InputError(f"{root} is not LifeCLEF: it has no training_set with videos and XML.")
    folders = sorted(root.glob("training_set/species_samples/*/"))
    samples = {name: list(find_files(f).values()) for f in folders if (name := _species(f.name))}
    return DatasetLabels({split: found for split, found in splits.items() if found}, notes, samples)


def decoded(found: list[ImageLabels]) -> Iterator[tuple[ImageLabels, PlatedFrame]]:
    """The frames that exist, each at its own size and with its background plate."""
    for path, group in itertools.groupby(found, lambda sheet: sheet.path):
        by_number = {sheet.frame: sheet for sheet in group}

        def labelled(
            shot: video.VideoFrame, numbers: dict[int | None, ImageLabels] = by_number
        ) -> bool:
            return shot.number in numbers

        for frame in with_plates(video.read_frames(path), labelled, longest=1 << 16):
            yield by_number[frame.number], frame
