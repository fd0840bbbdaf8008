"""Calibrate a stereo rig from video or stills of a checkerboard, filmed by --data and --right."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.errors import InputError
from fishjax.formats.opencv_calibration import calibration_bytes
from fishjax.media.discovery import find_footage, is_video
from fishjax.media.files import write_file
from fishjax.media.images import Rgb
from fishjax.progress import log, progress
from fishjax.survey.stereo import checkerboard, footage
from fishjax.survey.stereo.pairing import pair_names
from fishjax.survey.stereo.rectification import Size
from fishjax.survey.stereo.synchronisation import find_offset

CALIBRATION_NAME = "calibration.yml"


def _pictures(
    left: Path, right: Path, sizes: tuple[Size, Size], offset: float | None, count: int
) -> Iterator[tuple[Rgb, Rgb]]:
    if (footage.read_size(left), footage.read_size(right)) != sizes:
        raise InputError(f"{left} or {right} has another picture size than the files before it.")
    if offset is None and is_video(left):
        offset = find_offset(None, sizes, [left], [right])
        log.info("The time offset of %s is %.3f s.", right, offset)
    ours, theirs = (footage.read_chapters({path.name: path}) for path in (left, right))
    return footage.spread_pairs(ours, theirs, offset or 0, count if is_video(left) else 1)


def run(settings: Settings, dataset: Dataset, workdir: Path, right: Path) -> None:
    own = settings.calibrate
    if not own.square_mm:
        raise InputError("Give the side of one square as --config.calibrate.square_mm=50, or so.")
    board = checkerboard.Board(own.columns, own.rows, own.square_mm)
    lefts, rights = find_footage(dataset.root).files, find_footage(right).files
    lefts = {name: path for name, path in lefts.items() if path not in rights.values()}
    partners = pair_names(lefts, rights)
    if not partners:
        raise InputError(f"No file of {dataset.root} has a partner of the same name in {right}.")
    for name in sorted(lefts.keys() - partners.keys()):
        log.warning("%s has no partner in %s, and is not used.", name, right)
    pairs = [(lefts[name], rights[partner]) for name, partner in partners.items()]
    sizes = footage.read_size(pairs[0][0]), footage.read_size(pairs[0][1])
    count = -(-own.frames // len(pairs))
    pictures = (
        both for pair in pairs for both in _pictures(*pair, sizes, settings.stereo.offset, count)
    )
    views = checkerboard.find_views(progress(pictures, "Finding the board"), board)
    entries = checkerboard.calibrate(views, board, sizes)

    path = workdir / CALIBRATION_NAME
    content = calibration_bytes(entries)
    if path.exists() and path.read_bytes() != content:
        raise InputError(f"{path} is another calibration. Remove it, or use another --workdir.")
    write_file(path, content)
    log.info(
        "From %d views of the board, the reprojection error is %.2f pixels, and the board's "
        "diagonal is measured within %.2f%%. The cameras are %.1f mm apart. Use --calibration=%s",
        *(entries["views"], entries["reprojection_error_px"], entries["length_error_percent"]),
        *(np.linalg.norm(entries["T"]), path),
    )
