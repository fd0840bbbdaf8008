"""The detector's objective: paste fish, vary the light, propose, and judge."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fishjax import ops
from fishjax.media.images import Rgb
from fishjax.models import parts
from fishjax.models.detector import Detector, anchors, best_proposals
from fishjax.models.layers import TrainContext
from fishjax.models.variables import Variables
from fishjax.structures import UNKNOWN
from fishjax.synth.compositor import composite
from fishjax.synth.procedural import log_uniform, sometimes, uniform_sampler
from fishjax.synth.settings import PasteSettings
from fishjax.training.batches.detector import PADDING
from fishjax.training.loop import Batch, Objective
from fishjax.training.objectives import detection_loss as losses
from fishjax.viz.drawing import MAX_TILES, contact_sheet, draw_boxes

_PROTOTYPE_RATE = 0.01


@dataclasses.dataclass(frozen=True)
class DetectionTraining:
    """How the detector is taught.

    Attributes:
        recipe: how species crops are pasted, or None to paste nothing.
        relight: the strength of random changes of colour, haze and focus.
        layout_side: the picture's longer side in equation 25, or 0 to leave K at 1.
        regions: how many the second stage learns from in each view.
    """

    paste: PasteSettings | None
    relight: float
    layout_side: int
    regions: int


def _relit(key: PRNGKeyArray, image: Float[Array, "h w 3"], strength: float) -> Array:
    """The same scene through other water and another camera."""
    draw = uniform_sampler(key, 16)
    tint = jnp.stack([log_uniform(draw, 0.8, 1.25) for _ in "rgb"]) * log_uniform(draw, 0.7, 1.35)
    grey = sum(jnp.split(image, 3, -1)) / 3
    x = (grey + log_uniform(draw, 0.6, 1.6) ** strength * (image - grey)) * tint**strength
    x += strength * draw(-0.4, 0.4) * (draw(0.3, 0.6) * tint - x)
    return jnp.clip(ops.gaussian_blur(x, strength * sometimes(draw, 0.3, 0.3, 1.3)), 0, 1)


def _example(
    settings: DetectionTraining, bank: PyTree, key: PRNGKeyArray, view: Batch
) -> tuple[Array, Array, losses.Targets]:
    """One view's image, motion and targets."""
    paste_key, light_key = jax.random.split(key)
    frame, boxes, labels = view["frame"], view["boxes"], view["labels"]
    exact = labels >= 0
    if settings.paste:
        fish, species = bank
        made = composite(paste_key, frame, jnp.zeros(frame.shape[:2]), fish, settings.paste)
        frame, pasted = made.image, made.boxes.astype(jnp.float32)
        named = jnp.where(pasted[:, 2:].min(1) > 0, species[made.sources], PADDING)
        boxes, labels = jnp.concatenate([boxes, pasted]), jnp.concatenate([labels, named])
        exact = jnp.pad(exact, (0, len(pasted)))
        above = jnp.arange(len(boxes))[:, None] < jnp.arange(len(boxes) - len(pasted), len(boxes))
        hidden = jnp.sum(ops.box_iou(boxes, pasted, True) * above, 1) > 0.5
        labels = jnp.where(hidden & (labels >= 0), UNKNOWN, labels)
    image = ops.to_float(frame)
    motion = (image - ops.to_float(view["plate"])) * view["plated"]
    if settings.relight:
        image = _relit(light_key, image, settings.relight)
    weights = jnp.ones(len(boxes))
    if settings.layout_side:
        weights = losses.layout_weights(boxes, labels >= 0, settings.layout_side)
    return image, motion, losses.Targets(boxes, labels, exact, weights)


def _follow(prototypes: Array, appearance: Array, fish: Array, train: TrainContext) -> Array:
    """Keeps the part prototypes up with an encoder that is still learning."""
    weights = fish * train.weights[:, None]
    count = train.psum(weights.sum())
    mean = train.psum(jnp.einsum("br,brkc->kc", weights, appearance)) / jnp.maximum(count, 1)
    rate = _PROTOTYPE_RATE * (count > 0)
    return parts.l2_normalise(prototypes + rate * (parts.refit(prototypes, mean) - prototypes))


def _loss(
    network: Detector,
    settings: DetectionTraining,
    variables: Variables,
    bank: PyTree,
    batch: Batch,
    train: TrainContext,
) -> tuple[Array, tuple[Variables, Batch]]:
    images, motion, targets = jax.vmap(functools.partial(_example, settings, bank))(
        train.fold(0).keys, batch
    )
    bound, size = network.bind(variables), images.shape[1:3]
    maps = bound.features(images, motion, train.fold(1))
    logits, offsets = bound.propose(maps)
    anchored = jax.vmap(losses.match_anchors, (None, 0))(anchors(size), targets)

    def choose(
        key: Array, logits: Array, offsets: Array, targets: losses.Targets
    ) -> losses.MatchedBoxes:
        proposals = best_proposals(logits, offsets, size, 2 * settings.regions)
        return losses.sample_regions(key, *proposals, targets, settings.regions)

    regions = jax.vmap(choose)(
        train.fold(2).keys, *jax.lax.stop_gradient((logits, offsets)), targets
    )
    predictions = bound.classify(maps, regions.boxes, train.fold(3))
    loss = losses.proposal_loss(logits, offsets, anchored, train)
    loss += losses.region_loss(predictions, regions, train)

    statistics = {}
    if predictions.appearance is not None:
        before = variables["parts"]["prototypes"]
        statistics["parts"] = {
            "prototypes": _follow(before, predictions.appearance, regions.fish, train)
        }
    outputs = {
        "image": ops.to_dtype(images, jnp.uint8),
        "boxes": targets.boxes,
        "labels": targets.labels,
    }
    return loss, (statistics, outputs)


def _draw(outputs: Batch) -> Rgb:
    shown = zip(*(outputs[name][:MAX_TILES] for name in ("image", "boxes", "labels")), strict=True)
    return contact_sheet(
        [draw_boxes(image, true=boxes[labels >= 0]) for image, boxes, labels in shown]
    )


def objective(network: Detector, settings: DetectionTraining, bank: PyTree) -> Objective:
    """`bank` is the fish to paste with their labels, or None."""
    return Objective(functools.partial(_loss, network, settings), _draw, bank)
