"""JPEG-like compression artefacts, so that a pasted fish is no cleaner than its frame."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

BLOCK = 8
_K = np.arange(BLOCK)[:, None]
_DCT = np.cos(np.pi / BLOCK * _K * (_K.T + 0.5)) / np.sqrt(4 + 4 * (_K == 0))


def compress(planes: Float[Array, "3 h w"], step: Array) -> Float[Array, "3 h w"]:
    """Returns the image with its 8x8 DCT quantised: luma by `step`, and chroma by twice that."""
    down, across = (jnp.asarray(np.kron(np.eye(side // BLOCK), _DCT)) for side in planes.shape[1:])
    spectrum = down @ (planes @ across.T)
    grey, step = (spectrum[0] + spectrum[1] + spectrum[2]) / 3, jnp.maximum(step, 1e-6)
    coarse = jnp.round(grey / step) * step + jnp.round((spectrum - grey) / (2 * step)) * 2 * step
    return down.T @ (coarse @ across)
