"""Finding the snout, the base of the tail and its fork on the pixels of both views.

A model's outline is too coarse to measure by, and often lacks the tail. So the fish is cut out
again from the mean of the two aligned views, in which it is sharp and its background is not.
"""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Float
from scipy import ndimage, spatial

from fishjax.media.images import Mask, Rgb
from fishjax.structures import Polygon
from fishjax.survey.stereo.matching import (
    Affine,
    UnmeasurableError,
    affine,
    fill,
    refine,
    sample,
    transform,
)

_LENGTH = 96  # The pixels that an outline spans in its patch.
_END_MARGIN, _SIDE_MARGIN = 0.34, 0.18  # Of the patch, in lengths of the outline.
_REACH = 57, 27  # The fish lies within an ellipse of this size around some point of the outline.
_FIN_CONTRAST = 0.15  # The least contrast of a fin, as a share of the body's.
_MIN_PINCH = 0.02  # How far the tail's stalk lies inside the convex hull, in lengths of the fish.
_MAX_STALK = 0.3  # The stalk's depth, in the same.
_TAIL_SHARE = 0.07, 0.35  # From the tail's base to its fork, in standard lengths.
_MIN_SOLIDITY = 0.82  # The body's area over that of its convex hull.
_MAX_DEPTH = 0.9  # Of the body, in standard lengths.
_MAX_SAG = 0.1  # From the body's centre to the line between its ends, in standard lengths.
_MIN_TAIL_COSINE = 0.8  # Of the angle between the tail and the body.


def _axes(outline: Polygon) -> np.ndarray:
    """The rotation that lays the outline's long axis along x."""
    moments = cv2.moments(outline.astype(np.float32))
    angle = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def side_on_quality(outline: Polygon) -> float:
    """A figure that is highest in the frames where a fish is large, side-on and alone."""
    length, depth = np.ptp(outline @ _axes(outline).T, axis=0)
    return float(length / max(depth, 1) * length**0.25)


def _patch_warp(outline: Polygon) -> tuple[Affine, np.ndarray]:
    """The warp into a patch in which the fish lies level, and that patch's width and height."""
    rotation = _axes(outline)
    turned = outline @ rotation.T
    extent = np.ptp(turned, axis=0)
    scale = _LENGTH / extent[0]
    size = np.ceil(scale * extent + 2 * _LENGTH * np.array([_END_MARGIN, _SIDE_MARGIN])).astype(int)
    centre = (turned.min(0) + extent / 2) @ rotation
    return affine(scale * rotation, centre, size / 2), size


def _ellipse(width: int, height: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, height))


def _part_at(mask: np.ndarray, index: np.intp) -> Mask:
    parts, _ = ndimage.label(mask)
    return ndimage.binary_fill_holes(parts == parts.flat[index])


def _faint_fins(image: np.ndarray, body: Mask) -> Mask:
    """The pixels beyond either end of the body that stand out from a smooth background.

    GrabCut leaves out a translucent tail. Against a rough background this adds nothing.
    """
    y, x = np.mgrid[: body.shape[0], : body.shape[1]]
    terms = np.dstack([np.ones_like(x), x, y]).astype(np.float32)
    around = cv2.dilate(body.astype(np.uint8), _ellipse(7, 7)) == 0
    start, end = np.percentile(x[body], (25, 75))
    fins = np.zeros_like(body)
    for half in (x < start, x > end):
        used = half & around
        for _ in range(3):
            plane = np.linalg.lstsq(terms[used][::3], image[used][::3])[0]
            difference = image - terms @ plane
            contrast = np.linalg.norm(difference, axis=-1)
            noise = np.median(contrast[half & around])
            used = half & around & (contrast <= 2 * noise)
        colour = np.median(difference[half & body], 0)
        strength = np.linalg.norm(colour) + 1e-6
        contrast = difference @ colour / strength
        # A blurred edge lies at half the contrast of what is just inside it.
        is_inside = contrast > cv2.dilate(contrast, _ellipse(9, 9)) / 2
        fins |= half & is_inside & (contrast > max(_FIN_CONTRAST * strength, 3 * noise))
    return fins


