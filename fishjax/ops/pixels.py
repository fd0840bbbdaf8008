"""The two pixel formats: uint8, and float in [0, 1]."""

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Shaped


def to_float(image: Shaped[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """Gives uint8, bool or float pixels as float32 in [0, 1]."""
    image = jnp.asarray(image)
    if image.dtype == jnp.uint8:
        return image.astype(jnp.float32) / 255
    if jnp.issubdtype(image.dtype, jnp.integer):
        raise TypeError(f"An image must be uint8, or float in [0, 1], not {image.dtype}.")
    return image.astype(jnp.float32)


def to_dtype(image: Float[Array, "*shape"], dtype: DTypeLike) -> Shaped[Array, "*shape"]:
    """Undoes `to_float`, rounding to the nearest level.

    >>> to_dtype(jnp.array([0.0, 0.2, 1.5]), jnp.uint8).tolist()
    [0, 51, 255]
    """
    if dtype == jnp.uint8:
        return jnp.round(jnp.clip(image, 0, 1) * 255).astype(jnp.uint8)
    if dtype == jnp.bool_:
        return image >= 0.5
    return image.astype(dtype)
