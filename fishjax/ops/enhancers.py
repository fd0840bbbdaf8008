"""The enhancements by name, and their form for video."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from fishjax.ops.levels import balance, stretch
from fishjax.ops.pixels import to_float
from fishjax.ops.retina import retina_enhance
from fishjax.ops.retinex import msr, msrcr, ssr

ENHANCERS: dict[str, Callable[..., Array]] = {
    "balance": balance,
    "retina": retina_enhance,
    "stretch": stretch,
    "ssr": ssr,
    "msr": msr,
    "msrcr": msrcr,
}
POINTWISE = "balance", "stretch"  # Given its statistics, each pixel of these depends on no other.
_SETTLING_SECONDS = 2.0
_CUT = 0.08  # The median change between two frames that means another scene.


class EnhancerState(NamedTuple):
    """What the enhancement of one frame hands to that of the next."""

    statistics: list[Array]
    glimpse: Float[Array, "_ _ 3"]


def enhance_frame(
    method: str, frame: Shaped[ArrayLike, "h w 3"], memory: EnhancerState | None, seconds: ArrayLike
) -> tuple[Shaped[Array, "h w 3"], EnhancerState]:
    """Enhances a frame that comes `seconds` after the one that left `memory`, with no flicker.

    A passing fish shifts a frame's percentiles, and with them all its colours. So every
    whole-picture statistic follows a running mean, which starts afresh at a cut.
    """
    frame = jnp.asarray(frame)
    glimpse = to_float(frame[:: -(-frame.shape[0] // 24), :: -(-frame.shape[1] // 24)])
    statistics: list[Array] = []

    def hold(measured: Array) -> Array:
        if memory is not None:
            cut = jnp.median(jnp.abs(glimpse - memory.glimpse)) > _CUT
            kept = jnp.exp(-jnp.abs(seconds) / _SETTLING_SECONDS) * ~cut
            measured += kept * (memory.statistics[len(statistics)] - measured)
        statistics.append(measured)
        return measured

    return ENHANCERS[method](frame, hold=hold), EnhancerState(statistics, glimpse)


def enhance_with_statistics(
    method: str, pixels: Shaped[ArrayLike, "h w 3"], memory: EnhancerState
) -> Array:
    """Does to other pixels what a `POINTWISE` method did to the frame that left `memory`."""
    statistics = iter(memory.statistics)
    return ENHANCERS[method](pixels, hold=lambda _: next(statistics))


def enhance_batch(method: str, images: Shaped[Array, "b h w 3"]) -> Shaped[Array, "b h w 3"]:
    """Each image by its own statistics. The method `none` changes nothing."""
    return images if method == "none" else jax.lax.map(ENHANCERS[method], images)
