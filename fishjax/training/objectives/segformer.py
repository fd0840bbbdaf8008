"""Training a SegFormer on a teacher's pseudo-labels, and on the features of its encoder."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fishjax.models.layers import FeatureMaps, TrainContext, resize
from fishjax.models.precision import matmul
from fishjax.models.segmenter import Segmenter
from fishjax.models.variables import Variables
from fishjax.synth.compositor import FishBank
from fishjax.synth.settings import PasteSettings
from fishjax.training.loop import Batch, LossAndAux, Objective
from fishjax.training.objectives.segmentation import draw, paste_fish, segmentation_loss

_LEVELS = 1, 2, 3  # The encoder's maps that predict the teacher's features.
_FIN_WEIGHT = 3


def feature_head(network: Segmenter, components: int) -> Variables:
    """Returns the linear maps from the encoder's features to the teacher's, for training only."""
    widths = network.spec.module.widths
    return {f"level{i}": np.zeros((widths[i], components), np.float32) for i in _LEVELS}


def _feature_loss(head: Variables, maps: FeatureMaps, batch: Batch, train: TrainContext) -> Array:
    """Returns the mean squared error, leaving out pasted fish, which the teacher has not seen."""
    target = batch["features"]
    grid, components = target.shape[1:3], target.shape[-1]
    predicted = sum(
        resize(matmul(maps[i], head[f"level{i}"][:, :components]), grid) for i in _LEVELS
    )
    is_real = resize((batch["ids"] > 0).astype(jnp.float32)[..., None], grid) < 0.05
    return train.mean(jnp.mean(is_real * jnp.square(predicted - target), (1, 2, 3)))


def objective(
    network: Segmenter,
    paste: PasteSettings | None,
    bank: FishBank,
    doubt: float,
    feature_weight: float,
) -> Objective:
    """Returns the loss for `StudentBatches` with features. `params/features` is `feature_head`."""

    def loss(variables: Variables, bank: Array, batch: Batch, train: TrainContext) -> LossAndAux:
        batch = batch | paste_fish(train.fold(0).keys, batch, bank, paste, doubt)
        image, labels = batch["image"], batch["labels"]
        maps = network.apply(variables, image, train.fold(1), method="encode")
        assert isinstance(maps, tuple)
        logits, statistics = network.apply(
            variables, maps, image, train.fold(2), method="decode", mutable="batch_stats"
        )
        total = segmentation_loss(logits, labels, train, fin_weight=_FIN_WEIGHT)
        total += feature_weight * _feature_loss(variables["params"]["features"], maps, batch, train)
        outputs = {"image": image, "label": labels == 1, "found": logits > 0}
        return total, (dict(statistics), outputs)

    return Objective(loss, draw, bank)
