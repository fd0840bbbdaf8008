"""Enhancing pictures of any size, with as little compiling as the method allows."""

import functools

import jax
import numpy as np

from fishjax.media.images import Rgb
from fishjax.ops import enhancers
from fishjax.ops.enhancers import EnhancerState

_BLOCK = 512, 512, 3
_PIXELS = _BLOCK[0] * _BLOCK[1]

_frame = jax.jit(enhancers.enhance_frame, static_argnums=0)
_like = jax.jit(enhancers.enhance_with_statistics, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _measured(
    method: str, sample: Rgb, memory: EnhancerState | None, seconds: float
) -> EnhancerState:
    return enhancers.enhance_frame(method, sample, memory, seconds)[1]


def enhanced(
    method: str, image: Rgb, memory: EnhancerState | None = None, seconds: float = 0.0
) -> tuple[Rgb, EnhancerState]:
    """As `ops.enhance_frame`. A pointwise method measures a sample, then works in blocks."""
    if method not in enhancers.POINTWISE:
        result, memory = _frame(method, image, memory, seconds)
        return np.asarray(result), memory
    pixels = image.reshape(-1, 3)
    sample = np.take(pixels, np.arange(_PIXELS) * len(pixels) // _PIXELS, 0)
    memory = _measured(method, sample.reshape(_BLOCK), memory, seconds)
    blocks = np.pad(pixels, ((0, -len(pixels) % _PIXELS), (0, 0))).reshape(-1, *_BLOCK)
    result = np.concatenate([_like(method, block, memory) for block in blocks])
    return result.reshape(-1, 3)[: len(pixels)].reshape(image.shape), memory
