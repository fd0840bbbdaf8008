"""Checking a calibration against the footage, so that a wrong one gives no lengths."""

from collections.abc import Iterable

import cv2
import numpy as np

from fishjax.errors import InputError
from fishjax.media import images
from fishjax.media.images import Rgb
from fishjax.ops.stereo import OpenCvLens, Pixels, Rig
from fishjax.survey.stereo.rectification import Size

ROW_TOLERANCE = 0.008  # Radians by which the two rays of a point may miss: 9 pixels at 1080p.

_SIDE = 960
_FEATURES = 2000
_LOWE_RATIO = 0.75
_MIN_MATCHES = 25  # With fewer, as in open water, the footage says nothing of the calibration.
_ENOUGH_MATCHES = 80
_MIN_FITTING = 0.4
_MAX_OFF_CENTRE = 0.12  # Of the principal point, as a share of the picture's side.


def check_sizes(rig: Rig, sizes: tuple[Size, Size]) -> None:
    """Raises `InputError` if the pictures are not of the size that was calibrated."""
    for name, camera, size in zip(("left", "right"), (rig.left, rig.right), sizes, strict=True):
        if camera.size and camera.size != size:
            calibrated = f"{camera.size[1]}x{camera.size[0]}"
        elif camera.size or not isinstance(camera.lens, OpenCvLens):
            continue
        elif np.abs(np.divide(camera.lens.centre, size[::-1]) - 0.5).max() > _MAX_OFF_CENTRE:
            calibrated = "about {:.0f}x{:.0f}".format(*np.multiply(camera.lens.centre, 2))
        else:
            continue
        raise InputError(
            f"The calibration is for a picture size of {calibrated}, but the {name} camera's is "
            f"{size[1]}x{size[0]}. Use footage of the size and camera mode that was calibrated."
        )


def _features(image: Rgb) -> tuple[Pixels, np.ndarray | None]:
    grey = cv2.cvtColor(images.shrink(image, _SIDE), cv2.COLOR_RGB2GRAY)
    contrasted = cv2.createCLAHE(3.0).apply(grey)
    keypoints, descriptors = cv2.SIFT.create(_FEATURES).detectAndCompute(contrasted, None)
    pixels = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    return pixels * image.shape[1] / grey.shape[1], descriptors


def _matches(left: Rgb, right: Rgb) -> np.ndarray:
    """x and y in the left picture, then in the right, of each feature that both show."""
    (left_pixels, ours), (right_pixels, theirs) = _features(left), _features(right)
    if ours is None or theirs is None or len(theirs) < 2:
        return np.zeros((0, 4))
    rows = [
        (*left_pixels[best.queryIdx], *right_pixels[best.trainIdx])
        for best, second in cv2.BFMatcher().knnMatch(ours, theirs, 2)
        if best.distance < _LOWE_RATIO * second.distance
    ]
    return np.array(rows).reshape(-1, 4)


def _fit(rig: Rig, left: Pixels, right: Pixels) -> tuple[float, float]:
    """The share of matches whose rays meet ahead of the rig, and their median miss in pixels."""
    a, b = rig.left.rays(left), rig.right.rays(right)
    miss = np.abs(np.arctan2(a[:, 1], a[:, 2]) - np.arctan2(b[:, 1], b[:, 2]))
    is_ahead = a[:, 0] - b[:, 0] > -ROW_TOLERANCE
    share = np.mean((miss < ROW_TOLERANCE) & is_ahead)
    return float(share), float(np.nanmedian(miss)) * rig.left.focal


def check_fit(rig: Rig, pairs: Iterable[tuple[Rgb, Rgb]]) -> bool:
    """Whether the pictures confirm the calibration. It raises `InputError` if they contradict it.

    Features are matched without the calibration, and their rays must then meet. Only as many of
    the `pairs` are read as are needed.
    """
    matches = np.zeros((0, 4))
    for left, right in pairs:
        if left.shape == right.shape and left.std() > 8 and cv2.absdiff(left, right).mean() < 0.5:
            raise InputError("Both cameras show the same picture. Give the other camera's files.")
        found = _matches(left, right)
        # A date stamp or a logo is at the same place in both pictures.
        found = found[np.abs(found[:, :2] - found[:, 2:]).max(1) > 1]
        matches = np.unique(np.concatenate([matches, found.round()]), axis=0)
        if len(matches) >= _ENOUGH_MATCHES:
            break
    if len(matches) < _MIN_MATCHES:
        return False
    tolerance = ROW_TOLERANCE * rig.left.focal / 2
    _, agree = cv2.findFundamentalMat(matches[:, :2], matches[:, 2:], cv2.FM_RANSAC, tolerance)
    if agree is None or agree.sum() < max(_MIN_MATCHES, len(matches) / 4):
        return False
    left_pixels, right_pixels = np.hsplit(matches[agree.ravel() > 0], 2)
    fitting, miss = _fit(rig, left_pixels, right_pixels)
    swapped, _ = _fit(rig, right_pixels, left_pixels)
    if swapped > max(fitting + 0.1, _MIN_FITTING):
        raise InputError(
            "The cameras are swapped: the footage fits the calibration only if the right camera's "
            "files are taken as the left camera's. Exchange --data and --right."
        )
    if fitting < _MIN_FITTING:
        raise InputError(
            f"The calibration does not fit the footage: only {fitting:.0%} of the points that both "
            f"cameras see agree with it, and they are typically {miss:.0f} pixels off their "
            "epipolar lines. It is of another rig or camera mode, or a camera has moved since."
        )
    return True
