"""Enhancing pictures of any size. Pointwise methods are compiled once, for a fixed block."""

import functools

import jax
import numpy as np

from fishjax.media.images import Rgb
from fishjax.ops import enhancers
from fishjax.ops.enhancers import EnhancerState

_BLOCK = 512, 512, 3
_PIXELS = _BLOCK[0] * _BLOCK[1]

_enhance_frame = jax.jit(enhancers.enhance_frame, static_argnums=0)
_enhance_like = jax.jit(enhancers.enhance_with_statistics, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _statistics(
    method: str, sample: Rgb, state: EnhancerState | None, seconds: float
) -> EnhancerState:
    return enhancers.enhance_frame(method, sample, state, seconds)[1]


def enhance_image(
    method: str, image: Rgb, state: EnhancerState | None = None, seconds: float = 0.0
) -> tuple[Rgb, EnhancerState]:
    """As `ops.enhance_frame`. A pointwise method measures a sample, then works in blocks."""
    if method not in enhancers.POINTWISE:
        result, state = _enhance_frame(method, image, state, seconds)
        return np.asarray(result), state
    pixels = image.reshape(-1, 3)
    sample = np.take(pixels, np.arange(_PIXELS) * len(pixels) // _PIXELS, 0)
    state = _statistics(method, sample.reshape(_BLOCK), state, seconds)
    blocks = np.pad(pixels, ((0, -len(pixels) % _PIXELS), (0, 0))).reshape(-1, *_BLOCK)
    result = np.concatenate([_enhance_like(method, block, state) for block in blocks])
    return result.reshape(-1, 3)[: len(pixels)].reshape(image.shape), state
