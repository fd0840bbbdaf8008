"""Histogram matching: Jelea 2024, equation 4."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from fishjax.ops.lowering import materialize, one_at_a_time, take, tally
from fishjax.ops.pixels import to_dtype, to_float

LEVELS = 256


def histograms(planes: Sequence[Array], mask: Bool[Array, "..."] | None) -> Int[Array, "c levels"]:
    """Of the pixels under `mask`, for each channel."""

    def one(x: Array) -> Array:
        level = (x if x.dtype == jnp.uint8 else to_dtype(to_float(x), jnp.uint8)).astype(jnp.int32)
        return tally(level if mask is None else jnp.where(mask, level, LEVELS), LEVELS + 1)

    return materialize(jnp.stack([one(x) for x in planes])[:, :LEVELS])


@jax.vmap
def matching_tables(counts: Int[Array, " levels"], wanted: Int[Array, " levels"]) -> Array:
    """G⁻¹(H(level)) for each channel. G⁻¹ runs straight between the levels that are `wanted`."""
    sums = jnp.cumsum(jnp.stack([counts, wanted]), 1)
    share, goal = materialize(sums / jnp.maximum(sums[:, -1:], 1))
    # The first level at which G passes a share is one that is wanted, and so is the first that has
    # the value of G before it.
    above = jnp.searchsorted(goal, share, "right")
    below = jnp.searchsorted(goal, jnp.maximum(take(goal, jnp.maximum(above - 1, 0)), 1e-12))
    below = jnp.minimum(below, LEVELS - 1)
    above = jnp.where(above == LEVELS, below, above)
    low, high = take(goal, below), take(goal, above)
    along = jnp.clip((share - low) / jnp.maximum(high - low, 1e-12), 0, 1)
    return materialize((below + along * (above - below)) / (LEVELS - 1))


def look_up(table: Float[Array, " n"], values: Array, start: ArrayLike = 0) -> Array:
    """Takes `values` through the 256 levels of `table` from `start`. Floats are interpolated."""
    if values.dtype == jnp.uint8:
        return take(materialize(to_dtype(table, jnp.uint8)), values.astype(jnp.int32) + start)
    position = jnp.clip(to_float(values), 0, 1) * (LEVELS - 1)
    level = jnp.minimum(position.astype(jnp.int32), LEVELS - 2)
    low, high = (take(part, level + start) for part in materialize((table[:-1], table[1:])))
    return to_dtype(low + (position - level) * (high - low), values.dtype)


def _mask(image: Array, mask: ArrayLike | None) -> Bool[Array, "h w"] | None:
    if mask is not None and jnp.shape(mask) not in (image.shape[:2], (*image.shape[:2], 1)):
        raise ValueError(f"A mask of shape {jnp.shape(mask)} does not fit {image.shape}.")
    return None if mask is None else jnp.asarray(mask).reshape(image.shape[:2]) != 0


@one_at_a_time
def _match(image: Array, reference: Array, chosen: Array | None, counted: Array | None) -> Array:
    channels = range(image.shape[2])
    counts = histograms([image[..., c] for c in channels], chosen)
    wanted = histograms([reference[..., c] for c in channels], counted)
    tables = matching_tables(counts, wanted).ravel()
    matched = look_up(tables, image, jnp.arange(len(channels)) * LEVELS)
    if chosen is not None:
        matched = jnp.where(chosen[..., None], materialize(matched), image)
    return matched if counted is None else jnp.where(counted.any(), materialize(matched), image)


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
    own, other = (jnp.atleast_3d(jnp.asarray(x)) for x in (image, reference))
    if own.shape[2] != other.shape[2]:
        raise ValueError(f"{jnp.shape(image)} and {jnp.shape(reference)} differ in their channels.")
    matched = _match(own, other, _mask(own, mask), _mask(other, reference_mask))
    return matched.reshape(jnp.shape(image))
