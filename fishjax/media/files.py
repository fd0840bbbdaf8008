"""Finding, fingerprinting and safely writing files."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fishjax.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".avi",
    ".mkv",
    ".mts",
    ".m2ts",
    ".flv",
    ".webm",
    ".m4v",
    ".mpg",
    ".mpeg",
    ".wmv",
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES
WORKDIR_MARK = ".fishjax"  # A folder that holds this is output, and is never read as input.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def find_files(root: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """The files under `root` by relative path, sorted, without hidden files and workdirs."""
    if not root.exists():
        raise InputError(f"{root} does not exist.")
    if root.is_file():
        return {root.name: root} if root.suffix.lower() in suffixes else {}

    def refuse(error: OSError) -> None:
        raise error

    found, visited = {}, set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        visited.add(Path(folder).resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if not (name.startswith(".") or name in _SYSTEM_FOLDERS)
            and not Path(folder, name, WORKDIR_MARK).exists()
            and Path(folder, name).resolve() not in visited
        ]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() in suffixes:
                found[path.relative_to(root).as_posix()] = path
    return dict(sorted(found.items()))


def digest(*parts: bytes | str) -> str:
    """A short fingerprint of some content."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(os.fsencode(part)).digest())
    return total.hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A file to write, which then becomes `path`. A kill or a full disk leaves the old one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{digest(path.name)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    write_file(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def read_limited(path: Path, most: int = 1 << 30) -> bytes:
    if path.stat().st_size > most:
        raise InputError(f"{path} is over the limit of {most >> 20} MB for such a label file.")
    return path.read_bytes()
