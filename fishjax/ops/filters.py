"""Linear filters."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.pixels import to_dtype, to_float


def _gaussian_matrix(length: int, sigma: Float[Array, ""]) -> Float[Array, "length length"]:
    offsets = jnp.arange(length)[:, None] - jnp.arange(length)
    exponent = -0.5 * (offsets / jnp.maximum(sigma, 1e-3)) ** 2
    return jax.nn.softmax(exponent, 1, where=exponent > -18)


def gaussian_blur(
    image: Shaped[ArrayLike, "h w *c"], sigma: Float[ArrayLike, "*xy"]
) -> Shaped[Array, "h w *c"]:
    """Blurs by `sigma` pixels: one number, or one each for x and y.

    It is two matrix products, so `sigma` may be traced and its size costs nothing. Near the border
    the weights of the pixels inside are scaled to sum to 1.
    """
    image = jnp.asarray(image)
    across, down = jnp.broadcast_to(jnp.asarray(sigma), (2,))
    rows, columns = _gaussian_matrix(image.shape[0], down), _gaussian_matrix(image.shape[1], across)
    blurred = jnp.einsum("Yy,yx...,Xx->YX...", rows, to_float(image), columns, precision="highest")
    return to_dtype(blurred, image.dtype)
