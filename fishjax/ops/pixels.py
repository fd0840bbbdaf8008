"""The two pixel formats: uint8, and float in [0, 1]."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Shaped, UInt8, UInt32

from fishjax.ops.lowering import materialize

type Planes = Float[Array, "*channels h w"]  # Channels first, so that a CPU vectorises along rows.


def to_float(image: Shaped[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """Returns uint8, bool or float pixels as float32. Only uint8 is scaled, by 1/255."""
    image = jnp.asarray(image)
    if image.dtype == jnp.uint8:
        return image.astype(jnp.float32) / 255
    if jnp.issubdtype(image.dtype, jnp.integer):
        raise TypeError(f"An image must be uint8, or float in [0, 1], not {image.dtype}.")
    return image.astype(jnp.float32)


def _levels(image: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.round(jnp.clip(image, 0, 1) * 255)


def to_dtype(image: Float[Array, "*shape"], dtype: DTypeLike) -> Shaped[Array, "*shape"]:
    """Returns float pixels as `dtype`: uint8 is round(255 x), clipped, and bool is x >= 0.5.

    >>> to_dtype(jnp.array([0.0, 0.2, 1.5]), jnp.uint8).tolist()
    [0, 51, 255]
    """
    if dtype == jnp.uint8:
        return _levels(image).astype(jnp.uint8)
    if dtype == jnp.bool_:
        return image >= 0.5
    return image.astype(dtype)


def pack(channels: Sequence[Array]) -> UInt32[Array, "*shape"]:
    """Returns up to four 8-bit channels as one uint32 a pixel, which a CPU can vectorise."""
    levels = (x if x.dtype == jnp.uint8 else _levels(x).astype(jnp.int32) for x in channels)
    shifted = (x.astype(jnp.uint32) << 8 * c for c, x in enumerate(levels))
    return functools.reduce(jnp.bitwise_or, shifted)


def channel(words: UInt32[Array, "*shape"], number: int) -> Float[Array, "*shape"]:
    """Returns one channel of packed pixels, as floats in [0, 1]."""
    return ((words >> 8 * number) & 255).astype(jnp.int32).astype(jnp.float32) / 255


def unpack(words: UInt32[Array, "*shape"], count: int) -> UInt8[Array, "*shape count"]:
    """Returns the first `count` channels of packed pixels, on a last axis."""
    shifts = 8 * jnp.arange(count, dtype=jnp.uint32)
    return (materialize(words)[..., None] >> shifts).astype(jnp.uint8)


def to_planes(image: Shaped[ArrayLike, "h w 3"]) -> Float[Array, "3 h w"]:
    if jnp.ndim(image) != 3 or jnp.shape(image)[2] != 3:
        raise ValueError(f"An RGB image is height x width x 3, not {jnp.shape(image)}.")
    return materialize(to_float(jnp.moveaxis(jnp.asarray(image), 2, 0)))


def from_planes(planes: Float[Array, "3 h w"], like: ArrayLike) -> Shaped[Array, "h w 3"]:
    """Returns the planes, clipped to [0, 1], in the layout and dtype of the image `like`."""
    return jnp.moveaxis(materialize(to_dtype(jnp.clip(planes, 0, 1), jnp.result_type(like))), 0, 2)
