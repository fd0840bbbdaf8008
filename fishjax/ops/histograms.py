"""Histogram matching: Jelea 2024, equation 4."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from fishjax.ops.lowering import materialize, one_at_a_time, take, tally
from fishjax.ops.pixels import to_dtype, to_float

LEVELS = 256


def histograms(planes: Sequence[Array], mask: Bool[Array, "..."] | None) -> Int[Array, "c levels"]:
    """Returns each channel's histogram of the pixels under `mask`."""

    def histogram(x: Array) -> Array:
        level = (x if x.dtype == jnp.uint8 else to_dtype(to_float(x), jnp.uint8)).astype(jnp.int32)
        return tally(level if mask is None else jnp.where(mask, level, LEVELS), LEVELS + 1)

    return materialize(jnp.stack([histogram(x) for x in planes])[:, :LEVELS])


@jax.vmap
def matching_tables(counts: Int[Array, " levels"], target: Int[Array, " levels"]) -> Array:
    """Returns G⁻¹(H(level)), where H and G are the CDFs of `counts` and `target`."""
    sums = jnp.cumsum(jnp.stack([counts, target]), 1)
    cdf, target_cdf = materialize(sums / jnp.maximum(sums[:, -1:], 1))
    # G⁻¹ is linear between the two nearest levels that occur in the target.
    above = jnp.searchsorted(target_cdf, cdf, "right")
    previous = take(target_cdf, jnp.maximum(above - 1, 0))
    below = jnp.searchsorted(target_cdf, jnp.maximum(previous, 1e-12))
    below = jnp.minimum(below, LEVELS - 1)
    above = jnp.where(above == LEVELS, below, above)
    low, high = take(target_cdf, below), take(target_cdf, above)
    fraction = jnp.clip((cdf - low) / jnp.maximum(high - low, 1e-12), 0, 1)
    return materialize((below + fraction * (above - below)) / (LEVELS - 1))


def look_up(table: Float[Array, " n"], values: Array, start: ArrayLike = 0) -> Array:
    """Returns `values` mapped through the 256 entries of `table` from `start`, interpolated."""
    if values.dtype == jnp.uint8:
        return take(materialize(to_dtype(table, jnp.uint8)), values.astype(jnp.int32) + start)
    position = jnp.clip(to_float(values), 0, 1) * (LEVELS - 1)
    level = jnp.minimum(position.astype(jnp.int32), LEVELS - 2)
    low, high = (take(part, level + start) for part in materialize((table[:-1], table[1:])))
    return to_dtype(low + (position - level) * (high - low), values.dtype)


def _checked_mask(image: Array, mask: ArrayLike | None) -> Bool[Array, "h w"] | None:
    if mask is not None and jnp.shape(mask) not in (image.shape[:2], (*image.shape[:2], 1)):
        raise ValueError(f"A mask of shape {jnp.shape(mask)} does not fit {image.shape}.")
    return None if mask is None else jnp.asarray(mask).reshape(image.shape[:2]) != 0


@one_at_a_time
def _match(
    image: Array, reference: Array, mask: Array | None, reference_mask: Array | None
) -> Array:
    channels = range(image.shape[2])
    counts = histograms([image[..., c] for c in channels], mask)
    target = histograms([reference[..., c] for c in channels], reference_mask)
    tables = matching_tables(counts, target).ravel()
    matched = look_up(tables, image, jnp.arange(len(channels)) * LEVELS)
    if mask is not None:
        matched = jnp.where(mask[..., None], materialize(matched), image)
    if reference_mask is not None:
        matched = jnp.where(reference_mask.any(), materialize(matched), image)
    return matched


def match_histograms(
    image: Shaped[ArrayLike, "h w c"],
    reference: Shaped[ArrayLike, "rh rw c"],
    mask: Shaped[ArrayLike, "h w"] | None = None,
    reference_mask: Shaped[ArrayLike, "rh rw"] | None = None,
) -> Shaped[Array, "h w c"]:
    """Returns `image` with each channel's histogram matched to that of `reference`.

    A level v becomes G⁻¹(H(v)), where H and G are the cumulative histograms of the image and of the
    reference, in 256 bins (Jelea 2024, equation 4). If either mask is empty, nothing changes.

    Args:
        image: the image to recolour.
        reference: of any size, with the same channels.
        mask: the pixels of `image` that are counted and changed. The default is all.
        reference_mask: the pixels of `reference` that are counted. The default is all.

    >>> image, reference = jnp.uint8([[[0], [9]]]), jnp.uint8([[[200], [100]]])
    >>> match_histograms(image, reference).ravel().tolist()
    [100, 200]
    """
    source, other = (jnp.atleast_3d(jnp.asarray(x)) for x in (image, reference))
    if source.shape[2] != other.shape[2]:
        raise ValueError(f"{jnp.shape(image)} and {jnp.shape(reference)} differ in their channels.")
    masks = _checked_mask(source, mask), _checked_mask(other, reference_mask)
    return _match(source, other, *masks).reshape(jnp.shape(image))
