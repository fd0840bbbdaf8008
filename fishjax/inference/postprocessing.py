"""Single fish from maps of probability: touching ones are parted along their seams."""

from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.media.images import Mask, Rgb, resize
from fishjax.structures import MIN_SCORE, Instances, Polygon

_FINEST = 480  # Coarser maps are enlarged to this side, or a small fish's box would be rough.
_SMALLEST = 9  # Pixels of the map.
_SMALL = 0.002  # A fish of this share of the picture is half as sure as a large one.
_BOLD = 0.7  # The contrast around a fish, over that of the picture, that costs it no score.
_FRINGE = 0.1  # How far beyond its outline a fish may have a fin, over its length.
_FAINT = 0.25  # The probability over which a blob that is under the threshold is looked at.
_SEAM = 0.5
_BACKED = 0.3  # The share of the border between two fish that must be seam.
_DEEP = (
    0.4  # Of the greatest depth inside a blob: what is thinner does not hold two pieces together.
)
_PART = 0.25  # A seam parts off only a piece of at least this share of the largest one.


def _blobs(mask: Mask) -> Iterator[tuple[tuple[slice, slice], Mask]]:
    _, ids, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for index in np.flatnonzero(stats[1:, 4] >= _SMALLEST) + 1:
        x, y, width, height, _ = stats[index]
        window = slice(y, y + height), slice(x, x + width)
        yield window, ids[window] == index


def _bridged(fish: Float[np.ndarray, "h w"], threshold: float) -> Mask:
    """Joins pieces across a narrow, doubtful gap, such as the wrist of a tail."""
    side = max(fish.shape) // 60 | 1
    closed = cv2.morphologyEx(
        (fish > threshold).view(np.uint8), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)
    )
    return (closed > 0) & (fish > threshold / 8)


def _joined(parts: list[Mask], seam: Mask) -> list[Mask]:
    """Gives a part back to a larger one if no seam runs between them: it is a tail on its wrist."""

    def beside(mask: Mask) -> Mask:
        return cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0

    kept, near_seam = [], beside(seam)
    for index, part in enumerate(parts):
        for larger in parts[index + 1 :]:
            if (border := beside(part) & larger).any() and near_seam[border].mean() < _BACKED:
                larger |= part
                break
        else:
            kept.append(part)
    return kept


def _parted(blob: Mask, seam: Mask) -> list[Mask]:
    """Each pixel goes to the nearest of the thick pieces that the seam leaves, gaps and all."""
    if not (blob & seam).any():
        return [blob]
    depth = cv2.distanceTransform(np.pad(blob & ~seam, 1).view(np.uint8), cv2.DIST_L2, 3)[
        1:-1, 1:-1
    ]
    _, ids, stats, _ = cv2.connectedComponentsWithStats(
        (depth > _DEEP * depth.max()).view(np.uint8)
    )
    areas = stats[1:, 4]
    cores = np.flatnonzero(areas >= max(_PART * areas.max(initial=0), _SMALLEST)) + 1
    if len(cores) < 2:
        return [blob]
    away = [cv2.distanceTransform((ids != core).astype(np.uint8), cv2.DIST_L2, 3) for core in cores]
    nearest, sides = (
        np.argmin(away, 0),
        cv2.connectedComponents((blob & ~seam).view(np.uint8), connectivity=4)[1],
    )
    own = [sides[ids == core][0] for core in cores]
    for index, side in enumerate(own):
        if own.count(side) == 1:  # The seam is whole here, and says more than nearness does.
            nearest[sides == side] = index
    parts = [blob & (nearest == index) for index in range(len(cores))]
    return _joined(sorted(parts, key=np.count_nonzero), seam)


