"""Listing, hashing and atomically writing files."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fishjax.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pnm", ".tga"),
)
WORKDIR_MARK = ".fishjax"  # A folder that holds this has served as a workdir.
_SYSTEM_NAMES = {
    *("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
}
_OUTPUT_NAMES = re.compile(
    r"model|checkpoints|tensorboard|batches|pseudo_labels|masks|enhanced|exports|overlays|edited"
    r"|(predictions|detections|parts|pr_curve|miss_rate|contact_sheet)\.png"
    r"|(detections|species|counts|maxn|individuals|tracks|comparison|lengths|unmeasured)\.csv"
    r"|(run|survey|predict|enhance|metrics)\.json|report\.html|survey\.sqlite.*"
)
_GENERATED_NAMES = ("images", "labels", "annotations.json", "data.yaml")


def is_output(workdir: Path, name: str) -> bool:
    """Whether fishjax wrote the file or folder called `name` at the top of a workdir."""
    if name in _GENERATED_NAMES:  # Users give these names to their own files too.
        return (workdir / "contact_sheet.png").exists()
    return bool(_OUTPUT_NAMES.fullmatch(name))


def list_files(root: Path) -> dict[str, Path]:
    """The files under `root` by relative path, sorted. `root` may itself be a file.

    It skips hidden files, the operating system's files, and the outputs of workdirs below `root`.
    """
    if not root.exists():
        raise InputError(f"{root} does not exist.")
    if root.is_file():
        return {root.name: root}

    def refuse(error: OSError) -> None:
        raise error

    found: dict[str, Path] = {}
    visited = set()
    for location, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(location)
        visited.add(folder.resolve())
        skipped = {n for n in folders + names if n.startswith(".") or n.lower() in _SYSTEM_NAMES}
        if WORKDIR_MARK in skipped and folder != root:
            skipped |= {name for name in folders + names if is_output(folder, name)}
        folders[:] = sorted(
            name for name in set(folders) - skipped if (folder / name).resolve() not in visited
        )
        prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
        found |= {prefix + name: folder / name for name in set(names) - skipped}
    return dict(sorted(found.items()))


def find_files(root: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """Those of `list_files` that have one of `suffixes`, in any case. By default, the pictures."""
    return {
        name: path for name, path in list_files(root).items() if path.suffix.lower() in suffixes
    }


def digest(*parts: bytes | str) -> str:
    """A short SHA-256 hash of some content."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(os.fsencode(part)).digest())
    return total.hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A temporary path, renamed to `path` on success. A kill or full disk leaves the old file."""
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
    """The content of a label file, which is refused if it has over `most` bytes."""
    if path.stat().st_size > most:
        raise InputError(f"{path} is over the limit of {most >> 20} MB for such a label file.")
    return path.read_bytes()
