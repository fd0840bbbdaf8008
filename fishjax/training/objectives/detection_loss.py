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

_SMOOTHING = 0.1  # Among the species: a few individuals of each are soon learned by heart.
_ANGLES = np.radians([0, 45, 90, 135])


class Targets(NamedTuple):
    """The true boxes of a view. A label under 0 is padding, or `UNKNOWN`, a region to ignore."""

    boxes: Float[Array, "*b n 4"]
    labels: Int[Array, "*b n"]
    exact: Bool[Array, "*b n"]  # Whether the box is tight enough to learn offsets from.
    weights: Float[Array, "*b n"]  # K.


class MatchedBoxes(NamedTuple):
    """What some anchors or regions should say. One that is neither fish nor water is left out."""

    boxes: Float[Array, "*b r 4"]
    fish: Bool[Array, "*b r"]
    background: Bool[Array, "*b r"]
    target: Targets  # The nearest true box of each.


def layout_weights(boxes: Float[Array, "n 4"], real: Bool[Array, " n"], side: float) -> Array:
    """Equation 25: from 1 for a lone fish, up to 3 in a shoal. `side` is the picture's longer."""
    x, y = jnp.moveaxis(ops.box_centres(boxes) - ops.box_centres(boxes)[:, None], -1, 0)[..., None]
    along, across = (
        x * np.cos(_ANGLES) + y * np.sin(_ANGLES),
        y * np.cos(_ANGLES) - x * np.sin(_ANGLES),
    )
    nearness = jnp.exp(-0.5 * (along**2 + 4 * across**2) / (side / 8) ** 2).mean(-1)
    return jnp.minimum(1 + jnp.sum(nearness * (real & ~jnp.eye(len(boxes), dtype=bool)), 1), 3)


def _match(boxes: Array, targets: Targets, low: float, high: float, rescue: bool) -> MatchedBoxes:
    claims = ops.box_iou(targets.boxes, boxes)
    if rescue:  # Each true box keeps its best anchors, however poor.
        claims += (claims > 0) & (claims >= 0.999 * claims.max(1, keepdims=True))
    near = (claims > 0.3) | (ops.box_iou(boxes, targets.boxes, True).T > 0.5)
    excused = near & (targets.labels == UNKNOWN)[:, None]
    claims *= targets.labels[:, None] >= 0
    best, nearest = claims.max(0), claims.argmax(0)
    background = (best < low) & ~excused.any(0)
    return MatchedBoxes(
        boxes, best >= high, background, jax.tree.map(lambda x: x[nearest], targets)
    )


def match_anchors(anchors: Float[Array, "a 4"], targets: Targets) -> MatchedBoxes:
    return _match(anchors, targets, 0.3, 0.7, rescue=True)


def sample_regions(
    key: PRNGKeyArray, proposals: Float[Array, "p 4"], real: Array, targets: Targets, count: int
) -> MatchedBoxes:
    """`count` of the proposals and of some shaken true boxes, with up to a third on fish."""
    shake, order = jax.random.split(key)
    true = jnp.tile(targets.boxes, (3, 1))
    shaken = ops.decode_boxes(0.14 * jax.random.normal(shake, true.shape), true)
    real = jnp.concatenate([real, jnp.tile(targets.labels >= 0, 3)])
    matched = _match(jnp.concatenate([proposals, shaken]), targets, 0.5, 0.5, rescue=False)
    fish, luck = matched.fish & real, jax.random.uniform(order, real.shape)
    fish &= jnp.sum(fish & (luck > luck[:, None]), 1) < count // 3
    matched = matched._replace(fish=fish, background=matched.background & real)
    chosen = jax.lax.top_k(2 * fish + matched.background + luck, min(count, len(luck)))[1]
    return jax.tree.map(lambda x: x[chosen], matched)


def _mean(values: Array, over: Array, train: TrainContext) -> Float[Array, ""]:
    """Over the whole batch, on all devices, and 0 if there is nothing to average."""
    over = over * train.weights[:, None]
    total, count = train.psum(jnp.stack([jnp.sum(values * over), over.sum()]))
    return total / jnp.maximum(count, 1)


def _box_loss(
    offsets: Array, matched: MatchedBoxes, units: np.ndarray, train: TrainContext
) -> Array:
    """Equations 23 and 24."""
    wanted = ops.encode_boxes(matched.target.boxes, matched.boxes) / units
    errors = optax.huber_loss(offsets, wanted).sum(-1)
    return _mean(errors, matched.fish & matched.target.exact, train)


def proposal_loss(
    logits: Float[Array, "b a"], offsets: Array, matched: MatchedBoxes, train: TrainContext
) -> Array:
    """Equation 22. It takes the mean over all anchors, of which a sample is only an estimate."""
    found = _mean(matched.target.weights * jax.nn.softplus(-logits), matched.fish, train)
    passed = _mean(jax.nn.softplus(logits), matched.background, train)
    return found + passed + _box_loss(offsets, matched, np.ones(4, np.float32), train)


def region_loss(predictions: RegionOutputs, matched: MatchedBoxes, train: TrainContext) -> Array:
    """Cross-entropy over the species and the background, where a fish counts K times."""
    species = predictions.logits.shape[-1] - 1
    named = optax.smooth_labels(jax.nn.one_hot(matched.target.labels, species), _SMOOTHING)
    fish = matched.fish[..., None]
    entropy = optax.softmax_cross_entropy(
        predictions.logits, jnp.concatenate([named * fish, ~fish], -1)
    )
    entropy *= jnp.where(matched.fish, matched.target.weights, 1)
    judged = _mean(entropy, matched.fish | matched.background, train)
    return 2 * judged + 0.5 * _box_loss(predictions.offsets, matched, OFFSET_UNITS, train)
