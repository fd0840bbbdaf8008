"""Which files make up each split of a dataset on disk. Nothing here opens a picture."""

import collections
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fishjax.errors import InputError
from fishjax.formats.splits import SPLIT_FOLDERS, SPLITS, hashed_splits
from fishjax.media.discovery import find_footage, is_video
from fishjax.media.files import find_files
from fishjax.media.user_tables import read_table


class Entry(NamedTuple):
    """One frame. `mask` is where its mask should be, whether or not it is there."""

    name: str
    image: Path
    mask: Path | None = None
    empty: bool = False  # It is in a folder called `empty`, so it shows no fish.


Layout = dict[str, list[Entry]]


def in_empty_folder(name: str) -> bool:
    return "empty" in PurePosixPath(name.lower()).parent.parts


def _stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def footage(root: Path) -> Layout:
    """The layout of a picture, or of a folder of them, with no masks."""
    images = {name: path for name, path in find_footage(root).files.items() if not is_video(path)}
    if not images:
        raise InputError(f"There is no picture in {root}.")
    return {
        "train": [Entry(name, path, None, in_empty_folder(name)) for name, path in images.items()]
    }


def _pairs(root: Path, prefix: str = "") -> list[Entry]:
    """Each picture with its mask: for `images/a.jpg`, `masks/a.jpg.png` or else `masks/a.*`."""
    if not (root / "images").is_dir():
        raise InputError(f"{root} has no folder `images`, beside which `masks` would be.")
    masks = collections.defaultdict(list)
    for name, path in find_files(root / "masks").items() if (root / "masks").is_dir() else ():
        masks[_stem(name)].append(path)
    images = footage(root / "images")["train"]
    stems = collections.Counter(_stem(entry.name) for entry in images)
    entries = []
    for entry in images:
        own, stem = masks[entry.name], _stem(entry.name)
        found = own or masks[stem]
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} could both be the mask of {entry.image}.")
        if found and not own and stems[stem] > 1:
            raise InputError(
                f"{found[0]} could be the mask of {entry.image} or of another picture with "
                f"that stem. Name each mask after the whole file, as in {entry.name}.png."
            )
        mask = found[0] if found else root / "masks" / f"{stem}.png"
        entries.append(entry._replace(name=prefix + entry.name, mask=mask))
    return entries


def masks(root: Path) -> Layout:
    """The layout of `images/` and `masks/`, with split folders above them, inside them or absent.

    With none, the frames are split 80/10/10 in the order of their names' hashes.
    """
    layout: Layout = collections.defaultdict(list)
    for folder, split in SPLIT_FOLDERS.items():
        if (root / folder / "images").is_dir():
            layout[split] += _pairs(root / folder, f"{folder}/")
    if layout:
        return dict(layout)
    entries = _pairs(root)
    named = [SPLIT_FOLDERS.get(entry.name.split("/")[0]) for entry in entries]
    if not any(named):
        named = [*hashed_splits([entry.name for entry in entries])]
    for entry, chosen in zip(entries, named, strict=True):
        layout[chosen or "train"].append(entry)
    return {split: sorted(found) for split, found in layout.items()}


def deepfish(root: Path) -> Layout:
    """The segmentation part of DeepFish (Saleh et al. 2020), in its official layout."""
    root = root / "Segmentation" if (root / "Segmentation").is_dir() else root
    tables = {split: path for split in SPLITS if (path := root / f"{split}.csv").is_file()}
    if not tables:
        raise InputError(f"{root} is not DeepFish: it has no Segmentation/train.csv.")
    entries = {_stem(entry.name): entry for entry in _pairs(root)}
    layout = {}
    for split, table in tables.items():
        ids = dict.fromkeys(row.text("id").replace("\\", "/") for row in read_table(table, "id"))
        if lost := [i for i in ids if i not in entries]:
            raise InputError(
                f"{table} lists {lost[0]!r}, but {root / 'images'} has no such picture."
            )
        layout[split] = sorted(entries[i] for i in ids)
    return layout


# DeepSalmon's paper gives no layout, only its 80/10/10 split and its two kinds of mask.
LAYOUTS: dict[str, Callable[[Path], Layout]] = {
    "footage": footage,
    "deepfish": deepfish,
    "deepsalmon": masks,
    "masks": masks,
}
