"""Flat fish, boards and a wall, rendered through two lenses with OpenCV's own camera model."""

import functools

import cv2
import numpy as np

from fishjax.formats.opencv_calibration import calibration_bytes, rig_from_entries
from tests.helpers import picture

SIZE = 360, 640
ENTRIES = {
    "M1": np.array([[500.0, 0, 322], [0, 500, 178], [0, 0, 1]]),
    "D1": np.array([-0.12, 0.03, 0.001, 0, 0]),
    "M2": np.array([[510.0, 0, 315], [0, 510, 184], [0, 0, 1]]),
    "D2": np.array([-0.1, 0.02, 0, 0.001, 0]),
    "R": cv2.Rodrigues(np.array([0.01, 0.16, 0.02]))[0],
    "T": np.array([-395.0, -4, 60]),
    "image_size": np.array(SIZE[::-1], np.int32),
}
RIG = rig_from_entries(ENTRIES, "the scene")
POSES = (np.eye(3), np.zeros(3)), (ENTRIES["R"], ENTRIES["T"])
# Half an outline from the snout to the fork, in fork lengths. The tail's base is at 0.86.
_HALF = np.array(
    [
        *[(0, 0), (0.03, 0.04), (0.12, 0.11), (0.25, 0.16), (0.4, 0.175), (0.55, 0.155)],
        *[(0.7, 0.095), (0.8, 0.048), (0.86, 0.042), (0.93, 0.085), (1.1, 0.17), (1, 0)],
    ]
)
OUTLINE = np.concatenate([_HALF, _HALF[-2:0:-1] * (1, -1)])
STANDARD = 0.86


def write_calibration(path, **changes):
    path.write_bytes(calibration_bytes(ENTRIES | changes))
    return path


def project(side, points):
    rotation, translation = POSES[side]
    lens = ENTRIES[f"M{side + 1}"], ENTRIES[f"D{side + 1}"]
    vector = cv2.Rodrigues(rotation)[0]
    return cv2.projectPoints(np.array(points, float), vector, translation, *lens)[0].reshape(-1, 2)


@functools.cache
def _rays(side):
    pixels = np.mgrid[: SIZE[0], : SIZE[1]][::-1].reshape(2, -1).T.astype(np.float32)
    ideal = cv2.undistortPoints(pixels[:, None], ENTRIES[f"M{side + 1}"], ENTRIES[f"D{side + 1}"])
    return ideal.reshape(*SIZE, 2)


class Card:
    """An RGBA texture on a plane. `centre` is in millimetres from the left camera."""

    def __init__(self, texture, pixel_mm, centre, turn=(0, 0, 0)):
        self.texture = texture
        axes = cv2.Rodrigues(np.radians(turn))[0][:, :2] * pixel_mm
        corner = centre - axes @ (np.subtract(texture.shape[1::-1], 1) / 2)
        self.plane = np.column_stack([axes, corner])

    def points(self, texels):
        return np.insert(texels, 2, 1, 1) @ self.plane.T

    def paint(self, side, image):
        rotation, translation = POSES[side]
        seen = rotation @ self.plane + np.outer(translation, (0, 0, 1))
        texels = cv2.perspectiveTransform(_rays(side), np.linalg.inv(seen))
        layer = cv2.remap(self.texture, texels, None, cv2.INTER_LINEAR)
        alpha = layer[..., 3] / np.float32(255)
        return cv2.blendLinear(layer[..., :3].copy(), image, alpha, 1 - alpha)


class Fish(Card):
    def __init__(self, length_mm, centre, turn=(0, 0, 0), seed=0, bend=0):
        self.texels = 120 * OUTLINE + (5, 35)
        self.texels[:, 1] += 120 * bend * ((OUTLINE[:, 0] - 0.55) ** 2 - 0.15)
        skin = cv2.resize(picture(seed, (14, 28, 3)), (142, 70)) // 2 + np.uint8([120, 70, 20])
        mask = cv2.fillPoly(np.zeros((560, 1136), np.uint8), [np.int32(8 * self.texels + 4)], 255)
        alpha = cv2.resize(mask, (142, 70), interpolation=cv2.INTER_AREA)
        super().__init__(np.dstack([skin, alpha]), length_mm / 120, centre, turn)

    def outline(self):
        return project(0, self.points(self.texels)) + 0.5

    def ends(self, side):
        return project(side, self.points(self.texels[[0, len(_HALF) - 1]]))


def board(centre, turn, columns=9, rows=6, square_mm=40):
    squares = np.indices((rows + 1, columns + 1)).sum(0) % 2 * 220 + 15
    grey = np.pad(np.kron(squares, np.ones((16, 16))), 16, constant_values=235).astype(np.uint8)
    texture = np.dstack([cv2.blur(grey, (3, 3))] * 3 + [np.full_like(grey, 255)])
    return Card(texture, square_mm / 16, centre, turn)


@functools.cache
def _background(side):
    image = np.full((*SIZE, 3), (10, 70, 100), np.uint8)
    for seed, pixel_mm, centre in (1, 14, (200, 0, 4500)), (2, 7, (200, 1600, 2800)):
        rock = picture(seed, (300, 520, 1)) // np.uint8([6, 2, 2]) + np.uint8([0, 20, 40])
        image = Card(np.insert(rock, 3, 255, 2), pixel_mm, centre).paint(side, image)
    return image


def render(side, cards):
    image = _background(side)
    for card in cards:
        image = card.paint(side, image)
    return image
