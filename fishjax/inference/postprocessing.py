"""Splitting a segmenter's probability maps into instances, by rules on connected components.

A seam is the line along which one fish lies over another. The student network predicts it.
"""

import dataclasses
import math
from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Float, Int

from fishjax.inference.outlines import outline_length, trace_outline
from fishjax.media.images import Mask, Rgb, resize
from fishjax.structures import MIN_SCORE, Instances

type Probability = Float[np.ndarray, "h w"]
type Window = tuple[slice, slice]
type Box = Int[np.ndarray, " 4"]


@dataclasses.dataclass(frozen=True)
class SplitSettings:
    """The constants of `split_instances`. Model formats 1 and 2 rely on these defaults."""

    min_side: int = 480  # Smaller maps are upsampled to this longest side, for finer boxes.
    min_pixels: int = 9  # The area of the smallest component, in pixels of the map.
    min_area: float = 1e-4  # The area of the smallest fish, as a fraction of the picture.
    closing_size: float = 1 / 60  # The widest gap to close, as a fraction of the longest side.
    gap_threshold: float = 0.125  # The probability needed in that gap, over the model's threshold.
    weak_threshold: float = 0.25  # Components over this get a low score, not none.
    weak_extent: float = 0.75  # They are outlined at this fraction of their peak.
    seam_threshold: float = 0.5
    marker_depth: float = 0.4  # Markers are this deep in a component, over its greatest depth.
    min_marker_area: float = 0.25  # As a fraction of the largest marker.
    min_seam_fraction: float = 0.3  # How much of the border between two fish must be seam.
    box_margin: float = 0.1  # How far a box may grow to take in a fin, over its longer side.
    fin_threshold: float = 0.1  # The probability needed in that fin, over the model's threshold.
    score_power: float = 3.0  # A score is the mean of the probability to this power.
    half_score_area: float = 0.002  # A fish this small keeps half of its score above 0.5.
    min_contrast: float = 0.7  # Less contrast than this, over the picture's, lowers a score.
    mask_counted_only: bool = False  # Whether a mask leaves out what scores too low to be counted.


def _components(mask: Mask, min_pixels: int) -> Iterator[tuple[Window, Mask]]:
    """The bounding window of each connected component, and its mask inside that window."""
    _, ids, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for index in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= min_pixels) + 1:
        x, y, width, height, _ = stats[index]
        window = slice(y, y + height), slice(x, x + width)
        yield window, ids[window] == index


def _dilate(mask: Mask) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _distance_transform(mask: Mask) -> Float[np.ndarray, "h w"]:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)


def _merge_unless_seam(parts: list[Mask], seam: Mask, min_seam_fraction: float) -> list[Mask]:
    """The parts, each merged into a larger neighbour if no seam divides them, as with a tail."""
    parts = sorted(parts, key=np.count_nonzero)
    separate, near_seam = [], _dilate(seam)
    for index, part in enumerate(parts):
        for larger in parts[index + 1 :]:
            border = _dilate(part) & larger
            if border.any() and near_seam[border].mean() < min_seam_fraction:
                larger |= part
                break
        else:
            separate.append(part)
    return separate