def _cut_out(ours: np.ndarray, theirs: np.ndarray, outline: Polygon) -> tuple[Mask, bool]:
    """The fish's mask in two aligned patches, and whether it ends within the outline's reach."""
    inside = fill(outline, np.array(ours.shape[1::-1]))
    mean = ours + theirs - np.mean(ours + theirs, (0, 1))
    image = np.clip(128 + 30 * mean / (mean.std() + 1), 0, 255).astype(np.uint8)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)
    reach = cv2.dilate(inside, _ellipse(*_REACH)) > 0
    labels = np.where(reach, cv2.GC_PR_BGD, cv2.GC_BGD).astype(np.uint8)
    labels[depth > 0.15 * depth.max()] = cv2.GC_PR_FGD
    labels[depth > 0.7 * depth.max()] = cv2.GC_FGD
    cv2.setRNGSeed(0)
    cv2.grabCut(image, labels, None, None, None, 2, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    body = _part_at(labels % 2, depth.argmax())
    if np.ptp(np.nonzero(body)[1]) < _LENGTH / 3:
        raise UnmeasurableError("its outline is not clear")
    mask = _part_at(body | (_faint_fins(mean, body) & reach), depth.argmax())
    return mask, not (mask & ~ndimage.binary_erosion(reach)).any()


def _contour(mask: Mask) -> Polygon:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=len).reshape(-1, 2).astype(np.float32)


def _hollows(contour: Polygon) -> Iterator[tuple[float, np.ndarray, Polygon]]:
    """The depth, the outward direction and the deepest points of each concave part."""
    corners = sorted(map(int, cv2.convexHull(contour, returnPoints=False).ravel()))
    for start, end in itertools.pairwise([*corners, corners[0] + len(contour)]):
        arc = contour.take(range(start, end + 1), 0, mode="wrap")
        x, y = (arc[-1] - arc[0]) / (np.linalg.norm(arc[-1] - arc[0]) + 1e-6)
        outward = np.array([-y, x])
        depths = (arc[0] - arc) @ outward
        yield depths.max(), outward, arc[depths >= 0.7 * depths.max()]


def _peduncle(mask: Mask) -> tuple[float, np.ndarray]:
    """For a tail at the right end: how deeply its stalk is pinched in, and its narrowest point."""
    contour = _contour(mask)
    length = np.ptp(contour[:, 0])
    rear = contour[:, 0].max() - 0.42 * length
    hollows = [one for one in _hollows(contour) if one[0] > 1 and one[2][:, 0].mean() > rear]
    above = [(depth, arc) for depth, outward, arc in hollows if outward[1] < -0.5]
    below = [(depth, arc) for depth, outward, arc in hollows if outward[1] > 0.5]
    best = 0.0, np.zeros(2)
    for (upper_depth, upper), (lower_depth, lower) in itertools.product(above, below):
        gaps = spatial.distance.cdist(upper, lower)
        i, j = np.nonzero(gaps < gaps.min() + 0.5)
        pinch = np.sqrt(upper_depth * lower_depth) / length
        if pinch > best[0] and gaps.min() < _MAX_STALK * length:
            best = pinch, (upper[i] + lower[j]).mean(0) / 2
    return best


