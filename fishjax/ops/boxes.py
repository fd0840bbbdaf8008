"""Boxes, as (x, y, width, height) in pixels from the top-left corner."""

import math
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from fishjax.ops.lowering import materialize

Boxes = TypeVar("Boxes", Array, np.ndarray)  # Of shape (..., 4). NumPy arrays stay so.
_MOST_GROWTH = math.log(32)


def mask_box(mask: Bool[ArrayLike, "h w"]) -> Int[Array, "4"]:
    """The tightest box around a mask, or zeros if it is empty.

    >>> mask_box(jnp.zeros((4, 6), bool).at[1:3, 2:5].set(True)).tolist()
    [2, 1, 3, 2]
    """
    mask = materialize(
        jnp.asarray(mask, bool).astype(jnp.float32)
    )  # A CPU reduces floats far faster.
    columns, rows = materialize((mask.max(0) > 0, mask.max(1) > 0))
    x, y = jnp.argmax(columns), jnp.argmax(rows)
    right, bottom = len(columns) - jnp.argmax(columns[::-1]), len(rows) - jnp.argmax(rows[::-1])
    return jnp.stack([x, y, right - x, bottom - y]) * rows.any()


def box_centres[Boxes: (Array, np.ndarray)](boxes: Boxes) -> Boxes:
    """The (x, y) in the middle of each box."""
    return boxes[..., :2] + boxes[..., 2:] / 2


def clip_boxes[Boxes: (Array, np.ndarray)](boxes: Boxes, size: tuple[int, ...]) -> Boxes:
    """The part of each box inside an image of `size` (height, width)."""
    xp = boxes.__array_namespace__()
    limit = xp.asarray(size[1::-1], dtype=boxes.dtype)
    start, end = (xp.clip(p, 0, limit) for p in (boxes[..., :2], boxes[..., :2] + boxes[..., 2:]))
    return xp.concat([start, end - start], axis=-1)


def box_iou[Boxes: (Array, np.ndarray)](
    a: Boxes, b: Boxes, regions: Bool[ArrayLike, "*m"] = False
) -> Boxes:
    """The IoU of each of `a` with each of `b`; over the area of `a` alone for `b`'s `regions`.

    >>> box_iou(jnp.array([[0.0, 0, 2, 2]]), jnp.array([[1.0, 0, 3, 2]])).tolist()
    [[0.25]]
    """
    xp = a.__array_namespace__()

    def shared(axis: int) -> Any:
        ends = xp.minimum((a[:, axis] + a[:, axis + 2])[:, None], b[:, axis] + b[:, axis + 2])
        return xp.maximum(ends - xp.maximum(a[:, axis, None], b[:, axis]), 0)

    both, own = shared(0) * shared(1), (a[:, 2] * a[:, 3])[:, None]
    return both / xp.maximum(xp.where(regions, own, own + b[:, 2] * b[:, 3] - both), 1e-9)


def encode_boxes(
    boxes: Float[Array, "*n 4"], anchors: Float[Array, "*n 4"]
) -> Float[Array, "*n 4"]:
    """The offsets that take `anchors` to `boxes`: Chen 2022, equation 24."""
    sides = jnp.maximum(anchors[..., 2:], 1e-3)
    growth = jnp.log(jnp.maximum(boxes[..., 2:], 1e-3) / sides)
    return jnp.concatenate([(box_centres(boxes) - box_centres(anchors)) / sides, growth], -1)


def decode_boxes(
    offsets: Float[Array, "*n 4"], anchors: Float[Array, "*n 4"]
) -> Float[Array, "*n 4"]:
    """Undoes `encode_boxes`."""
    sides = anchors[..., 2:] * jnp.exp(jnp.minimum(offsets[..., 2:], _MOST_GROWTH))
    centres = box_centres(anchors) + offsets[..., :2] * anchors[..., 2:]
    return jnp.concatenate([centres - sides / 2, sides], -1)


def nms(
    boxes: Float[Array, "n 4"], scores: Float[Array, " n"], threshold: float
) -> Bool[Array, " n"]:
    """Which boxes greedy non-maximum suppression keeps. Of equal scores, the first wins.

    All boxes are judged at once, again and again until no verdict changes. That takes as many
    rounds as the longest chain of overlaps, not as many as there are boxes.
    """
    order = jnp.arange(len(scores))
    ahead = (scores[:, None] > scores) | ((scores[:, None] == scores) & (order[:, None] < order))
    beats = (ahead & (box_iou(boxes, boxes) > threshold)).astype(jnp.float32)

    def judge(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return state[0].astype(jnp.float32) @ beats == 0, state[0]

    return jax.lax.while_loop(lambda s: jnp.any(s[0] != s[1]), judge, (order >= 0, order < 0))[0]


def roi_align(
    features: Float[Array, "h w c"], boxes: Float[Array, "n 4"], side: int
) -> Float[Array, "n side side c"]:
    """Resamples each box, given in cells of `features`, to a square.

    A bin is the mean of two bilinear samples each way. It is done as two matrix products, whose
    gradient needs no scatter.
    """

    def weights(axis: int, length: int) -> Float[Array, "n side length"]:
        steps = (jnp.arange(2 * side) + 0.5) / (2 * side)
        at = jnp.clip(boxes[:, axis, None] + boxes[:, axis + 2, None] * steps - 0.5, 0, length - 1)
        tent = jnp.maximum(1 - jnp.abs(at[..., None] - jnp.arange(length)), 0)
        return (tent[:, ::2] + tent[:, 1::2]) / 2

    height, width, channels = features.shape
    rows = weights(1, height).reshape(-1, height) @ features.reshape(height, -1)
    across = jnp.broadcast_to(weights(0, width)[:, None], (len(boxes), side, side, width))
    return materialize(across) @ rows.reshape(len(boxes), side, width, channels)
