"""Reading a stereo calibration of any format that fishjax knows."""

import zipfile
from collections import ChainMap
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from fishjax.errors import InputError
from fishjax.formats import opencv_calibration, stereomorph
from fishjax.media.files import find_files, read_limited
from fishjax.ops.stereo import Rig

_SUFFIXES = ".yml", ".yaml", ".xml", ".json", ".npz"
_MAX_BYTES = 1 << 27
_SYNTAX_ERRORS = ElementTree.ParseError, yaml.YAMLError, zipfile.BadZipFile


def _read(path: Path) -> tuple[bytes, str]:
    content = read_limited(path, _MAX_BYTES)
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return content, content.decode(encoding, "replace")


def _paths(path: Path) -> list[Path]:
    """The files of a calibration. OpenCV's sample writes intrinsics.yml and extrinsics.yml."""
    if path.is_dir():
        return list(find_files(path, _SUFFIXES).values())
    if path.stem in ("intrinsics", "extrinsics"):
        return sorted(path.parent.glob(f"??trinsics{path.suffix}"))
    return [path]


def read_calibration(path: Path, unit_mm: float | None = None) -> Rig:
    """The rig in a file of StereoMorph or OpenCV. `unit_mm` is for one that names no unit."""
    if path.suffix.lower() in (".cam", ".camcal"):
        raise InputError(
            f"{path} is in the closed format of SeaGIS CAL. Film a checkerboard, and make a "
            "calibration with --stage=calibrate."
        )
    paths = _paths(path)
    if len(paths) > 1 and {one.stem for one in paths} != {"intrinsics", "extrinsics"}:
        raise InputError(f"{path} holds both {paths[0].name} and {paths[1].name}. Name one file.")
    files = [_read(one) for one in paths]
    try:
        with np.errstate(invalid="raise", divide="raise"):
            if files and stereomorph.is_calibration(files[0][1]):
                rig = stereomorph.read_calibration(files[0][1], path, unit_mm)
            else:
                entries = ChainMap(*(opencv_calibration.read_entries(*file) for file in files))
                rig = opencv_calibration.rig_from_entries(dict(entries), path, unit_mm)
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, FloatingPointError, *_SYNTAX_ERRORS) as error:
        raise InputError(f"{path} is not a stereo calibration, or is damaged: {error}") from error
    if not np.isfinite(rig.baseline):
        raise InputError(f"{path} has missing values where the cameras should be.")
    return rig
