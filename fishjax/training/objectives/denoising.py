"""The denoising autoencoder's objective: Chen 2022, equation 15."""

import jax
import jax.numpy as jnp

from fishjax import ops
from fishjax.models.layers import TrainContext
from fishjax.models.self_supervised import Autoencoder
from fishjax.models.variables import Variables
from fishjax.training.loop import Batch, LossAndAux, Objective
from fishjax.viz.drawing import MAX_TILES, contact_sheet

_MASKED, _L1_WEIGHT = 0.3, 1e-6


def objective(network: Autoencoder) -> Objective:
    """Returns the squared error of restoring masked pixels, plus an L1 penalty on the encoder."""

    def loss(variables: Variables, _: None, batch: Batch, train: TrainContext) -> LossAndAux:
        clean = ops.to_float(batch["image"])
        keep = jax.vmap(lambda k: jax.random.bernoulli(k, 1 - _MASKED, clean.shape[1:]))(train.keys)
        restored = jnp.asarray(network.apply(variables, clean * keep))
        error = train.mean(0.5 * jnp.square(clean - restored).mean((1, 2, 3)))
        l1 = sum(jnp.abs(x).sum() for x in jax.tree.leaves(variables["params"]["encoder"]))
        strip = ops.to_dtype(jnp.concatenate([clean, clean * keep, restored], 2), jnp.uint8)
        return error + _L1_WEIGHT * l1, ({}, {"strip": strip})

    return Objective(loss, lambda outputs: contact_sheet(list(outputs["strip"][:MAX_TILES])))
