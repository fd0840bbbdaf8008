"""Appearance vectors of single fish, from a model's encoder."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax.media import images
from fishjax.models.encoders import Encoder
from fishjax.models.layers import normalise
from fishjax.models.variables import Variables

_SIDE = 84  # Crops are resized to about this many pixels.


@functools.partial(jax.jit, static_argnums=0)
def _embed(encoder: Encoder, params: Variables, crop: images.Rgb) -> Float[Array, " d"]:
    """The second and third feature maps, pooled with most weight on the centre, where the fish is.

    They tell species apart better than DINOv2's last map, whose blocks are then not run.
    """
    maps: Any = encoder.module.apply({"params": params}, normalise(crop[None]))
    pooled = []
    for (features,) in maps[1:3]:
        weights = np.hanning(len(features) + 2)[1:-1] ** 6
        pooled.append(jax.nn.standardize(jnp.einsum("yxc,y,x->c", features, weights, weights)))
    return jnp.concatenate(pooled)


def embed_crops(
    encoder: Encoder, params: Variables, crops: list[images.Rgb]
) -> Float[np.ndarray, "n d"]:
    """A vector with mean 0 and variance 1 for each square crop. No crops give shape (0, 0)."""
    side = round(_SIDE / encoder.multiple) * encoder.multiple
    vectors = [_embed(encoder, params, images.resize(crop, (side, side))) for crop in crops]
    return np.stack(vectors) if vectors else np.zeros((0, 0), np.float32)
