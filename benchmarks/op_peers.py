"""fishjax's ops, written with other libraries. All but kornia's take one image."""

import os

import cv2
import numpy as np
import torch
from kornia.geometry import transform
from skimage import exposure

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # It would ask the network for a newer version.
import albumentations  # noqa: F401 (For the other benchmarks.)
from albumentations.augmentations.geometric import functional as geometry


def _floats(image: np.ndarray) -> np.ndarray:
    return image / np.float32(255) if image.dtype == np.uint8 else image


def _like(result: np.ndarray, image: np.ndarray) -> np.ndarray:
    result = np.clip(result, 0, 1)
    return cv2.convertScaleAbs(result, alpha=255) if image.dtype == np.uint8 else result


def spline_map(size: tuple[int, ...], source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Where each pixel is read from, by the steps of albumentations' `ThinPlateSpline`.

    Its own solver uses another kernel than its warp does, and so misses the points. The small
    system is therefore solved here.
    """
    scale, count = np.float32(max(size)), len(source)
    squared = np.sum(((target[:, None] - target) / scale) ** 2, -1)
    plane = np.column_stack([np.ones(count), target / scale])
    system = np.block([[squared * np.log(squared + 1e-6), plane], [plane.T, np.zeros((3, 3))]])
    solved = np.linalg.solve(system, np.pad(source, ((0, 3), (0, 0))))
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) / scale for side in size[::-1]))
    points = np.stack([x.ravel(), y.ravel()], 1)
    return geometry.tps_transform(points, target / scale, solved[:count], solved[count:]).reshape(
        *size, 2
    )


def tps_albumentations(image: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return cv2.remap(image, spline_map(image.shape[:2], source, target), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]


@torch.inference_mode()
def tps_kornia(images: torch.Tensor, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """The steps of `warp_image_tps`, but with square pixels in a picture of any shape."""
    batch, _, height, width = images.shape
    sides, scale = torch.tensor([width - 1, height - 1]).to(source), max(height, width)
    rows, columns = (torch.arange(side).to(source) / scale for side in (height, width))
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(1, -1, 2)
    bend, plane = transform.get_tps_transform(target / scale, source / scale)
    read = transform.warp_points_tps(grid.expand(batch, -1, -1), target / scale, bend, plane)
    read = (read * (2 * scale / sides) - 1).reshape(batch, height, width, 2)
    return torch.nn.functional.grid_sample(images, read, align_corners=True).permute(0, 2, 3, 1)


def histograms_skimage(image: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return exposure.match_histograms(image, reference, channel_axis=-1)


def _stretched(x: np.ndarray) -> np.ndarray:
    planes = cv2.split(x)
    low, high = np.array([np.percentile(plane, [0.5, 99.5]) for plane in planes], np.float32).T
    return np.clip((x - low) / np.maximum(high - low, 1e-3), 0, 1)


def _blurred(x: np.ndarray, sigma: float, side: int = 0) -> np.ndarray:
    return cv2.GaussianBlur(x, (side, side), sigma, borderType=cv2.BORDER_REFLECT)


def retinex_opencv(image: np.ndarray) -> np.ndarray:
    """A reference for the output only: its direct blur is needlessly slow at these sigmas."""
    light = _floats(image) + np.float32(1 / 255)
    around = [cv2.log(_blurred(light, sigma)) for sigma in (15, 80, 250)]
    return _like(_stretched(cv2.log(light) - (around[0] + around[1] + around[2]) / 3), image)


def _wide(x: np.ndarray) -> np.ndarray:
    return cv2.blur(x, (int(1.5 * min(x.shape[:2])) | 1,) * 2, borderType=cv2.BORDER_REFLECT)


def _grey(x: np.ndarray) -> np.ndarray:
    return cv2.transform(x, np.full((1, 3), 1 / 3, np.float32))


def _least(x: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(x)
    return cv2.min(cv2.min(red, green), blue)


def _pathway(x: np.ndarray, field: np.ndarray) -> np.ndarray:
    gain = cv2.sqrt(np.maximum(_blurred(_grey(x), 0.3, 3) - _grey(field), 0)) + 1e-6
    bipolar = np.maximum(_blurred(x * cv2.merge([gain / gain.mean()] * 3), 0.3, 3) - field, 0)
    m = 0.3 * np.mean((3 * _least(bipolar) + 1e-6) / (3 * _grey(bipolar) + 1e-6))
    rivals = np.array([[0, 1, 0], [1, 0, 0], [0.5, 0.5, 0]], np.float32)
    opponent = cv2.transform(_blurred(bipolar, 0.9, 7), rivals)
    return _stretched(np.maximum((1 + m) * _blurred(bipolar, 0.3, 3) - m * opponent, 0))


def retina_opencv(image: np.ndarray) -> np.ndarray:
    """The equations of `ops.retina`."""
    f = _floats(image)
    red, green, blue = cv2.split(f)
    bright = (red > 0.2).astype(np.float32)
    around = [_wide(red * (bright + 0.01)) / (_wide(bright) + 0.01), _wide(green), _wide(blue)]
    signal = f / np.maximum(cv2.merge(around), 0.1)
    k = 0.5 * np.clip(cv2.erode(_least(signal), np.ones((15, 15), np.uint8)).mean(), 0, 1)
    cone = 1 / (1 + cv2.exp(1 - signal))
    field = _blurred(_wide(cone), 0.9, 7)
    on, fused = _pathway(cone, k * field), 1 - _pathway(1 - cone, k * (1 - field))
    response = 1 / (1 + cv2.exp(5 - 10 * on))
    weight, lead = response / (on + response), on - fused
    for level in range(3):
        taps = np.zeros(4 * 2**level + 1, np.float32)
        taps[:: 2**level] = np.divide([1, 4, 6, 4, 1], 16)
        low, next_weight = (
            cv2.sepFilter2D(x, -1, taps, taps, borderType=cv2.BORDER_REFLECT)
            for x in (lead, weight)
        )
        fused, lead, weight = fused + weight * (lead - low), low, next_weight
    return _like(fused + weight * lead, image)
