"""The enhancement methods by name, applied to video and to batches."""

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
POINTWISE = "balance", "stretch"  # Given their statistics, these map each pixel on its own.
_TIME_CONSTANT = 2.0  # Seconds, of the running mean.
_SCENE_CUT = 0.08  # A larger median change between two frames is a cut.


class EnhancerState(NamedTuple):
    """What `enhance_frame` carries from one frame to the next."""

    statistics: list[Array]
    thumbnail: Float[Array, "_ _ 3"]


def enhance_frame(
    method: str, frame: Shaped[ArrayLike, "h w 3"], memory: EnhancerState | None, seconds: ArrayLike
) -> tuple[Shaped[Array, "h w 3"], EnhancerState]:
    """Returns a video frame enhanced without flicker, and the state to pass with the next frame.

    A passing fish shifts a frame's percentiles, and so all its colours. Each whole-image statistic
    s is therefore replaced by s + exp(-seconds / 2) (previous - s), except just after a cut.

    Args:
        method: a key of `ENHANCERS`.
        frame: an RGB image.
        memory: the state returned for the previous frame, or None for the first.
        seconds: the time since that frame.
    """
    frame = jnp.asarray(frame)
    thumbnail = to_float(frame[:: -(-frame.shape[0] // 24), :: -(-frame.shape[1] // 24)])
    statistics: list[Array] = []

    def hold(measured: Array) -> Array:
        if memory is not None:
            cut = jnp.median(jnp.abs(thumbnail - memory.thumbnail)) > _SCENE_CUT
            momentum = jnp.exp(-jnp.abs(seconds) / _TIME_CONSTANT) * ~cut
            measured += momentum * (memory.statistics[len(statistics)] - measured)
        statistics.append(measured)
        return measured

    return ENHANCERS[method](frame, hold=hold), EnhancerState(statistics, thumbnail)


def enhance_with_statistics(
    method: str, pixels: Shaped[ArrayLike, "h w 3"], memory: EnhancerState
) -> Array:
    """Returns `pixels` enhanced by a `POINTWISE` method, with the statistics in `memory`."""
    statistics = iter(memory.statistics)
    return ENHANCERS[method](pixels, hold=lambda _: next(statistics))


def enhance_batch(method: str, images: Shaped[ArrayLike, "b h w 3"]) -> Shaped[Array, "b h w 3"]:
    """Returns each image enhanced on its own by `method`: a key of `ENHANCERS`, or `none`."""
    return jnp.asarray(images) if method == "none" else jax.lax.map(ENHANCERS[method], images)
