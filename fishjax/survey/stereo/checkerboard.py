"""Calibrating a stereo rig from pictures of a checkerboard, by Zhang's method in OpenCV."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.errors import InputError
from fishjax.formats.opencv_calibration import rig_from_entries
from fishjax.media import images
from fishjax.media.images import Rgb
from fishjax.survey.stereo.rectification import Size

type Corners = Float[np.ndarray, "2 corners 2"]  # In the left picture, and in the right one.

MIN_VIEWS = 8
_SEARCH_SIDE = 1280
_MIN_MOVE = 0.01  # Of the picture's width. A board that has moved less is the same view again.
_OUTLIER = 3  # A view with this many times the median error is dropped.
_MAX_ERROR = 0.001  # Of the picture's width: 2 pixels at 1080p.
_MIN_TILT = 10  # Degrees between two views. With less, the focal length is not determined.


class Board(NamedTuple):
    """A checkerboard. `columns` and `rows` count its inner corners, where four squares meet."""

    columns: int
    rows: int
    square_mm: float

    @property
    def points(self) -> Float[np.ndarray, "corners 3"]:
        y, x = np.mgrid[: self.rows, : self.columns].reshape(2, -1)
        return np.stack([x, y, 0 * x], 1).astype(np.float32) * self.square_mm


def _find_corners(image: Rgb, board: Board) -> Float[np.ndarray, "rows columns 2"] | None:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    small = images.shrink(grey, _SEARCH_SIDE)
    # With this flag a part of a larger board is not taken for the board.
    is_found, corners, grid = cv2.findChessboardCornersSBWithMeta(
        small, (board.columns, board.rows), cv2.CALIB_CB_LARGER
    )
    if not is_found or sorted(grid.shape) != sorted((board.rows, board.columns)):
        return None
    corners = (corners.reshape(*grid.shape, 2) + 0.5) * grey.shape[1] / small.shape[1] - 0.5
    spacing = min(np.linalg.norm(np.diff(corners, axis=axis), axis=-1).min() for axis in (0, 1))
    window = int(np.clip(0.4 * spacing, 2, 11))
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.005
    refined = cv2.cornerSubPix(grey, corners.reshape(-1, 2), (window, window), (-1, -1), criteria)
    refined = refined.reshape(corners.shape)
    return refined if len(refined) == board.rows else refined.swapaxes(0, 1)


def _in_order_of(reference: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The corners, numbered as in the other camera. OpenCV may start from any end of the board."""
    grids = [corners, corners.swapaxes(0, 1)]
    orders = [grid[::y, ::x] for grid in grids for y in (1, -1) for x in (1, -1)]
    centred = reference - reference.mean((0, 1))
    return max((o for o in orders if o.shape == reference.shape), key=lambda o: np.sum(o * centred))


def find_views(pairs: Iterable[tuple[Rgb, Rgb]], board: Board) -> list[Corners]:
    """The corners in each pair of pictures that shows the whole board in a new place."""
    views: list[Corners] = []
    for left, right in pairs:
        if (ours := _find_corners(left, board)) is None:
            continue
        flat = ours.reshape(-1, 2)
        if any(np.abs(view[0] - flat).max() < _MIN_MOVE * left.shape[1] for view in views):
            continue
        if (theirs := _find_corners(right, board)) is not None:
            views.append(np.stack([flat, _in_order_of(ours, theirs).reshape(-1, 2)]))
    return views


def _solve(
    views: Sequence[Corners], board: Board, sizes: tuple[Size, Size]
) -> tuple[dict[str, np.ndarray | float], np.ndarray, np.ndarray]:
    """OpenCV's parameters by name, each view's error in pixels, and the board's normal in each."""
    points = [board.points] * len(views)
    left, right = ([view[side] for view in views] for side in (0, 1))
    _, m1, d1, rotations, _ = cv2.calibrateCamera(points, left, sizes[0][::-1], None, None)
    _, m2, d2, _, _ = cv2.calibrateCamera(points, right, sizes[1][::-1], None, None)
    error, m1, d1, m2, d2, rotation, translation, *_, errors = cv2.stereoCalibrateExtended(
        *(points, left, right, m1, d1, m2, d2, sizes[0][::-1], np.eye(3), np.zeros((3, 1))),
        flags=cv2.CALIB_USE_INTRINSIC_GUESS,
    )
    parameters = {"M1": m1, "D1": d1, "M2": m2, "D2": d2, "R": rotation, "T": translation}
    normals = np.array([cv2.Rodrigues(vector)[0][:, 2] for vector in rotations])
    return parameters | {"reprojection_error_px": error}, errors.max(1), normals


def calibrate(
    views: Sequence[Corners], board: Board, sizes: tuple[Size, Size]
) -> dict[str, np.ndarray | float]:
    """The entries of a calibration file. Views that cannot give a good one raise `InputError`."""
    if len(views) < MIN_VIEWS:
        raise InputError(
            f"Both cameras show the whole board in {len(views)} different places, and {MIN_VIEWS} "
            f"are needed. Check that it has {board.columns}x{board.rows} inner corners, where four "
            "squares meet, or give --config.calibrate.columns and --config.calibrate.rows."
        )
    parameters, errors, normals = _solve(views, board, sizes)
    is_good = errors < _OUTLIER * np.median(errors)
    if MIN_VIEWS <= is_good.sum() < len(views):
        views = list(np.array(views)[is_good])
        parameters, errors, normals = _solve(views, board, sizes)
    if np.abs(normals @ normals.T).min() > np.cos(np.radians(_MIN_TILT)):
        raise InputError("The board faces the same way in every view. Film it tilted as well.")
    if (error := parameters["reprojection_error_px"]) > _MAX_ERROR * max(sizes[0]):
        raise InputError(
            f"The calibration is off by {error:.1f} pixels, which is too much to measure with. The "
            "cameras may be out of step or loose, or the board may be bent or moved too fast."
        )
    x, y, _ = -np.transpose(parameters["R"]) @ np.ravel(parameters["T"])
    if np.hypot(x, y) < board.square_mm / 10:
        raise InputError("Both cameras show the same picture. Give the other camera's files.")
    if x < -abs(y):
        raise InputError("--data is the camera on the right. Exchange --data and --right.")
    entries: dict[str, np.ndarray | float] = parameters | {
        "image_size_left": np.array(sizes[0][::-1], np.int32),
        "image_size_right": np.array(sizes[1][::-1], np.int32),
        "unit_mm": 1.0,
        "views": len(views),
    }
    rig = rig_from_entries(entries, "The calibration")
    diagonals = np.array([rig.measure(*view[:, [0, -1]]).length_mm for view in views])
    relative = diagonals / np.linalg.norm(board.points[-1]) - 1
    return entries | {"length_error_percent": 100 * float(np.sqrt(np.mean(relative**2)))}
