"""The detector's objective: copy-paste and colour augmentation, then Faster R-CNN's losses."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fishjax import ops
from fishjax.media.images import Rgb
from fishjax.models import parts
from fishjax.models.detector import Detector, anchors, best_proposals
from fishjax.models.layers import TrainContext, l2_normalise
from fishjax.models.variables import Variables
from fishjax.structures import UNKNOWN
from fishjax.synth.compositor import composite
from fishjax.synth.procedural import log_uniform, sometimes, uniform_sampler
from fishjax.synth.settings import PasteSettings
from fishjax.training.batches.detector import PADDING
from fishjax.training.loop import Batch, LossAndAux, Objective
from fishjax.training.objectives import detection_loss as losses
from fishjax.viz.drawing import MAX_TILES, contact_sheet, draw_boxes

_PROTOTYPE_RATE = 0.01


@dataclasses.dataclass(frozen=True)
class DetectionTraining:
    """How the detector is trained.

    Attributes:
        paste: how cut-outs of each species are pasted, or None to paste nothing.
        relight: the strength of random changes of colour, haze and focus.
        layout_side: the image's longer side in Chen 2022's equation 25, or 0 to leave K at 1.
        regions: the number of boxes in each crop that the RoI head is trained on.
    """

    paste: PasteSettings | None
    relight: float
    layout_side: int
    regions: int


def _colour_jitter(key: PRNGKeyArray, image: Float[Array, "h w 3"], strength: float) -> Array:
    """Returns the image with a random tint, saturation, haze and blur."""
    draw = uniform_sampler(key, 16)
    tint = jnp.stack([log_uniform(draw, 0.8, 1.25) for _ in "rgb"]) * log_uniform(draw, 0.7, 1.35)
    grey = sum(jnp.split(image, 3, -1)) / 3
    x = (grey + log_uniform(draw, 0.6, 1.6) ** strength * (image - grey)) * tint**strength
    x += strength * draw(-0.4, 0.4) * (draw(0.3, 0.6) * tint - x)
    return jnp.clip(ops.gaussian_blur(x, strength * sometimes(draw, 0.3, 0.3, 1.3)), 0, 1)


def _example(
    settings: DetectionTraining, bank: PyTree, key: PRNGKeyArray, crop: Batch
) -> tuple[Array, Array, losses.Targets]:
    """Returns one crop's augmented image, its motion and its targets."""
    paste_key, light_key = jax.random.split(key)
    frame, boxes, labels = crop["frame"], crop["boxes"], crop["labels"]
    exact = labels >= 0
    if settings.paste:
        fish, species = bank
        made = composite(paste_key, frame, jnp.zeros(frame.shape[:2]), fish, settings.paste)
        frame, pasted = made.image, made.boxes.astype(jnp.float32)
        names = jnp.where(pasted[:, 2:].min(1) > 0, species[made.sources], PADDING)
        boxes, labels = jnp.concatenate([boxes, pasted]), jnp.concatenate([labels, names])
        exact = jnp.pad(exact, (0, len(pasted)))
        order = jnp.arange(len(boxes))
        in_front = order[:, None] < order[-len(pasted) :]
        occluded = jnp.sum(ops.box_iou(boxes, pasted, True) * in_front, 1) > 0.5
        labels = jnp.where(occluded & (labels >= 0), UNKNOWN, labels)
    image = ops.to_float(frame)
    motion = (image - ops.to_float(crop["plate"])) * crop["plated"]
    if settings.relight:
        image = _colour_jitter(light_key, image, settings.relight)
    weights = jnp.ones(len(boxes))
    if settings.layout_side:
        weights = losses.layout_weights(boxes, labels >= 0, settings.layout_side)
    return image, motion, losses.Targets(boxes, labels, exact, weights)


def _update_prototypes(
    prototypes: Array, appearance: Array, fish: Array, train: TrainContext
) -> Array:
    """Returns a moving average of the part prototypes, as the encoder is still changing."""
    weights = fish * train.weights[:, None]
    count = train.psum(weights.sum())
    mean = train.psum(jnp.einsum("br,brkc->kc", weights, appearance)) / jnp.maximum(count, 1)
    rate = _PROTOTYPE_RATE * (count > 0)
    return l2_normalise(prototypes + rate * (parts.refit(prototypes, mean) - prototypes))


def _draw(outputs: Batch) -> Rgb:
    rows = zip(*(outputs[name][:MAX_TILES] for name in ("image", "boxes", "labels")), strict=True)
    tiles = [draw_boxes(image, true=boxes[labels >= 0]) for image, boxes, labels in rows]
    return contact_sheet(tiles)


def objective(network: Detector, settings: DetectionTraining, bank: PyTree) -> Objective:
    """Returns the sum of both stages' losses. `bank` is the result of `species_bank`, or None."""

    def loss(variables: Variables, bank: PyTree, batch: Batch, train: TrainContext) -> LossAndAux:
        augment = jax.vmap(functools.partial(_example, settings, bank))
        images, motion, targets = augment(train.fold(0).keys, batch)
        bound, size, count = network.bind(variables), images.shape[1:3], settings.regions
        maps = bound.features(images, motion, train.fold(1))
        logits, offsets = bound.propose(maps)
        matched = jax.vmap(losses.match_anchors, (None, 0))(anchors(size), targets)

        @jax.vmap
        def sample(key: Array, rpn: tuple[Array, Array], true: PyTree) -> losses.MatchedBoxes:
            boxes, valid = best_proposals(*rpn, size, 2 * count, network.head.proposal_nms_iou)
            return losses.sample_regions(key, boxes, valid, true, count)

        regions = sample(train.fold(2).keys, jax.lax.stop_gradient((logits, offsets)), targets)
        predicted = bound.classify(maps, regions.boxes, train.fold(3))
        total = losses.proposal_loss(logits, offsets, matched, train)
        total += losses.region_loss(predicted, regions, train)

        statistics = {}
        if predicted.appearance is not None:
            before = variables["parts"]["prototypes"]
            after = _update_prototypes(before, predicted.appearance, regions.fish, train)
            statistics["parts"] = {"prototypes": after}
        return total, (statistics, targets._asdict() | {"image": ops.to_dtype(images, jnp.uint8)})

    return Objective(loss, _draw, bank)
