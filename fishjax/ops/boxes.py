"""Boxes, as (x, y, width, height) in pixels from the top-left corner."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int


def mask_box(mask: Bool[ArrayLike, "h w"]) -> Int[Array, "4"]:
    """The tightest box around a mask, or zeros if it is empty.

    >>> mask_box(jnp.zeros((4, 6), bool).at[1:3, 2:5].set(True)).tolist()
    [2, 1, 3, 2]
    """
    columns, rows = jnp.any(mask, 0), jnp.any(mask, 1)
    x, y = jnp.argmax(columns), jnp.argmax(rows)
    right, bottom = len(columns) - jnp.argmax(columns[::-1]), len(rows) - jnp.argmax(rows[::-1])
    return jnp.stack([x, y, right - x, bottom - y]) * rows.any()
