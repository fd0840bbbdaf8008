"""Finding a fish of the left view in the right one, by its pixels. No model sees the right view.

A fish's side is nearly flat, so between rectified views it only shifts, stretches and shears along
the rows. Those warps are searched by normalised cross-correlation, and the best are refined by
robust least squares (Lucas and Kanade, 1981).
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from scipy import fft

from fishjax.media.images import Rgb
from fishjax.structures import Polygon

type Affine = Float[np.ndarray, "3 3"]

_STRETCHES, _SHEARS = np.geomspace(0.6, 1 / 0.6, 11), (-0.1, 0.1)
_SEARCH_SIDE, _REFINE_SIDE = 32, 72  # The most pixels that the fish spans in each step.
_MARGIN = 0.03  # Of the fish's size. The mask reaches this far out, to hold the silhouette's edge.
_CANDIDATES = 3
_CANDIDATE_GAP = 0.12  # A place whose correlation is this far under the best is not refined.
_MIN_CORRELATION = 0.7
_MIN_LEAD = 0.01, 0.3  # Over the runner-up: a constant, and a share of what the best lacks of 1.
_REFINE_STEPS = 8


class UnmeasurableError(Exception):
    """A fish gets no length in this frame. The message is the reason, for the user."""


class Match(NamedTuple):
    warp: Affine  # From pixels of one view to those of the other.
    correlation: float


def affine(linear: np.ndarray | list, source: np.ndarray, target: np.ndarray) -> Affine:
    """The warp with this 2x2 part that takes the point `source` to `target`."""
    warp = np.eye(3)
    warp[:2, :2] = linear
    warp[:2, 2] = target - warp[:2, :2] @ source
    return warp


def transform(warp: Affine, points: np.ndarray) -> np.ndarray:
    return points @ warp[:2, :2].T + warp[:2, 2]


def sample(view: Rgb, warp: Affine, size: np.ndarray) -> Float[np.ndarray, "h w 3"]:
    """The patch of `size`, (width, height), into which `warp` takes the view, antialiased."""
    factor = int(np.ceil(0.8 / np.sqrt(abs(np.linalg.det(warp)))))
    enlarge = affine(factor * np.eye(2), np.full(2, -0.5), np.full(2, -0.5))
    large = cv2.warpAffine(view, (enlarge @ warp)[:2], (factor * size).tolist())
    return cv2.resize(large.astype(np.float32), size.tolist(), interpolation=cv2.INTER_AREA)


def _sample_grey(view: Rgb, warp: Affine, size: np.ndarray) -> Float[np.ndarray, "h w"]:
    return cv2.cvtColor(sample(view, warp, size), cv2.COLOR_RGB2GRAY)


def fill(outline: Polygon, size: np.ndarray, margin: float = 0) -> np.ndarray:
    """A 0/1 mask of `size`, (width, height), of all within `margin` pixels of the polygon."""
    mask = np.zeros(size[::-1], np.uint8)
    points = [np.rint(16 * outline).astype(np.int32)]
    cv2.fillPoly(mask, points, 1, shift=4)
    return cv2.polylines(mask, points, True, 1, max(round(2 * margin), 1), shift=4)


def _centre_and_extent(outline: Polygon) -> tuple[np.ndarray, np.ndarray]:
    return (outline.min(0) + outline.max(0)) / 2, np.ptp(outline, axis=0)


def _correlations(strip: np.ndarray, templates: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The masked, normalised correlation of each template at each row and column of the strip.

    `cv2.matchTemplate` gives the same, but transforms the strip again for each template.
    """
    _, height, width = masks.shape
    length = fft.next_fast_len(strip.shape[1], real=True)

    def spectra(kernels: np.ndarray) -> np.ndarray:
        return fft.rfft(kernels.transpose(2, 0, 1), length, 0).conj()

    def correlate(image: np.ndarray, kernel_spectra: np.ndarray) -> np.ndarray:
        """By a Fourier transform along the rows, and a matrix product down the columns."""
        rows = np.lib.stride_tricks.sliding_window_view(fft.rfft(image.T, length, 0), height, 1)
        products = kernel_spectra @ np.ascontiguousarray(rows.transpose(0, 2, 1))
        return fft.irfft(products, length, 0)[: strip.shape[1] - width + 1].transpose(1, 2, 0)

    strip = strip - strip.mean()
    weights = masks.astype(np.float32)
    areas = weights.sum((1, 2), keepdims=True).clip(1)
    centred = weights * (templates - (weights * templates).sum((1, 2), keepdims=True) / areas)
    centred /= np.sqrt(np.sum(centred**2, (1, 2), keepdims=True)) + 1e-6
    inside = spectra(weights)
    variance = correlate(strip**2, inside) - correlate(strip, inside) ** 2 / areas
    return correlate(strip, spectra(centred)) / np.sqrt(variance.clip(areas))