def _fork(mask: Mask, base: np.ndarray) -> np.ndarray:
    """Where the tail ends midway between its lobes, whether it is forked, square or round."""
    offsets = np.argwhere(mask)[:, ::-1] - base
    tail = offsets[offsets[:, 0] > 0]
    if len(tail) < 4:
        raise UnmeasurableError("its tail is not clear")
    distances = np.linalg.norm(tail, axis=1)
    far = tail[distances >= np.median(distances)]
    low, high = np.percentile(np.arctan2(far[:, 1], far[:, 0]), (5, 95))
    angles = low + (high - low) * np.linspace(0.35, 0.65, 7)
    directions = np.stack([np.cos(angles), np.sin(angles)], 1)
    steps = np.arange(0, distances.max() + 2, 0.25)
    rays = base + directions[:, None] * steps[:, None]
    is_outside = ndimage.map_coordinates(mask.astype(float), rays.T[::-1], order=1).T < 0.5
    ends = is_outside.argmax(1)
    return rays[ends.argmin(), ends.min()]


def _snout(mask: Mask, base: np.ndarray) -> np.ndarray:
    offsets = np.argwhere(mask)[:, ::-1] - base
    distances = np.linalg.norm(offsets, axis=1)
    direction = offsets[distances > distances.max() - 1].mean(0)
    return base + direction / np.linalg.norm(direction) * (distances.max() + 0.25)


def _check_shape(mask: Mask, snout: np.ndarray, base: np.ndarray, fork: np.ndarray) -> None:
    """Raises `UnmeasurableError` unless the mask is a straight fish with its tail at the right."""
    body = mask[:, : round(base[0])]
    contour, axis, tail = _contour(body), base - snout, fork - base
    length = np.linalg.norm(axis)
    is_solid = cv2.contourArea(contour) > _MIN_SOLIDITY * cv2.contourArea(cv2.convexHull(contour))
    if not is_solid or body.sum(0).max() > _MAX_DEPTH * length:
        raise UnmeasurableError("its outline is not that of one whole fish from the side")
    if not _TAIL_SHARE[0] < np.linalg.norm(tail) / length < _TAIL_SHARE[1]:
        raise UnmeasurableError("its tail is not clear")
    middle = np.argwhere(body).mean(0)[::-1]
    sag = abs(np.linalg.det([axis, middle - snout])) / length**2
    if sag > _MAX_SAG or axis @ tail < _MIN_TAIL_COSINE * length * np.linalg.norm(tail):
        raise UnmeasurableError("not straight")


def _landmarks(mask: Mask) -> Float[np.ndarray, "3 2"]:
    """The snout, the tail's base and its fork, in a mask of a fish that lies level."""
    (pinch, base), (other_pinch, other_base) = _peduncle(mask), _peduncle(mask[:, ::-1])
    if max(pinch, other_pinch) < max(_MIN_PINCH, 2 * min(pinch, other_pinch)):
        raise UnmeasurableError("its tail is not clear")
    if is_mirrored := other_pinch > pinch:
        mask, base = mask[:, ::-1], other_base
    points = np.stack([_snout(mask, base), base, _fork(mask, base)])
    _check_shape(mask, *points)
    if is_mirrored:
        points[:, 0] = mask.shape[1] - 1 - points[:, 0]
    return points


def find_landmarks(
    left: Rgb, right: Rgb, outline: Polygon, warp: Affine, tries: int = 2
) -> tuple[Float[np.ndarray, "3 2"], Polygon]:
    """The snout, the tail's base and its fork, and a closer outline, all in the left view.

    `warp` takes the fish from the left view to the right one. Each try starts from the outline of
    the one before. If the ends are never clear, or the fish is bent, it raises `UnmeasurableError`.
    """
    to_patch, size = _patch_warp(outline)
    patches = sample(left, to_patch, size), sample(right, to_patch @ np.linalg.inv(warp), size)
    mask, is_whole = _cut_out(*patches, transform(to_patch, outline))
    to_view = np.linalg.inv(to_patch)
    closer = transform(to_view, _contour(mask))
    try:
        if not is_whole:
            raise UnmeasurableError("its outline is not clear")
        return transform(to_view, _landmarks(mask)), closer
    except UnmeasurableError:
        if tries == 1:
            raise
    return find_landmarks(left, right, closer, refine(left, right, closer, warp).warp, tries - 1)