def _split_at_seams(component: Mask, seam: Mask, settings: SplitSettings) -> list[Mask]:
    """The fish of one component. Each pixel goes to the nearest marker, as in a watershed."""
    if not (component & seam).any():
        return [component]
    interior = component & ~seam
    depth = _distance_transform(np.pad(interior, 1))[1:-1, 1:-1]
    is_deep = depth > settings.marker_depth * depth.max()
    _, ids, stats, _ = cv2.connectedComponentsWithStats(is_deep.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    min_area = max(settings.min_marker_area * areas.max(initial=0), settings.min_pixels)
    markers = [ids == index for index in np.flatnonzero(areas >= min_area) + 1]
    if len(markers) < 2:
        return [component]
    nearest = np.argmin([_distance_transform(~marker) for marker in markers], 0)
    _, regions = cv2.connectedComponents(interior.view(np.uint8), connectivity=4)
    marker_regions = [regions[marker][0] for marker in markers]
    for index, region in enumerate(marker_regions):
        if marker_regions.count(region) == 1:  # An unbroken seam is better evidence than distance.
            nearest[regions == region] = index
    parts = [component & (nearest == index) for index in range(len(markers))]
    return _merge_unless_seam(parts, seam, settings.min_seam_fraction)


def _instance_masks(
    fish: Probability, seam: Probability, threshold: float, settings: SplitSettings
) -> Iterator[tuple[Window, Mask]]:
    """Each fish over the threshold, and then each weak component that stays under it."""
    side = int(max(fish.shape) * settings.closing_size) | 1
    kernel = np.ones((side, side), np.uint8)
    closed = cv2.morphologyEx((fish > threshold).view(np.uint8), cv2.MORPH_CLOSE, kernel) > 0
    closed &= fish > threshold * settings.gap_threshold
    for window, component in _components(closed, settings.min_pixels):
        for mask in _split_at_seams(component, seam[window] > settings.seam_threshold, settings):
            yield window, mask
    is_candidate = fish > min(settings.weak_threshold, threshold)
    for window, component in _components(is_candidate, settings.min_pixels):
        if (peak := fish[window][component].max()) <= threshold:
            yield window, component & (fish[window] > settings.weak_extent * peak)


def _padded_window(box: Box, margin: float) -> Window:
    x, y, width, height = box
    pad = int(margin * max(width, height)) + 1
    return slice(max(y - pad, 0), y + height + pad), slice(max(x - pad, 0), x + width + pad)


def _contrast(grey: np.ndarray) -> float:
    return cv2.meanStdDev(grey)[1].item() + 1


def _grow_box(fish: Probability, box: Box, threshold: float, settings: SplitSettings) -> Box:
    """The box with the uncertain pixels next to its fish, which are usually fins."""
    rows, columns = _padded_window(box, settings.box_margin)
    nearby = fish[rows, columns]
    _, ids = cv2.connectedComponents((nearby > threshold * settings.fin_threshold).view(np.uint8))
    x, y = box[0] - columns.start, box[1] - rows.start
    inside = slice(y, y + box[3]), slice(x, x + box[2])
    component = ids == ids[inside].flat[nearby[inside].argmax()]
    # The outermost pixel is only the blur of an edge, and a confident pixel is another fish.
    grown = cv2.erode(component.view(np.uint8), np.ones((3, 3), np.uint8)) * (nearby <= threshold)
    grown[inside] = 1
    return np.add(cv2.boundingRect(grown), [columns.start, rows.start, 0, 0])


def split_instances(
    fish: Probability,
    seam: Probability,
    image: Rgb,
    size: tuple[int, ...],
    threshold: float,
    settings: SplitSettings,
) -> Instances:
    """The fish in a picture's maps, best first, in pixels of a source of `size` (height, width).

    A speck that barely passes `threshold` scores well under it, and so is not counted. The part
    of a score above 0.5 is lower for a small fish, and for one with little contrast in `image`.
    """
    if (factor := math.ceil(settings.min_side / max(fish.shape))) > 1:
        upsampled = factor * fish.shape[0], factor * fish.shape[1]
        fish, seam = resize(fish, upsampled), resize(seam, upsampled)
    scale = np.divide(size, fish.shape)[::-1]
    min_pixels = max(settings.min_pixels, int(fish.size * settings.min_area))
    grey = resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), fish.shape)
    full_contrast = settings.min_contrast * _contrast(grey)
    boxes, scores, outlines, areas = [], [], [], []
    for (rows, columns), mask in _instance_masks(fish, seam, threshold, settings):
        pixels = fish[rows, columns][mask].astype(np.float64)
        if pixels.size < min_pixels:
            continue
        if pixels.max() > threshold:  # A gap that was closed should cost little.
            pixels = np.maximum(pixels, threshold)
        if (score := np.mean(pixels**settings.score_power)) < MIN_SCORE:
            continue
        box = np.add(cv2.boundingRect(mask.view(np.uint8)), [columns.start, rows.start, 0, 0])
        contrast = min(_contrast(grey[_padded_window(box, settings.box_margin)]) / full_contrast, 1)
        evidence = pixels.size / fish.size / settings.half_score_area * contrast**2
        scores.append(score - max(score - 0.5, 0) / (1 + evidence))
        boxes.append(_grow_box(fish, box, threshold, settings) * np.tile(scale, 2))
        polygon = trace_outline(mask) + np.array([columns.start, rows.start])
        outlines.append((polygon * scale).astype(np.float32))
        areas.append(pixels.size * scale.prod())
    instances = Instances(
        boxes=np.array(boxes, np.float32).reshape(-1, 4),
        scores=np.array(scores, np.float32),
        labels=np.zeros(len(scores), int),
        outlines=outlines,
        areas=np.array(areas),
        lengths=np.array([outline_length(outline) for outline in outlines]),
    )
    return instances.select(np.argsort(np.negative(scores), kind="stable"))


def without_uncounted(
    fish: Probability, found: Instances, size: tuple[int, ...], threshold: float
) -> Probability:
    """The map with each component that touches no counted fish lowered to just under `threshold`.

    `found` is in pixels of `size`. A threshold over 0.5 is for pixels, and drops no more fish.
    """
    ids = cv2.connectedComponents((fish > threshold).view(np.uint8))[1].astype(int)
    scale = np.tile(np.divide(fish.shape, size)[::-1], 2)
    is_kept = np.arange(ids.max() + 1) == 0
    for box in found.over(min(threshold, 0.5)).boxes * scale:
        is_kept[ids[_padded_window(box.astype(int), 0)]] = True
    return np.where(is_kept[ids], fish, np.float32(0.99 * threshold))
