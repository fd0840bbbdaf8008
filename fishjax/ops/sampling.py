"""Reading an image between its pixels."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.pixels import to_dtype, to_float


def pixel_grid(height: int, width: int) -> Float[Array, "height width 2"]:
    """The (x, y) of every pixel."""
    x, y = jnp.meshgrid(jnp.arange(width), jnp.arange(height))
    return jnp.stack([x, y], -1).astype(jnp.float32)


def sample_bilinear(
    image: Shaped[ArrayLike, "h w *c"], points: Float[ArrayLike, "... 2"]
) -> Shaped[Array, "..."]:
    """Interpolates `image` at `points`. Beyond its border the image is 0.

    >>> sample_bilinear(jnp.array([[[0.0], [1.0]]]), jnp.array([[0.25, 0.0]])).tolist()
    [[0.25]]
    """
    image, points = jnp.asarray(image), jnp.asarray(points, jnp.float32)
    height, width, *channels = image.shape
    # A border of zeros lets every corner be read with no bounds check.
    pixels = jnp.pad(image.reshape(height, width, -1), ((1, 2), (1, 2), (0, 0)))
    stride = width + 3
    pixels = pixels.reshape((height + 3) * stride, -1)
    x = jnp.clip(points[..., 0], -1, width)
    y = jnp.clip(points[..., 1], -1, height)
    left, top = jnp.floor(x), jnp.floor(y)
    across, down = (x - left)[..., None], (y - top)[..., None]
    index = (top.astype(jnp.int32) + 1) * stride + left.astype(jnp.int32) + 1

    def row(start: Array) -> Array:
        first, second = (to_float(jnp.take(pixels, start + i, 0, mode="clip")) for i in (0, 1))
        return first * (1 - across) + second * across

    result = row(index) * (1 - down) + row(index + stride) * down
    return to_dtype(result.reshape(*points.shape[:-1], *channels), image.dtype)
