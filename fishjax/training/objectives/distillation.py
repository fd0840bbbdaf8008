"""Training the student: on its teacher's labels, with fresh fish pasted at every step."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from fishjax import ops
from fishjax.models.layers import TrainContext, resize
from fishjax.models.student import Student
from fishjax.models.variables import Variables
from fishjax.synth.compositor import FishBank, composite_batch
from fishjax.synth.settings import PasteSettings
from fishjax.training.loop import Batch, Objective
from fishjax.training.objectives.segmentation import IGNORED, draw, pixel_labels, segmentation_loss

_REAL = 255  # The id of every real fish: no label tells those apart.
_SEAM_WEIGHT = 0.3


def seams(ids: Int[Array, "b h w"]) -> Bool[Array, "b h w"]:
    """The fish pixels that have another fish's beside them."""

    def highest(x: Array) -> Array:
        return jax.lax.reduce_window(x, jnp.int32(0), jax.lax.max, (1, 3, 3), (1, 1, 1), "SAME")

    ids = ids.astype(jnp.int32)
    flipped = jnp.where(ids > 0, _REAL + 1 - ids, 0)
    return (ids > 0) & ((highest(ids) > ids) | (highest(flipped) > flipped))


def _loss(
    network: Student,
    paste: PasteSettings | None,
    doubt: float,
    fin_weight: float,
    variables: Variables,
    bank: Array,
    batch: Batch,
    train: TrainContext,
) -> tuple[Array, tuple[Variables, Batch]]:
    image, confidence = batch["frame"], ops.to_float(batch["confidence"])
    fish, ids = confidence > 0.5, jnp.zeros(confidence.shape, jnp.uint8)
    if paste:
        made = composite_batch(train.fold(0).keys, image, confidence, bank, paste, batch["span"])
        image, fish, ids = made[:3]
    logits = network.apply(variables, image, batch["plate"], batch["plated"], train.fold(1))
    assert isinstance(logits, Array)
    found = resize(logits[..., :1], fish.shape[1:])[..., 0]
    loss = segmentation_loss(
        found, pixel_labels(fish, confidence, doubt), train, fin_weight=fin_weight
    )

    ids = jnp.where(fish & (ids == 0), _REAL, ids)[:, ::2, ::2]
    parted = jnp.where(ids > 0, seams(ids), IGNORED)
    loss += _SEAM_WEIGHT * segmentation_loss(logits[..., 1], parted, train)
    return loss, ({}, {"image": image, "label": fish, "found": found > 0})


def objective(
    network: Student,
    paste: PasteSettings | None,
    bank: FishBank | None,
    doubt: float,
    fin_weight: float,
) -> Objective:
    """For batches of `StudentBatches`."""
    return Objective(functools.partial(_loss, network, paste, doubt, fin_weight), draw, bank)
