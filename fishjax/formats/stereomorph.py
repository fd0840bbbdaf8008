"""Reading the calibration and shape files of the R package StereoMorph.

They look like XML, but their attributes have no quotes, and a matrix is text with tabs.
"""

import math
import re

import numpy as np

from fishjax.errors import InputError
from fishjax.ops.stereo import Camera, Rig, StereoMorphLens

_UNITS_MM = {"um": 0.001, "mm": 1, "cm": 10, "dm": 100, "m": 1000, "in": 25.4, "inch": 25.4}


def _element(text: str, name: str) -> tuple[str, str] | None:
    """The attributes and the content of the element of this name."""
    tag = re.escape(name)
    found = re.search(rf"<{tag}\s([^>]*)>(.*?)</{tag}>", text, re.DOTALL)
    return found and (found[1], found[2].strip())


def read_matrix(text: str, name: str) -> tuple[list[str], np.ndarray] | None:
    """The row names and the values of a matrix, if the file has it. NA becomes NaN."""
    if not (element := _element(text, name)):
        return None
    attributes, content = element
    width = re.search(r"ncol=(\d+)", attributes)
    if not width:
        raise ValueError(f"{name} is not a matrix")
    lines = [line for line in content.splitlines() if line.strip()]
    rows = [line.split() for line in lines["colnames=TRUE" in attributes :]]
    values = [[math.nan if x == "NA" else float(x) for x in row[-int(width[1]) :]] for row in rows]
    return [" ".join(row[: -int(width[1])]) for row in rows], np.array(values)


def is_calibration(text: str) -> bool:
    return text.lstrip().startswith("<calibration")


def _cameras(text: str, source: object) -> list[Camera]:
    if not (coefficients := read_matrix(text, "cal.coeff")):
        raise InputError(f"{source} has no cal.coeff. StereoMorph did not finish this calibration.")
    columns = coefficients[1].T
    if len(columns) != 2:
        raise InputError(f"{source} calibrates {len(columns)} cameras. fishjax takes two.")
    sizes, undistortion = read_matrix(text, "img.size"), read_matrix(text, "undistort.params")
    cameras = []
    for view, column in enumerate(columns):
        size = lens = None
        if sizes:
            width, height = sizes[1][view]
            size = int(height), int(width)
        if undistortion:
            if not size:
                raise ValueError("it has undistort.params but no img.size")
            x, y, *terms = np.nan_to_num(undistortion[1][view]).tolist()
            lens = StereoMorphLens(math.dist((x, y), size[::-1]), [x, y], terms)
        cameras.append(Camera(np.append(column, 1).reshape(3, 4), size, lens))
    return cameras


def read_calibration(text: str, source: object, unit_mm: float | None = None) -> Rig:
    """The rig of a calibration file. `unit_mm` is used if its `sq.size` names no known unit."""
    square = _element(text, "sq.size")
    unit = re.sub(r"^[\d.\s]+|e?s$", "", square[1].lower()) if square else ""
    if not (scale := _UNITS_MM.get(unit, unit_mm)):
        raise InputError(
            f"The sq.size of {source} is in no unit that fishjax knows. Give the millimetres in "
            "one unit as --config.stereo.unit_mm."
        )
    first, second = _cameras(text, source)
    return Rig.from_cameras(first, second, scale)
