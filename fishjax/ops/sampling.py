"""Bilinear interpolation."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from fishjax.ops.lowering import materialize, take
from fishjax.ops.pixels import channel, pack, to_dtype, to_float, unpack

type Reader = Callable[[Array, Array], list[Array]]  # Takes x and y; returns each channel there.


def pixel_grid(height: int, width: int) -> Float[Array, "height width 2"]:
    """Returns the (x, y) of every pixel of an image of this size."""
    x, y = jnp.meshgrid(jnp.arange(width), jnp.arange(height))
    return jnp.stack([x, y], -1).astype(jnp.float32)


def _zero_padded(plane: Array) -> Array:
    """Returns `jnp.pad(plane, (1, 2))`, but faster: this copies rows, where that tests pixels."""
    zeros = materialize(jnp.zeros(np.add(plane.shape, 3), plane.dtype))
    return jax.lax.dynamic_update_slice(zeros, plane, (1, 1))


def bilinear_reader(planes: list[Array], packed: int = 0) -> Reader:
    """Returns an interpolator of float planes, or of one plane that holds `packed` channels."""
    height, width = planes[0].shape
    stride = width + 3
    # A border of zeros lets every corner be read with no bounds check.
    flat = [x.ravel() for x in materialize([_zero_padded(x) for x in materialize(planes)])]

    def corner(index: Int[Array, "..."]) -> list[Array]:
        if not packed:
            return [take(x, index) for x in flat]
        words = materialize(take(flat[0], index))
        return [channel(words, c) for c in range(packed)]

    def read(x: Array, y: Array) -> list[Array]:
        x, y = jnp.clip(x, -1, width), jnp.clip(y, -1, height)
        left, top = jnp.floor(x), jnp.floor(y)
        across, down = x - left, y - top
        index = materialize((top.astype(jnp.int32) + 1) * stride + left.astype(jnp.int32) + 1)
        corners = [corner(index + offset) for offset in (0, 1, stride, stride + 1)]
        return [
            (a + across * (b - a)) * (1 - down) + (c + across * (d - c)) * down
            for a, b, c, d in zip(*corners, strict=True)
        ]

    return read


@jax.jit
def remap(image: Shaped[ArrayLike, "h w *c"], x: Array, y: Array) -> Shaped[Array, "..."]:
    """Returns `sample_bilinear` for x and y in separate arrays."""
    image = jnp.asarray(image)
    pixels, shape = image.reshape(*image.shape[:2], -1), (*x.shape, *image.shape[2:])
    planes = list(jnp.moveaxis(pixels, 2, 0))
    if image.dtype == jnp.uint8 and len(planes) <= 4:
        words = pack(bilinear_reader([pack(planes)], len(planes))(x, y))
        return unpack(words, len(planes)).reshape(shape)
    values = materialize(bilinear_reader(list(map(to_float, planes)))(x, y))
    return to_dtype(jnp.stack(values, -1), image.dtype).reshape(shape)


def sample_bilinear(
    image: Shaped[ArrayLike, "h w *c"], points: Float[ArrayLike, "... 2"]
) -> Shaped[Array, "..."]:
    """Returns `image` interpolated at each (x, y) of `points`. Beyond its border it is 0.

    >>> sample_bilinear(jnp.array([[[0.0], [1.0]]]), jnp.array([[0.25, 0.0]])).tolist()
    [[0.25]]
    """
    points = jnp.asarray(points, jnp.float32)
    return remap(jnp.asarray(image), points[..., 0], points[..., 1])
