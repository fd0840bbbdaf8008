"""Training the student on its teacher's pseudo-labels, with new fish pasted at every step."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from fishjax.models.layers import TrainContext, resize
from fishjax.models.student import Student
from fishjax.models.variables import Variables
from fishjax.synth.compositor import FishBank
from fishjax.synth.settings import PasteSettings
from fishjax.training.loop import Batch, LossAndAux, Objective
from fishjax.training.objectives.segmentation import IGNORED, draw, paste_fish, segmentation_loss

_REAL = 255  # All real fish share this id, because a pseudo-label does not separate them.
_SEAM_WEIGHT = 0.3


def seams(ids: Int[Array, "b h w"]) -> Bool[Array, "b h w"]:
    """Returns the fish pixels that touch a pixel of another fish."""

    def max_pool(x: Array) -> Array:
        return jax.lax.reduce_window(x, jnp.int32(0), jax.lax.max, (1, 3, 3), (1, 1, 1), "SAME")

    ids = ids.astype(jnp.int32)
    flipped = jnp.where(ids > 0, _REAL + 1 - ids, 0)
    return (ids > 0) & ((max_pool(ids) > ids) | (max_pool(flipped) > flipped))


def objective(
    network: Student,
    paste: PasteSettings | None,
    bank: FishBank | None,
    doubt: float,
    fin_weight: float,
) -> Objective:
    """Returns the segmentation loss of fish and of `seams`, for `StudentBatches`."""

    def loss(variables: Variables, bank: Array, batch: Batch, train: TrainContext) -> LossAndAux:
        pasted = paste_fish(train.fold(0).keys, batch, bank, paste, doubt)
        image, fish = pasted["image"], pasted["labels"] == 1
        logits = network.apply(variables, image, batch["plate"], batch["plated"], train.fold(1))
        assert isinstance(logits, Array)
        found = resize(logits[..., :1], fish.shape[1:])[..., 0]
        total = segmentation_loss(found, pasted["labels"], train, fin_weight=fin_weight)

        ids = jnp.where(fish & (pasted["ids"] == 0), _REAL, pasted["ids"])[:, ::2, ::2]
        seam_labels = jnp.where(ids > 0, seams(ids), IGNORED)
        total += _SEAM_WEIGHT * segmentation_loss(logits[..., 1], seam_labels, train)
        return total, ({}, {"image": image, "label": fish, "found": found > 0})

    return Objective(loss, draw, bank)
