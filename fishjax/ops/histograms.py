"""Histogram matching: Jelea 2024, equation 4."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from fishjax.ops.pixels import to_dtype, to_float

_LEVELS = 256


def _starts(channels: int) -> Int[Array, " c"]:
    """Where each channel's levels begin in one flat table, which XLA indexes faster."""
    return jnp.arange(channels) * _LEVELS


def _histograms(values: Float[Array, "n c"], mask: Bool[Array, " n"]) -> Int[Array, "c levels"]:
    places = to_dtype(values, jnp.uint8) + _starts(values.shape[1])
    counts = jnp.broadcast_to(mask[:, None], places.shape).astype(jnp.int32)
    flat = jnp.zeros(values.shape[1] * _LEVELS, jnp.int32).at[places.ravel()]
    return flat.add(counts.ravel(), mode="promise_in_bounds").reshape(-1, _LEVELS)


def _table(counts: Int[Array, " levels"], wanted: Int[Array, " levels"]) -> Float[Array, " levels"]:
    """G⁻¹(H(level)), where G⁻¹ runs straight between the levels that the reference holds."""
    share, goal = (jnp.cumsum(c) / jnp.maximum(c.sum(), 1) for c in (counts, wanted))
    levels, held = jnp.arange(_LEVELS), wanted > 0
    below = jnp.max(jnp.where(held & (goal <= share[:, None]), levels, jnp.argmax(held)), 1)
    above = jnp.min(jnp.where(held & (goal > share[:, None]), levels, _LEVELS), 1)
    above = jnp.where(above == _LEVELS, below, above)
    along = (share - goal[below]) / jnp.maximum(goal[above] - goal[below], 1e-12)
    return (below + jnp.clip(along, 0, 1) * (above - below)) / (_LEVELS - 1)


def _look_up(tables: Float[Array, "c levels"], values: Float[Array, "n c"]) -> Float[Array, "n c"]:
    position = jnp.clip(values, 0, 1) * (_LEVELS - 1)
    level = position.astype(jnp.int32)
    lines = jnp.stack([tables, jnp.diff(tables, append=tables[:, -1:])], -1).reshape(-1, 2)
    line = jnp.take(lines, level + _starts(len(tables)), 0, mode="clip")
    return line[..., 0] + (position - level) * line[..., 1]


def _pixels(image: Array, mask: ArrayLike | None) -> tuple[Float[Array, "n c"], Bool[Array, " n"]]:
    count = image.shape[0] * image.shape[1]
    if mask is None:
        mask = jnp.ones(image.shape[:2], bool)
    if jnp.shape(mask) not in (image.shape[:2], (*image.shape[:2], 1)):
        raise ValueError(f"A mask of shape {jnp.shape(mask)} does not fit {image.shape}.")
    return to_float(image).reshape(count, -1), jnp.asarray(mask).reshape(count) != 0


def match_histograms(
    image: Shaped[ArrayLike, "h w c"],
    reference: Shaped[ArrayLike, "rh rw c"],
    mask: Shaped[ArrayLike, "h w"] | None = None,
    reference_mask: Shaped[ArrayLike, "rh rw"] | None = None,
) -> Shaped[Array, "h w c"]:
    """Gives each channel of `image` the histogram of that channel of `reference`, in 256 bins.

    Only the pixels under `mask` are counted and changed, and only those under `reference_mask`
    are counted. If either mask is empty, the image comes back as it was.

    >>> image, reference = jnp.uint8([[[0], [9]]]), jnp.uint8([[[200], [100]]])
    >>> match_histograms(image, reference).ravel().tolist()
    [100, 200]
    """
    image = jnp.asarray(image)
    values, chosen = _pixels(image, mask)
    wanted, counted = _pixels(jnp.asarray(reference), reference_mask)
    if values.shape[1] != wanted.shape[1]:
        raise ValueError(f"{image.shape} and {jnp.shape(reference)} differ in their channels.")

    tables = jax.vmap(_table)(_histograms(values, chosen), _histograms(wanted, counted))
    matched = to_dtype(_look_up(tables, values), image.dtype)
    changed = chosen[:, None] & counted.any()
    return jnp.where(changed, matched, image.reshape(values.shape)).reshape(image.shape)
