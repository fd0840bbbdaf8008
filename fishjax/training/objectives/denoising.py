"""The denoising autoencoder's objective: Chen 2022, equation 15."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fishjax import ops
from fishjax.media.images import Rgb
from fishjax.models.layers import TrainContext
from fishjax.models.self_supervised import Autoencoder
from fishjax.models.variables import Variables
from fishjax.training.loop import Batch, Objective
from fishjax.viz.drawing import MAX_TILES, contact_sheet

_ZEROED, _SPARSITY = 0.3, 1e-6


def _loss(
    network: Autoencoder, variables: Variables, _: None, batch: Batch, train: TrainContext
) -> tuple[Array, tuple[Variables, Batch]]:
    clean = ops.to_float(batch["image"])
    noisy = clean * jax.vmap(lambda k: jax.random.bernoulli(k, 1 - _ZEROED, clean.shape[1:]))(
        train.keys
    )
    rebuilt = jnp.asarray(network.apply(variables, noisy))
    error = train.mean(0.5 * jnp.square(clean - rebuilt).mean((1, 2, 3)))
    size = sum(jnp.abs(x).sum() for x in jax.tree.leaves(variables["params"]["encoder"]))
    strip = ops.to_dtype(jnp.concatenate([clean, noisy, rebuilt], 2), jnp.uint8)
    return error + _SPARSITY * size, ({}, {"strip": strip})


def _draw(outputs: Batch) -> Rgb:
    """Each crop as it is, corrupted, and rebuilt."""
    return contact_sheet(list(np.asarray(outputs["strip"][:MAX_TILES])))


def objective(network: Autoencoder) -> Objective:
    return Objective(functools.partial(_loss, network), _draw)
