"""The detector's targets and losses: Chen 2022, equations 22 to 25."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from fishjax import ops
from fishjax.models.detector import OFFSET_UNITS, RegionOutputs
from fishjax.models.layers import TrainContext
from fishjax.structures import UNKNOWN

_SMOOTHING = 0.1  # Label smoothing over the species, because each has few individuals.
_ANGLES = np.radians([0, 45, 90, 135])


class Targets(NamedTuple):
    """The true boxes of a crop. A negative label is `PADDING`, or `UNKNOWN` for one to ignore."""

    boxes: Float[Array, "*b n 4"]
    labels: Int[Array, "*b n"]
    exact: Bool[Array, "*b n"]  # Whether the box is tight enough to learn offsets from.
    weights: Float[Array, "*b n"]  # K of equation 25.


class MatchedBoxes(NamedTuple):
    """Anchors or regions, and their targets. The loss skips those that are in neither mask."""

    boxes: Float[Array, "*b r 4"]
    fish: Bool[Array, "*b r"]
    background: Bool[Array, "*b r"]
    target: Targets  # The nearest true box of each.


def layout_weights(boxes: Float[Array, "n 4"], valid: Bool[Array, " n"], side: float) -> Array:
    """Returns K of equation 25, from 1 for a lone fish to 3 in a shoal; `side` is the image's."""
    x, y = jnp.moveaxis(ops.box_centres(boxes) - ops.box_centres(boxes)[:, None], -1, 0)[..., None]
    cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
    along, across = x * cos + y * sin, y * cos - x * sin
    density = jnp.exp(-0.5 * (along**2 + 4 * across**2) / (side / 8) ** 2).mean(-1)
    return jnp.minimum(1 + jnp.sum(density * (valid & ~jnp.eye(len(boxes), dtype=bool)), 1), 3)


def _match(
    boxes: Array, targets: Targets, low: float, high: float, keep_best: bool
) -> MatchedBoxes:
    """Returns the boxes as fish from an IoU of `high`, and as background below `low`."""
    iou = ops.box_iou(targets.boxes, boxes)
    if keep_best:  # Each true box's best anchors are fish, however low their IoU.
        iou += (iou > 0) & (iou >= 0.999 * iou.max(1, keepdims=True))
    near = (iou > 0.3) | (ops.box_iou(boxes, targets.boxes, True).T > 0.5)
    ignored = near & (targets.labels == UNKNOWN)[:, None]
    iou *= targets.labels[:, None] >= 0
    best, nearest = iou.max(0), iou.argmax(0)
    background = (best < low) & ~ignored.any(0)
    target = jax.tree.map(lambda x: x[nearest], targets)
    return MatchedBoxes(boxes, best >= high, background, target)


def match_anchors(anchors: Float[Array, "a 4"], targets: Targets) -> MatchedBoxes:
    return _match(anchors, targets, 0.3, 0.7, keep_best=True)


def sample_regions(
    key: PRNGKeyArray, proposals: Float[Array, "p 4"], valid: Array, targets: Targets, count: int
) -> MatchedBoxes:
    """Returns `count` of the proposals and jittered true boxes, with at most a third on fish."""
    jitter_key, order_key = jax.random.split(key)
    true = jnp.tile(targets.boxes, (3, 1))
    jittered = ops.decode_boxes(0.14 * jax.random.normal(jitter_key, true.shape), true)
    valid = jnp.concatenate([valid, jnp.tile(targets.labels >= 0, 3)])
    matched = _match(jnp.concatenate([proposals, jittered]), targets, 0.5, 0.5, keep_best=False)
    fish, priority = matched.fish & valid, jax.random.uniform(order_key, valid.shape)
    fish &= jnp.sum(fish & (priority > priority[:, None]), 1) < count // 3
    matched = matched._replace(fish=fish, background=matched.background & valid)
    chosen = jax.lax.top_k(2 * fish + matched.background + priority, min(count, len(priority)))[1]
    return jax.tree.map(lambda x: x[chosen], matched)


def _mean(values: Array, mask: Array, train: TrainContext) -> Float[Array, ""]:
    """Returns the masked mean over the batch on all devices, or 0 if the mask is empty."""
    mask = mask * train.weights[:, None]
    total, count = train.psum(jnp.stack([jnp.sum(values * mask), mask.sum()]))
    return total / jnp.maximum(count, 1)


def _box_loss(
    offsets: Array, matched: MatchedBoxes, units: np.ndarray, train: TrainContext
) -> Array:
    """Returns the smooth L1 loss of the box offsets (equations 23 and 24)."""
    target = ops.encode_boxes(matched.target.boxes, matched.boxes) / units
    errors = optax.huber_loss(offsets, target).sum(-1)
    return _mean(errors, matched.fish & matched.target.exact, train)


def proposal_loss(
    logits: Float[Array, "b a"], offsets: Array, matched: MatchedBoxes, train: TrainContext
) -> Array:
    """Returns the RPN's loss (equation 22), averaged over all anchors instead of a sample."""
    positive = _mean(matched.target.weights * jax.nn.softplus(-logits), matched.fish, train)
    negative = _mean(jax.nn.softplus(logits), matched.background, train)
    return positive + negative + _box_loss(offsets, matched, np.ones(4, np.float32), train)


def region_loss(predictions: RegionOutputs, matched: MatchedBoxes, train: TrainContext) -> Array:
    """Returns the RoI head's cross-entropy, in which a fish has weight K, and its box loss."""
    species = predictions.logits.shape[-1] - 1
    smoothed = optax.smooth_labels(jax.nn.one_hot(matched.target.labels, species), _SMOOTHING)
    fish = matched.fish[..., None]
    labels = jnp.concatenate([smoothed * fish, ~fish], -1)
    entropy = optax.softmax_cross_entropy(predictions.logits, labels)
    entropy *= jnp.where(matched.fish, matched.target.weights, 1)
    classification = _mean(entropy, matched.fish | matched.background, train)
    return 2 * classification + 0.5 * _box_loss(predictions.offsets, matched, OFFSET_UNITS, train)
