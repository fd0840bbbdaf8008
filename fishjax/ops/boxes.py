"""Boxes, as (x, y, width, height). Functions generic in `Boxes` keep NumPy arrays as NumPy."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from fishjax.ops.lowering import materialize

_MAX_LOG_SCALE = math.log(32)


def mask_box(mask: Bool[ArrayLike, "h w"]) -> Int[Array, "4"]:
    """Returns the tightest box around the true pixels of `mask`, or zeros if there are none.

    >>> mask_box(jnp.zeros((4, 6), bool).at[1:3, 2:5].set(True)).tolist()
    [2, 1, 3, 2]
    """
    # A CPU reduces floats much faster than booleans.
    mask = materialize(jnp.asarray(mask, bool).astype(jnp.float32))
    columns, rows = materialize((mask.max(0) > 0, mask.max(1) > 0))
    x, y = jnp.argmax(columns), jnp.argmax(rows)
    right, bottom = len(columns) - jnp.argmax(columns[::-1]), len(rows) - jnp.argmax(rows[::-1])
    return jnp.stack([x, y, right - x, bottom - y]) * rows.any()


def box_centres[Boxes: (Array, np.ndarray)](boxes: Boxes) -> Boxes:
    """Returns (x + width / 2, y + height / 2) for each box."""
    return boxes[..., :2] + boxes[..., 2:] / 2


def clip_boxes[Boxes: (Array, np.ndarray)](boxes: Boxes, size: tuple[int, ...]) -> Boxes:
    """Returns the part of each box that is inside an image of `size` (height, width)."""
    xp = boxes.__array_namespace__()
    limit = xp.asarray(size[1::-1], dtype=boxes.dtype)
    start, end = (xp.clip(p, 0, limit) for p in (boxes[..., :2], boxes[..., :2] + boxes[..., 2:]))
    return xp.concat([start, end - start], axis=-1)


def box_iou[Boxes: (Array, np.ndarray)](
    a: Boxes, b: Boxes, regions: Bool[ArrayLike, "*m"] = False
) -> Boxes:
    """Returns the n x m matrix of area(a and b) / area(a or b).

    Args:
        a: n boxes.
        b: m boxes.
        regions: which of `b` are crowd regions. As in COCO, their divisor is area(a).

    >>> box_iou(jnp.array([[0.0, 0, 2, 2]]), jnp.array([[1.0, 0, 3, 2]])).tolist()
    [[0.25]]
    """
    xp = a.__array_namespace__()

    def overlap(axis: int) -> Any:
        ends = xp.minimum((a[:, axis] + a[:, axis + 2])[:, None], b[:, axis] + b[:, axis + 2])
        return xp.maximum(ends - xp.maximum(a[:, axis, None], b[:, axis]), 0)

    intersection, area = overlap(0) * overlap(1), (a[:, 2] * a[:, 3])[:, None]
    union = area + b[:, 2] * b[:, 3] - intersection
    return intersection / xp.maximum(xp.where(regions, area, union), 1e-9)


def encode_boxes(
    boxes: Float[Array, "*n 4"], anchors: Float[Array, "*n 4"]
) -> Float[Array, "*n 4"]:
    """Returns the regression targets that take `anchors` to `boxes` (Chen 2022, equation 24).

    They are ((x - xa) / wa, (y - ya) / ha, log(w / wa), log(h / ha)), where x and y are centres.
    """
    sides = jnp.maximum(anchors[..., 2:], 1e-3)
    log_scale = jnp.log(jnp.maximum(boxes[..., 2:], 1e-3) / sides)
    return jnp.concatenate([(box_centres(boxes) - box_centres(anchors)) / sides, log_scale], -1)


def decode_boxes(
    offsets: Float[Array, "*n 4"], anchors: Float[Array, "*n 4"]
) -> Float[Array, "*n 4"]:
    """Returns the boxes that `encode_boxes` turned into `offsets`. A side grows at most 32-fold."""
    sides = anchors[..., 2:] * jnp.exp(jnp.minimum(offsets[..., 2:], _MAX_LOG_SCALE))
    centres = box_centres(anchors) + offsets[..., :2] * anchors[..., 2:]
    return jnp.concatenate([centres - sides / 2, sides], -1)


def nms(
    boxes: Float[Array, "n 4"], scores: Float[Array, " n"], threshold: float
) -> Bool[Array, " n"]:
    """Returns a mask of the boxes that greedy non-maximum suppression keeps.

    All boxes are updated at once until the mask stops changing, so the number of iterations is the
    length of the longest chain of overlaps.

    Args:
        boxes: the candidates.
        scores: their ranking. Of two equal scores, the first wins.
        threshold: a box is dropped if its IoU with a better box that is kept is over this.
    """
    order = jnp.arange(len(scores))
    outranks = (scores[:, None] > scores) | ((scores[:, None] == scores) & (order[:, None] < order))
    suppresses = (outranks & (box_iou(boxes, boxes) > threshold)).astype(jnp.float32)

    def iterate(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return state[0].astype(jnp.float32) @ suppresses == 0, state[0]

    return jax.lax.while_loop(lambda s: jnp.any(s[0] != s[1]), iterate, (order >= 0, order < 0))[0]


def roi_align(
    features: Float[Array, "h w c"], boxes: Float[Array, "n 4"], side: int
) -> Float[Array, "n side side c"]:
    """Returns each box's features, resampled to a square of bins (RoIAlign; He et al. 2017).

    Args:
        features: one feature map.
        boxes: in cells of `features`, so pixel boxes must first be divided by the stride.
        side: the bins along each side. A bin is the mean of 2 x 2 bilinear samples.
    """

    def weights(axis: int, length: int) -> Float[Array, "n side length"]:
        steps = (jnp.arange(2 * side) + 0.5) / (2 * side)
        start, extent = boxes[:, axis, None], boxes[:, axis + 2, None]
        position = jnp.clip(start + extent * steps - 0.5, 0, length - 1)
        tent = jnp.maximum(1 - jnp.abs(position[..., None] - jnp.arange(length)), 0)
        return (tent[:, ::2] + tent[:, 1::2]) / 2

    # Two matrix products, because the gradient of a gather would be a slow scatter.
    height, width, channels = features.shape
    rows = weights(1, height).reshape(-1, height) @ features.reshape(height, -1)
    across = jnp.broadcast_to(weights(0, width)[:, None], (len(boxes), side, side, width))
    return materialize(across) @ rows.reshape(len(boxes), side, width, channels)
