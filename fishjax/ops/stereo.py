"""The geometry of two calibrated cameras, in NumPy.

Points in space are in millimetres from midway between the cameras: x points from the left camera
to the right one, y down and z ahead. Pixels are x, y in the upright picture.
"""

import dataclasses
import json
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

type Pixels = Float[np.ndarray, "*n 2"]
type Points = Float[np.ndarray, "*n 3"]

_NEWTON_STEPS = 8


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones_like(points[..., :1])], -1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _invert(function: Callable[[Pixels], Pixels], target: Pixels) -> Pixels:
    """The pixels that `function` maps to `target`, by Newton's method; NaN where there is none."""
    guess = np.array(target, float)
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            value = function(guess)
            a, c = np.moveaxis(function(np.add(guess, (1, 0))) - value, -1, 0)
            b, d = np.moveaxis(function(np.add(guess, (0, 1))) - value, -1, 0)
            x, y = np.moveaxis(target - value, -1, 0)
            guess += np.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c)[..., None]
        is_solved = np.abs(function(guess) - target).max(-1, keepdims=True) < 0.01
    return np.where(is_solved, guess, np.nan)


class OpenCvLens(NamedTuple):
    """OpenCV's distortion. `coefficients` are k1, k2, p1, p2, k3 to k6 and s1 to s4."""

    focal: list[float]
    centre: list[float]
    coefficients: list[float]

    def distort(self, ideal: Pixels) -> Pixels:
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = self.coefficients
        x, y = np.moveaxis((ideal - self.centre) / self.focal, -1, 0)
        r2 = x * x + y * y
        radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
        v = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + s4 * r2)
        return np.stack([u, v], -1) * self.focal + self.centre

    def undistort(self, pixels: Pixels) -> Pixels:
        return _invert(self.distort, pixels)


class StereoMorphLens(NamedTuple):
    """StereoMorph's undistortion. `coefficients` are k1, k2, k3, p1 and p2.

    `radius` is the distance from `centre` to the bottom right corner.
    """

    radius: float
    centre: list[float]
    coefficients: list[float]

    def undistort(self, pixels: Pixels) -> Pixels:
        k1, k2, k3, p1, p2 = self.coefficients
        x, y = np.moveaxis(pixels - self.centre, -1, 0)
        r2 = (x * x + y * y) / self.radius**2
        radial = np.polyval([k3, k2, k1, 1], r2)
        u = x * radial + 2 * p1 * y + p2 * (r2 + 2 * x * x)
        v = y * radial + 2 * p2 * x + p1 * (r2 + 2 * y * y)
        return np.stack([u, v], -1) + self.centre

    def distort(self, ideal: Pixels) -> Pixels:
        return _invert(self.undistort, ideal)


_LENSES = {lens.__name__: lens for lens in (OpenCvLens, StereoMorphLens)}


@dataclasses.dataclass(frozen=True, eq=False)
class Camera:
    """A calibrated camera.

    Attributes:
        projection: from a point to its undistorted pixel. The third row is positive ahead.
        size: the (height, width) that it was calibrated at, if the calibration says.
        lens: its distortion, if it has any.
    """

    projection: Float[np.ndarray, "3 4"]
    size: tuple[int, int] | None = None
    lens: OpenCvLens | StereoMorphLens | None = None

    @property
    def position(self) -> Float[np.ndarray, " 3"]:
        return -np.linalg.solve(self.projection[:, :3], self.projection[:, 3])

    @property
    def axis(self) -> Float[np.ndarray, " 3"]:
        return _unit(self.projection[2, :3])

    @property
    def focal(self) -> float:
        """The focal length in pixels."""
        rows = self.projection[:, :3] / np.linalg.norm(self.projection[2, :3])
        return float(np.sqrt(abs(np.linalg.det(rows))))

    def project(self, points: Points) -> Pixels:
        scaled = _homogeneous(points) @ self.projection.T
        ideal = scaled[..., :2] / scaled[..., 2:]
        return self.lens.distort(ideal) if self.lens else ideal

    def rays(self, pixels: Pixels) -> Points:
        """The unit direction in which each pixel looks."""
        ideal = self.lens.undistort(pixels) if self.lens else pixels
        return _unit(_homogeneous(ideal) @ np.linalg.inv(self.projection[:, :3]).T)


