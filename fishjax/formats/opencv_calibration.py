"""Reading and writing the results of OpenCV's `stereoCalibrate`, as YAML, XML, JSON or NumPy.

OpenCV fixes no names for them, so those of its sample and of its documentation are all read.
"""

import io
import json
import re
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import yaml

from fishjax.errors import InputError
from fishjax.ops.stereo import Camera, OpenCvLens, Rig

_MATRIX, _DISTORTION = "m|k|mtx|cameramatrix", "d|dist|distcoeffs?|distortion(coefficients)?"
_MAX_METRES, _MIN_MILLIMETRES = 2, 150  # A baseline between these could be in any unit.


def _numbers(value: Any) -> np.ndarray:
    """The numbers of a matrix, a list or a scalar, in one row."""
    if isinstance(value, dict):
        value = value.get("data", [])
    return np.array(value.split() if isinstance(value, str) else value, float).ravel()


def read_entries(content: bytes, text: str) -> dict[str, Any]:
    """The values of a file by name, from its `content` and the same as `text`."""
    if content.startswith(b"PK"):
        return dict(np.load(io.BytesIO(content), allow_pickle=False))
    if text.lstrip().startswith("<"):
        nodes = ElementTree.fromstring(text.strip())
        return {node.tag: node.findtext("data", node.text) for node in nodes}
    if text.lstrip().startswith("{"):
        return json.loads(text)
    # OpenCV's first line is not valid YAML. The base loader builds nothing but text.
    entries = yaml.load(re.sub(r"^%YAML.*", "", text), yaml.BaseLoader)
    return entries if isinstance(entries, dict) else {}


def _find(entries: dict[str, Any], pattern: str) -> np.ndarray | None:
    return next((_numbers(v) for k, v in entries.items() if re.fullmatch(pattern, k)), None)


def _size(entries: dict[str, Any], side: str) -> tuple[int, int] | None:
    if (size := _find(entries, f"(image|img|frame)?size({side})?")) is not None:
        return int(size[1]), int(size[0])
    height, width = (_find(entries, f"(image|img)?{name}") for name in ("height", "width"))
    return None if height is None or width is None else (int(height[0]), int(width[0]))


def _require(entries: dict[str, Any], pattern: str, name: str, source: object) -> np.ndarray:
    if (values := _find(entries, pattern)) is None:
        raise InputError(
            f"{source} has no {name}. A calibration is StereoMorph's, or OpenCV's with M1, D1, M2, "
            "D2, R and T. If those are in two files, give the folder that holds both."
        )
    return values


def _camera(entries: dict[str, Any], number: int, pose: np.ndarray, source: object) -> Camera:
    side = "1|l|left" if number == 1 else "2|r|right"
    matrix, distortion = (
        _require(entries, f"({names})({side})|({side})({names})", f"{letter}{number}", source)
        for letter, names in (("M", _MATRIX), ("D", _DISTORTION))
    )
    if distortion[12:].any():
        raise InputError(f"{source} has a tilted sensor. Calibrate without CALIB_TILTED_MODEL.")
    matrix = matrix.reshape(3, 3)
    terms = np.append(distortion, np.zeros(12))[:12].tolist()
    lens = OpenCvLens(matrix.diagonal()[:2].tolist(), matrix[:2, 2].tolist(), terms)
    return Camera(matrix @ pose, _size(entries, side), lens)


def _guess_unit(baseline: float, source: object) -> float:
    if _MAX_METRES <= baseline < _MIN_MILLIMETRES:
        raise InputError(
            f"{source} puts the cameras {baseline:.4g} apart, in a unit that it does not name. "
            "Give the millimetres in one unit: --config.stereo.unit_mm=1 for millimetres, 10 for "
            "centimetres, or the side of a square if the board was measured in squares."
        )
    return 1000 if baseline < _MAX_METRES else 1


def rig_from_entries(entries: dict[str, Any], source: object, unit_mm: float | None = None) -> Rig:
    """The rig that a file's entries describe. `unit_mm` is for T, if they have no `unit_mm`."""
    entries = {re.sub(r"[\W_]", "", name.lower()): value for name, value in entries.items()}
    left = _camera(entries, 1, np.eye(3, 4), source)
    rotation = _require(entries, "r|om|rot|rotation(matrix)?", "R", source)
    translation = _require(entries, "t|trans|translation(vector)?", "T", source)
    rotation = cv2.Rodrigues(rotation)[0] if len(rotation) == 3 else rotation.reshape(3, 3)
    right = _camera(entries, 2, np.column_stack([rotation, translation]), source)
    if (stated := _find(entries, "unitmm")) is not None:
        unit_mm = stated[0]
    unit_mm = unit_mm or _guess_unit(float(np.linalg.norm(translation)), source)
    return Rig.from_cameras(left, right, unit_mm)


def calibration_bytes(entries: dict[str, np.ndarray | float]) -> bytes:
    """A YAML file that `cv2.FileStorage` reads."""
    storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in entries.items():
        storage.write(name, value)
    return storage.releaseAndGetString().encode()
