"""The marks that compression leaves, so that a pasted fish is no cleaner than its frame."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

BLOCK = 8
_RANKS = np.arange(BLOCK)
_DCT = (
    np.cos(np.pi / BLOCK * _RANKS[:, None] * (_RANKS + 0.5))
    / np.sqrt(4 + 4 * (_RANKS == 0))[:, None]
)


def compress(planes: Float[Array, "3 h w"], step: Array) -> Float[Array, "3 h w"]:
    """Rounds the cosines of each 8x8 block to multiples of `step`, and of twice that for colour."""
    down, across = (jnp.asarray(np.kron(np.eye(side // BLOCK), _DCT)) for side in planes.shape[1:])
    spectrum = down @ (planes @ across.T)
    grey, step = (spectrum[0] + spectrum[1] + spectrum[2]) / 3, jnp.maximum(step, 1e-6)
    coarse = jnp.round(grey / step) * step + jnp.round((spectrum - grey) / (2 * step)) * 2 * step
    return down.T @ (coarse @ across)
