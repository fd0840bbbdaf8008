"""Image quality, with a reference (PSNR, SSIM) and without (UIQM, UCIQE), of uint8 RGB."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

type Rgb = UInt8[np.ndarray, "h w 3"]
_BLOCK = 10


def psnr(image: Rgb, reference: Rgb) -> float:
    """Returns the peak signal-to-noise ratio in decibels, capped at 100."""
    return min(cv2.PSNR(image, reference), 100.0)


def ssim(image: Rgb, reference: Rgb) -> float:
    """Returns the mean SSIM (Wang et al. 2004), with an 11-pixel Gaussian window of sigma 1.5."""

    def local_mean(x: np.ndarray) -> np.ndarray:
        edge = 5 if min(x.shape[:2]) > 10 else 0
        return cv2.GaussianBlur(x, (11, 11), 1.5)[edge : -edge or None, edge : -edge or None]

    a, b = image.astype(np.float32) / 255, reference.astype(np.float32) / 255
    mean_a, mean_b = local_mean(a), local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance, variances = local_mean(a * b) - product, local_mean(a * a + b * b) - squares
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return float(np.mean((2 * product + 0.01**2) / (squares + 0.01**2) * structure, dtype=float))


def _block_range(x: Float[np.ndarray, "h w *c"]) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = (max(side // _BLOCK, 1) for side in x.shape[:2])
    x = x[: rows * _BLOCK, : columns * _BLOCK]
    blocks = x.reshape(rows, x.shape[0] // rows, columns, -1)
    return blocks.min((1, 3)), blocks.max((1, 3))


def uiqm(image: Rgb) -> float:
    """Returns the weighted sum of colourfulness, sharpness and contrast of Panetta et al. 2016.

    Blocks are 10 pixels wide. Implementations differ, so compare only scores from one program.
    """
    pixels = image.astype(np.float32)
    red, green, blue = np.moveaxis(pixels, 2, 0)
    opponents = np.sort(np.stack([red - green, (red + green) / 2 - blue]).reshape(2, -1))
    trim = opponents.shape[1] // 10
    means = opponents[:, trim : opponents.shape[1] - trim].mean(1, keepdims=True)
    spread = np.sqrt(np.square(opponents - means).mean(1).sum())
    colourfulness = 0.1586 * spread - 0.0268 * np.linalg.norm(means)

    sharpness = 0.0
    for weight, channel in zip((0.299, 0.587, 0.114), (red, green, blue), strict=True):
        edges = np.hypot(cv2.Sobel(channel, -1, 1, 0), cv2.Sobel(channel, -1, 0, 1))
        low, high = _block_range(channel * edges / max(edges.max(), 1))
        sharpness += weight * 2 * np.log(np.where(low > 0, high / np.maximum(low, 1e-9), 1)).mean()

    low, high = _block_range(pixels)
    ratio = np.maximum((high - low) / np.maximum(high + low, 1), 1e-9)
    contrast = -np.mean(ratio * np.log(ratio))
    return float(0.0282 * colourfulness + 0.2953 * sharpness + 3.5753 * contrast)


def uciqe(image: Rgb) -> float:
    """Returns the weighted chroma spread, contrast and saturation of Yang and Sowmya 2015."""
    lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) / 100
    lightness, a, b = np.moveaxis(lab, 2, 0)
    chroma = np.hypot(a, b)
    saturation = chroma / np.maximum(np.hypot(chroma, lightness), 1e-3)
    contrast = np.ptp(np.percentile(lightness, [1, 99]))
    return float(0.4680 * chroma.std() + 0.2745 * contrast + 0.2576 * saturation.mean())
