"""Finding the pictures and videos in a folder, and saying why each other file is left out."""

import collections
import contextlib
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from fishjax.media.containers import can_decode
from fishjax.media.files import IMAGE_SUFFIXES, WORKDIR_MARK, is_output, list_files
from fishjax.progress import log

# These count as footage unopened, so that a damaged one fails loudly. FFmpeg judges the others.
_FOOTAGE_SUFFIXES = (
    *IMAGE_SUFFIXES,
    *(".mp4", ".m4v", ".mov", ".3gp", ".insv", ".360", ".avi", ".mkv", ".webm", ".flv", ".mxf"),
    *(".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".vob", ".wmv", ".asf", ".h264", ".h265"),
    *(".mjpg", ".mjpeg"),
)
_MULTI_PAGE_SUFFIXES = (".tif", ".tiff", ".png", ".webp", ".heic", ".heif", ".hif", ".avif")
_NOT_FOOTAGE = "not a picture or video that can be decoded"
# FFmpeg would play many of these, or the preview inside them.
_CAUSE_BY_SUFFIX = {
    **dict.fromkeys((".lrv", ".lrf"), "a camera's low-resolution copy of a video"),
    **dict.fromkeys((".thm", ".scr"), "a camera's thumbnail"),
    **dict.fromkeys(
        (".dng", ".gpr", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".rw2", ".raf", ".pef"),
        "a RAW picture, which must first be exported as JPEG or TIFF",
    ),
    **dict.fromkeys((".zip", ".tar", ".7z", ".rar"), "an archive, which must first be unpacked"),
    **dict.fromkeys((".txt", ".csv", ".json", ".xml", ".xmp", ".srt", ".ico"), _NOT_FOOTAGE),
}
_MAX_LOGGED_NAMES = 100


class Footage(NamedTuple):
    """What a folder holds, by paths under it."""

    files: dict[str, Path]
    left_out: dict[str, str]  # Why each other file, or part of a file, is not footage.


def is_video(path: Path) -> bool:
    """Whether a file of `Footage.files` is read as video. The file need no longer exist."""
    return path.suffix.lower() not in IMAGE_SUFFIXES


def _cause_to_leave_out(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in _CAUSE_BY_SUFFIX:
        return _CAUSE_BY_SUFFIX[suffix]
    return None if suffix in _FOOTAGE_SUFFIXES or can_decode(path) else _NOT_FOOTAGE


def _has_later_pages(path: Path) -> bool:
    if path.suffix.lower() in _MULTI_PAGE_SUFFIXES:
        # A damaged picture is reported when it is decoded.
        with contextlib.suppress(Exception), Image.open(path) as picture:
            return getattr(picture, "is_animated", False)
    return False


def _classify(paths: dict[str, Path]) -> Footage:
    footage = Footage({}, {})
    for name, path in paths.items():
        if cause := _cause_to_leave_out(path):
            footage.left_out[name] = cause
            continue
        footage.files[name] = path
        if _has_later_pages(path):
            footage.left_out[name] = "only the first page is read; save each as its own file"
    return footage


def find_footage(root: Path) -> Footage:
    """The pictures and videos under `root`, and the files that are left out, which it logs.

    If `root` has served as a workdir, its outputs are footage only when it holds no other.
    """
    paths = inputs = list_files(root)
    if (root / WORKDIR_MARK).exists():
        inputs = {n: path for n, path in paths.items() if not is_output(root, n.partition("/")[0])}
    footage = _classify(inputs)
    if not footage.files and inputs != paths:
        footage = _classify(paths)
    names_by_cause = collections.defaultdict(list)
    for name, cause in footage.left_out.items():
        names_by_cause[cause].append(name)
    for cause, names in names_by_cause.items():
        listed = ", ".join(names[:_MAX_LOGGED_NAMES]) + ", ..." * (len(names) > _MAX_LOGGED_NAMES)
        log.warning("Left out %d in %s (%s): %s", len(names), root, cause, listed)
    return footage


def find_videos(root: Path) -> dict[str, Path]:
    """The videos of a labelled dataset, by paths under `root`. Its other files are not logged."""
    paths = list_files(root)
    return {
        n: path for n, path in paths.items() if is_video(path) and not _cause_to_leave_out(path)
    }
