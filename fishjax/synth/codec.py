"""The marks that compression leaves, so that a pasted fish is no cleaner than its frame."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_BLOCK = 8
_RANKS = np.arange(_BLOCK)
_DCT = (
    np.cos(np.pi / _BLOCK * _RANKS[:, None] * (_RANKS + 0.5))
    / np.sqrt(4 + 4 * (_RANKS == 0))[:, None]
)


def compress(image: Float[Array, "h w 3"], step: Array) -> Float[Array, "h w 3"]:
    """Rounds the cosines of each 8x8 block to multiples of `step`, and of twice that for colour."""
    height, width, _ = image.shape
    padded = jnp.pad(image, ((0, -height % _BLOCK), (0, -width % _BLOCK), (0, 0)), "edge")
    blocks = padded.reshape(len(padded) // _BLOCK, _BLOCK, -1, _BLOCK, 3)
    spectrum = jnp.einsum("vy,ayxbc,ub->avxuc", _DCT, blocks, _DCT)
    grey, step = spectrum.mean(-1, keepdims=True), jnp.maximum(step, 1e-6)
    kept = jnp.round(grey / step) * step + jnp.round((spectrum - grey) / (2 * step)) * 2 * step
    blocks = jnp.einsum("vy,avxuc,ub->ayxbc", _DCT, kept, _DCT)
    return blocks.reshape(padded.shape)[:height, :width]
