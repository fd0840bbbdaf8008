"""A feature pyramid at strides 4, 8 and 16, over any encoder."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax.models.layers import FeatureMaps, resize
from fishjax.models.precision import Dense
from fishjax.ops.lowering import materialize

STRIDES = 4, 8, 16
_MOTION_WIDTHS = 16, 32, 48


class MotionEncoder(nn.Module):
    """Encodes a frame minus its plate. It has no biases, so no motion gives zero features."""

    @nn.compact
    def __call__(self, motion: Float[Array, "b h w 3"]) -> FeatureMaps:
        x, maps = jnp.tanh(5 * motion), []
        for level, width in enumerate(_MOTION_WIDTHS):
            side, stride = (3, 2) if level else (4, 4)
            x = nn.relu(nn.Conv(width, (side, side), stride, use_bias=False)(x))
            maps.append(x)
        return tuple(maps)


class Pyramid(nn.Module):
    """The top-down pathway of an FPN (Lin et al. 2017), with motion added to its laterals."""

    width: int

    @nn.compact
    def __call__(
        self, maps: FeatureMaps, motion: FeatureMaps, size: tuple[int, ...]
    ) -> FeatureMaps:
        levels: dict[int, Array] = {}
        x = None
        for index in reversed(range(len(maps))):
            level = min(index, len(STRIDES) - 1)
            shape = tuple(-(-side // STRIDES[level]) for side in size)
            lateral = materialize(nn.standardize(maps[index], epsilon=1e-3))
            lateral = resize(Dense(self.width, name=f"lateral{index}")(lateral), shape)
            if motion and index == level:
                lateral += Dense(self.width, use_bias=False, name=f"motion{level}")(motion[level])
            x = levels[level] = lateral if x is None else lateral + resize(x, shape)
        scaled = (levels[level] / (len(STRIDES) - level) ** 0.5 for level in sorted(levels))
        return materialize(tuple(scaled))