def _search(
    view: Rgb, other: Rgb, outline: Polygon, columns: tuple[float, float], row_tolerance: float
) -> list[Match]:
    """The best few places for the fish's centre between two `columns` of the `other` view."""
    centre, extent = _centre_and_extent(outline)
    scale = min(_SEARCH_SIDE / extent.max(), 0.5)
    size = np.ceil(scale * extent * (_STRETCHES[-1], 1) + 3).astype(int)
    linears = [np.array([[a, b], [0, 1]]) for a, b in itertools.product(_STRETCHES, _SHEARS)]
    to_patch = affine(scale * np.eye(2), centre, size / 2)
    patch = _sample_grey(view, to_patch, size)
    mask = fill(transform(to_patch, outline), size, _MARGIN * scale * extent.max())
    layers = np.dstack([patch, mask.astype(np.float32)])
    warps = (affine(linear, size / 2, size / 2)[:2] for linear in linears)
    warped = np.stack(
        [
            cv2.warpAffine(layers, warp, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
            for warp in warps
        ]
    )

    rows = int(np.ceil(scale * row_tolerance))
    first = np.array([columns[0], centre[1] - rows / scale])
    strip_size = size + np.array([max(round(scale * (columns[1] - columns[0])), 0), 2 * rows])
    strip = _sample_grey(other, affine(scale * np.eye(2), first, size / 2), strip_size)
    scores = _correlations(strip, warped[..., 0], warped[..., 1] > 0.5)

    found: list[Match] = []
    by_column, reach = scores.max((0, 1)), max(round(0.4 * scale * extent[0]), 2)
    floor = by_column.max() - _CANDIDATE_GAP
    while len(found) < _CANDIDATES and by_column.max() >= floor:
        column = int(by_column.argmax())
        index, row = np.unravel_index(scores[..., column].argmax(), scores.shape[:2])
        warp = affine(linears[index], centre, first + np.array([column, row]) / scale)
        found.append(Match(warp, float(by_column[column])))
        by_column[max(column - reach, 0) : column + reach + 1] = -np.inf
    return found


def refine(view: Rgb, other: Rgb, outline: Polygon, warp: Affine) -> Match:
    """The warp to a fraction of a pixel. The correlation is 0 if it stretches beyond belief.

    Pixels that the views disagree on, such as the background around the fish, lose their weight.
    """
    centre, extent = _centre_and_extent(outline)
    scale = min(_REFINE_SIDE / extent.max(), 1)
    size = np.ceil(scale * (extent + 0.2 * extent.max())).astype(int)
    to_patch = affine(scale * np.eye(2), centre, size / 2)
    inside = fill(transform(to_patch, outline), size, _MARGIN * scale * extent.max()) > 0
    y, x = np.nonzero(inside) - size[::-1, None] / 2

    def smooth_grey(image: Rgb, into_patch: Affine) -> np.ndarray:
        return cv2.GaussianBlur(_sample_grey(image, into_patch, size), (0, 0), 0.8)

    ours, weights = smooth_grey(view, to_patch)[inside], np.ones(len(x))
    for _ in range(_REFINE_STEPS):
        patch = smooth_grey(other, to_patch @ np.linalg.inv(warp))
        theirs = patch[inside]
        dy, dx = (gradient[inside] for gradient in np.gradient(patch))
        terms = np.stack([theirs, dx * x, dx * y, dx, dy, np.ones_like(x), x, y], 1)
        weighted = terms.T * weights
        solution = np.linalg.lstsq(weighted @ terms, weighted @ ours)[0]
        if solution[0] < 0.1:
            return Match(warp, 0)
        errors = ours - terms @ solution
        weights = 1 / (1 + (errors / (3 * np.median(np.abs(errors)) + 0.1)) ** 2)
        stretch, shear, *shift = solution[1:5] / solution[0]
        warp = warp @ affine(
            [[1 + stretch, shear], [0, 1]], centre, centre + np.divide(shift, scale)
        )
        if not (0.5 < warp[0, 0] < 2 and abs(warp[0, 1]) < 0.6):
            return Match(warp, 0)
        if abs(stretch) * size[0] / 2 + np.abs(shift).max() < 0.1:
            break
    covariance = np.cov(ours, theirs, aweights=weights) + 0.1 * np.eye(2)
    return Match(warp, covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def _matches(
    view: Rgb, other: Rgb, outline: Polygon, columns: tuple[float, float], row_tolerance: float
) -> list[Match]:
    candidates = _search(view, other, outline, columns, row_tolerance)
    refined = (refine(view, other, outline, match.warp) for match in candidates)
    return sorted(refined, key=lambda match: -match.correlation)


def match_fish(left: Rgb, right: Rgb, outline: Polygon, row_tolerance: float) -> Match:
    """Where a fish of the left view is in the right one. A doubt raises `UnmeasurableError`.

    The match must beat all others along its rows, in both directions, since fish of a shoal look
    alike. `row_tolerance` is how many rows the views may be apart.
    """
    centre, extent = _centre_and_extent(outline)

    def is_near(a: np.ndarray, b: np.ndarray) -> bool:
        return bool(np.linalg.norm(a - b) < 0.25 * extent.max())

    best, *rivals = _matches(left, right, outline, (0, centre[0]), row_tolerance)
    if best.correlation < _MIN_CORRELATION:
        raise UnmeasurableError("not found in the right view")
    found, moved = transform(best.warp, centre), transform(best.warp, outline)
    rivals = [rival for rival in rivals if not is_near(transform(rival.warp, centre), found)]
    back = _search(right, left, moved, (found[0], left.shape[1]), row_tolerance)
    rivals += [
        refine(right, left, moved, match.warp)
        for match in back
        if not is_near(transform(match.warp, found), centre)
    ]
    lead = _MIN_LEAD[0] + _MIN_LEAD[1] * (1 - best.correlation)
    if any(rival.correlation > best.correlation - lead for rival in rivals):
        raise UnmeasurableError("cannot be told from another fish in the right view")
    return best