class Segment(NamedTuple):
    """Two points in space. `fishjax.survey.stereo.lengths.FishLength` explains the fields."""

    points: Float[np.ndarray, "2 3"]
    length_mm: float
    range_mm: float
    residual_mm: float
    precision_mm: float


@dataclasses.dataclass(frozen=True, eq=False)
class Rig:
    """Two cameras. Make one with `from_cameras`, which sets up the coordinates."""

    left: Camera
    right: Camera

    @classmethod
    def from_cameras(cls, first: Camera, second: Camera, unit_mm: float = 1) -> Self:
        """The rig of two cameras, in either order, in coordinates whose unit is `unit_mm`.

        Those may be mirrored, as StereoMorph's often are. If one camera is above the other, the
        first counts as the left one.
        """
        across = _unit(second.position - first.position)
        ahead = first.axis + second.axis
        ahead = _unit(ahead - across * (ahead @ across))
        rightward = _unit(np.linalg.inv(first.projection[:, :3])[:, 0])
        if across @ rightward < -np.sqrt(0.5):
            first, second, across = second, first, -across
        axes = np.stack([across, np.cross(ahead, across), ahead], 1)
        axes[:, 1] *= np.sign(np.linalg.det(first.projection[:, :3] @ axes))
        to_world = np.eye(4)
        to_world[:3] = np.column_stack([axes / unit_mm, (first.position + second.position) / 2])
        moved = (
            dataclasses.replace(camera, projection=camera.projection @ to_world)
            for camera in (first, second)
        )
        return cls(*moved)

    @classmethod
    def from_json(cls, text: str) -> Self:
        cameras = (
            Camera(np.array(projection), size and tuple(size), lens and _LENSES[kind](*lens))
            for projection, size, kind, lens in json.loads(text)
        )
        return cls(*cameras)

    def to_json(self) -> str:
        cameras = self.left, self.right
        return json.dumps(
            [(c.projection.tolist(), c.size, type(c.lens).__name__, c.lens) for c in cameras]
        )

    @property
    def baseline(self) -> float:
        """The distance between the cameras."""
        return float(np.linalg.norm(self.right.position - self.left.position))

    def triangulate(self, left: Pixels, right: Pixels) -> tuple[Points, Float[np.ndarray, " *n"]]:
        """The point midway between the rays of each two pixels, and the gap between those rays."""
        a, b = self.left.rays(left), self.right.rays(right)
        between = self.right.position - self.left.position
        cosine = np.sum(a * b, -1)
        sine_squared = np.maximum(1 - cosine**2, 1e-12)
        along_a = (a @ between - cosine * (b @ between)) / sine_squared
        along_b = (cosine * (a @ between) - b @ between) / sine_squared
        on_a = self.left.position + along_a[..., None] * a
        on_b = self.right.position + along_b[..., None] * b
        return (on_a + on_b) / 2, np.linalg.norm(on_a - on_b, axis=-1)

    def measure(self, left: Float[np.ndarray, "2 2"], right: Float[np.ndarray, "2 2"]) -> Segment:
        """The segment between two points that both cameras see."""
        # Row 0 is the pixels as given. Each other row moves one of their 8 coordinates by a pixel.
        nudged = np.stack([left, right]) + np.eye(9, 8, -1).reshape(9, 2, 2, 2)
        points, gaps = self.triangulate(nudged[:, 0], nudged[:, 1])
        lengths = np.linalg.norm(points[:, 0] - points[:, 1], axis=-1)
        return Segment(
            points[0],
            length_mm=float(lengths[0]),
            range_mm=float(np.linalg.norm(points[0].mean(0))),
            residual_mm=float(np.sqrt(np.mean(gaps[0] ** 2))),
            precision_mm=float(np.linalg.norm(lengths[1:] - lengths[0])),
        )
