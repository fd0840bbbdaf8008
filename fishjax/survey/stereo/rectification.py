"""Rectified views, in which a point is in the same row for both cameras."""

import functools
from typing import Literal

import cv2
import numpy as np

from fishjax.media.images import Rgb
from fishjax.ops.stereo import Pixels, Rig

type Side = Literal[0, 1]  # Left or right.
type Size = tuple[int, int]  # Height and width.

_MAX_TANGENT = 1.7  # Rectification stretches what lies over 60 degrees off the axis too far.
_MAP_STEP = 8  # The maps are computed at every eighth pixel, and interpolated.


class Rectifier:
    """Turns both cameras' pictures into those of two parallel cameras with no distortion.

    A point's column in the right view is that in the left view less its disparity, which is
    `focal * rig.baseline / z`.

    Attributes:
        focal: the focal length of the rectified views, in pixels.
        size: their (height, width).
    """

    def __init__(self, rig: Rig, sizes: tuple[Size, Size], scale: float = 1) -> None:
        """`sizes` are those of the two sources. The views have `scale` times their detail."""
        self.rig, self.sizes, self._scale = rig, sizes, scale
        self._cameras = rig.left, rig.right
        self.focal = scale * rig.left.focal
        grid = np.mgrid[0:1:17j, 0:1:17j].reshape(2, -1).T
        rays = np.concatenate(
            [camera.rays(grid * size[::-1]) for camera, size in zip(self._cameras, sizes)]  # noqa: B905
        )
        tangents = (rays[:, :2] / np.maximum(rays[:, 2:], 1e-3)).clip(-_MAX_TANGENT, _MAX_TANGENT)
        self._origin = self.focal * np.nanmin(tangents, 0)
        extent = self.focal * np.nanmax(tangents, 0) - self._origin
        width, height = (_MAP_STEP * np.ceil(extent / _MAP_STEP)).astype(int).tolist()
        self.size = height, width

    def from_source(self, side: Side, pixels: Pixels) -> Pixels:
        rays = self._cameras[side].rays(pixels)
        return self.focal * rays[..., :2] / rays[..., 2:] - self._origin

    def to_source(self, side: Side, pixels: Pixels) -> Pixels:
        camera = self._cameras[side]
        rays = np.insert(pixels + self._origin, 2, self.focal, -1)
        return camera.project(camera.position + rays)

    def _map(self, side: Side) -> tuple[np.ndarray, np.ndarray]:
        height, width = self.size
        rows, columns = np.mgrid[0:height:_MAP_STEP, 0:width:_MAP_STEP] + (_MAP_STEP - 1) / 2
        grid = np.stack([columns, rows], -1)
        source = self.to_source(side, grid)
        # Far outside the picture, a lens's polynomial folds back into it.
        is_valid = np.abs(self.from_source(side, source) - grid).max(-1, keepdims=True) < 1
        shrunk = np.where(is_valid, (source + 0.5) * self._scale - 0.5, -1e4)
        full = cv2.resize(shrunk.astype(np.float32), (width, height))
        return full[..., 0].copy(), full[..., 1].copy()

    @functools.cached_property
    def _maps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._map(0), self._map(1)]

    def rectify(self, side: Side, image: Rgb) -> Rgb:
        """The view of a picture that is already shrunk by `scale`. What it lacks is black."""
        return cv2.remap(image, *self._maps[side], cv2.INTER_LINEAR)
