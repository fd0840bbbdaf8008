"""The two pixel formats: uint8, and float in [0, 1]."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Shaped, UInt8, UInt32

from fishjax.ops.lowering import materialize

Planes = Float[Array, "*channels h w"]  # Channels first, so that a CPU vectorises along the rows.


def to_float(image: Shaped[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """Gives uint8, bool or float pixels as float32 in [0, 1]."""
    image = jnp.asarray(image)
    if image.dtype == jnp.uint8:
        return image.astype(jnp.float32) / 255
    if jnp.issubdtype(image.dtype, jnp.integer):
        raise TypeError(f"An image must be uint8, or float in [0, 1], not {image.dtype}.")
    return image.astype(jnp.float32)


def _levels(image: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.round(jnp.clip(image, 0, 1) * 255)


def to_dtype(image: Float[Array, "*shape"], dtype: DTypeLike) -> Shaped[Array, "*shape"]:
    """Undoes `to_float`, rounding to the nearest level.

    >>> to_dtype(jnp.array([0.0, 0.2, 1.5]), jnp.uint8).tolist()
    [0, 51, 255]
    """
    if dtype == jnp.uint8:
        return _levels(image).astype(jnp.uint8)
    if dtype == jnp.bool_:
        return image >= 0.5
    return image.astype(dtype)


def pack(channels: Sequence[Array]) -> UInt32[Array, "*shape"]:
    """Up to four channels, as one word a pixel. A CPU then works on whole vectors of them."""
    levels = (x if x.dtype == jnp.uint8 else _levels(x).astype(jnp.int32) for x in channels)
    return functools.reduce(
        jnp.bitwise_or, (x.astype(jnp.uint32) << 8 * c for c, x in enumerate(levels))
    )


def channel(words: UInt32[Array, "*shape"], number: int) -> Float[Array, "*shape"]:
    """One of the channels that `pack` took."""
    return ((words >> 8 * number) & 255).astype(jnp.int32).astype(jnp.float32) / 255


def unpack(words: UInt32[Array, "*shape"], count: int) -> UInt8[Array, "*shape count"]:
    """All of them, side by side."""
    return (materialize(words)[..., None] >> 8 * jnp.arange(count, dtype=jnp.uint32)).astype(
        jnp.uint8
    )


def to_planes(image: Shaped[ArrayLike, "h w 3"]) -> Float[Array, "3 h w"]:
    if jnp.ndim(image) != 3 or jnp.shape(image)[2] != 3:
        raise ValueError(f"An RGB image is height x width x 3, not {jnp.shape(image)}.")
    return materialize(to_float(jnp.moveaxis(jnp.asarray(image), 2, 0)))


def from_planes(planes: Float[Array, "3 h w"], like: ArrayLike) -> Shaped[Array, "h w 3"]:
    """Undoes `to_planes(like)`, clipping to the range."""
    return jnp.moveaxis(materialize(to_dtype(jnp.clip(planes, 0, 1), jnp.result_type(like))), 0, 2)
