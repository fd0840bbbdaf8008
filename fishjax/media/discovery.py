"""Finding the pictures and videos in a folder."""

from pathlib import Path
from typing import NamedTuple

from fishjax.media.files import MEDIA_SUFFIXES, VIDEO_SUFFIXES, find_files


class Footage(NamedTuple):
    """What a folder holds, by paths under it."""

    files: dict[str, Path]
    left_out: dict[str, str]  # Why each other file, or part of a file, is not footage.


def find_footage(root: Path) -> Footage:
    return Footage(find_files(root, MEDIA_SUFFIXES), {})


def is_video(path: Path) -> bool:
    return path.name.lower().endswith(VIDEO_SUFFIXES)