def _polygon(mask: Mask) -> Polygon:
    """Around the largest piece, on the corners of its pixels."""
    doubled = mask.view(np.uint8).repeat(2, 0).repeat(2, 1)
    rings = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ring = ((max(rings, key=cv2.contourArea) + 1) // 2).astype(np.float32)
    simple = cv2.approxPolyDP(ring, 0.6, closed=True)
    return (simple if len(simple) > 3 else ring)[:, 0]


def _around(box: np.ndarray) -> tuple[slice, slice]:
    x, y, width, height = box
    reach = int(_FRINGE * max(width, height)) + 1
    return slice(max(y - reach, 0), y + height + reach), slice(max(x - reach, 0), x + width + reach)


def _spread(grey: np.ndarray) -> float:
    return cv2.meanStdDev(grey)[1].item() + 1


def _with_fringe(fish: Float[np.ndarray, "h w"], box: np.ndarray, threshold: float) -> np.ndarray:
    """A box reaches as far as any fin does, so it takes in the doubtful pixels beside the fish."""
    rows, columns = window = _around(box)
    near = fish[window]
    _, ids = cv2.connectedComponents((near > threshold / 10).view(np.uint8))
    x, y = box[0] - columns.start, box[1] - rows.start
    inside = slice(y, y + box[3]), slice(x, x + box[2])
    own = (ids == ids[inside].flat[near[inside].argmax()]).view(np.uint8)
    # Its outermost pixel is only the blur of any edge, and a sure one is another fish's.
    doubtful = cv2.erode(own, np.ones((3, 3), np.uint8)) * (near <= threshold)
    doubtful[inside] = 1
    return np.add(cv2.boundingRect(doubtful), [columns.start, rows.start, 0, 0])


def split_instances(
    fish: Float[np.ndarray, "h w"],
    seam: Float[np.ndarray, "h w"],
    threshold: float,
    size: tuple[int, ...],
    image: Rgb | None = None,
) -> Instances:
    """Each fish over the `threshold`, and each fainter blob, in pixels of a picture of `size`.

    A score is the mean of the cubed probability within the outline. So a speck that barely passes
    the threshold scores well under it, and is not counted. The part over 0.5 shrinks with the
    fish, and with its contrast in `image`: few or faint pixels are little evidence.
    """
    if max(fish.shape) < _FINEST:
        finer = tuple(side * -(-_FINEST // max(fish.shape)) for side in fish.shape)
        fish, seam = resize(fish, finer), resize(seam, finer)
    scale, least = np.divide(size, fish.shape)[::-1], max(_SMALLEST, fish.size // 10_000)
    grey = None if image is None else resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), fish.shape)
    usual = 1 if grey is None else _spread(grey)
    pieces = [
        (window, part)
        for window, blob in _blobs(_bridged(fish, threshold))
        for part in _parted(blob, seam[window] > _SEAM)
    ]
    for window, blob in _blobs(fish > min(_FAINT, threshold)):
        if (peak := fish[window][blob].max()) <= threshold:
            pieces.append((window, blob & (fish[window] > 0.75 * peak)))
    found = []
    for (rows, columns), mask in pieces:
        floor = threshold * (fish[rows, columns][mask].max() > threshold)  # A bridge costs little.
        if (area := np.count_nonzero(mask)) < least:
            continue
        if (score := np.mean(np.maximum(fish[rows, columns][mask], floor) ** 3)) >= MIN_SCORE:
            corner = np.array([columns.start, rows.start])
            x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
            tight = np.array([corner[0] + x, corner[1] + y, width, height])
            contrast = 1 if grey is None else _spread(grey[_around(tight)]) / (_BOLD * usual)
            score -= max(score - 0.5, 0) / (1 + area / fish.size / _SMALL * min(contrast, 1) ** 2)
            box = _with_fringe(fish, tight, threshold) * np.tile(scale, 2)
            outline = ((_polygon(mask) + corner) * scale).astype(np.float32)
            hull = cv2.convexHull(outline)
            length = np.linalg.norm(hull - hull[:, 0], axis=-1).max()
            found.append((score, box, outline, area * scale.prod(), length))
    found.sort(key=lambda one: -one[0])
    scores, boxes, outlines, areas, lengths = ([one[i] for one in found] for i in range(5))
    return Instances(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(scores, np.float32),
        np.zeros(len(found), int),
        outlines,
        np.array(areas),
        np.array(lengths),
    )
