"""Reading an image between its pixels."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from fishjax.ops.lowering import materialize, take
from fishjax.ops.pixels import channel, pack, to_dtype, to_float, unpack

Reader = Callable[[Array, Array], list[Array]]  # From x and y to the value of each channel.


def pixel_grid(height: int, width: int) -> Float[Array, "height width 2"]:
    """The (x, y) of every pixel."""
    x, y = jnp.meshgrid(jnp.arange(width), jnp.arange(height))
    return jnp.stack([x, y], -1).astype(jnp.float32)


def _bordered(plane: Array) -> Array:
    """With one zero before each axis, and two after. This copies rows, where a pad tests pixels."""
    return jax.lax.dynamic_update_slice(
        materialize(jnp.zeros(np.add(plane.shape, 3), plane.dtype)), plane, (1, 1)
    )


def bilinear_reader(planes: list[Array], packed: int = 0) -> Reader:
    """Interpolates planes of floats, or one of words with so many channels `packed` in them."""
    height, width = planes[0].shape
    stride = width + 3
    # A border of zeros lets every corner be read with no bounds check.
    flat = [x.ravel() for x in materialize([_bordered(x) for x in materialize(planes)])]

    def corner(index: Int[Array, "..."]) -> list[Array]:
        read = (
            materialize([take(x, index) for x in flat])
            if packed
            else [take(x, index) for x in flat]
        )
        return [channel(read[0], c) for c in range(packed)] if packed else read

    def read(x: Array, y: Array) -> list[Array]:
        x, y = jnp.clip(x, -1, width), jnp.clip(y, -1, height)
        left, top = jnp.floor(x), jnp.floor(y)
        across, down = x - left, y - top
        index = materialize((top.astype(jnp.int32) + 1) * stride + left.astype(jnp.int32) + 1)
        return [
            (a + across * (b - a)) * (1 - down) + (c + across * (d - c)) * down
            for a, b, c, d in zip(
                *(corner(index + i) for i in (0, 1, stride, stride + 1)), strict=True
            )
        ]

    return read


@jax.jit
def remap(image: Shaped[ArrayLike, "h w *c"], x: Array, y: Array) -> Shaped[Array, "..."]:
    """`sample_bilinear`, with the two coordinates apart."""
    image = jnp.asarray(image)
    pixels, shape = image.reshape(*image.shape[:2], -1), (*x.shape, *image.shape[2:])
    planes = list(jnp.moveaxis(pixels, 2, 0))
    if image.dtype == jnp.uint8 and len(planes) <= 4:
        words = pack(bilinear_reader([pack(planes)], len(planes))(x, y))
        return unpack(words, len(planes)).reshape(shape)
    found = materialize(bilinear_reader(list(map(to_float, planes)))(x, y))
    return to_dtype(jnp.stack(found, -1), image.dtype).reshape(shape)


def sample_bilinear(
    image: Shaped[ArrayLike, "h w *c"], points: Float[ArrayLike, "... 2"]
) -> Shaped[Array, "..."]:
    """Interpolates `image` at `points`. Beyond its border the image is 0.

    >>> sample_bilinear(jnp.array([[[0.0], [1.0]]]), jnp.array([[0.25, 0.0]])).tolist()
    [[0.25]]
    """
    points = jnp.asarray(points, jnp.float32)
    return remap(jnp.asarray(image), points[..., 0], points[..., 1])
