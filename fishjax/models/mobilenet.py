"""MobileNetV3-Large (Howard et al. 2019), cut off at stride 16 because fish are small."""

from collections.abc import Callable

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from fishjax.models.depthwise import depthwise
from fishjax.models.layers import FeatureMaps, TrainContext
from fishjax.models.precision import matmul

# For each block: kernel side, stride, inner width, squeezed width or 0, output width.
_STAGES = (
    ((3, 1, 16, 0, 16),),
    ((3, 2, 64, 0, 24), (3, 1, 72, 0, 24)),
    ((5, 2, 72, 24, 40), (5, 1, 120, 32, 40), (5, 1, 120, 32, 40)),
    ((3, 2, 240, 0, 80), (3, 1, 200, 0, 80), (3, 1, 184, 0, 80), (3, 1, 184, 0, 80)),
    ((3, 1, 480, 120, 112), (3, 1, 672, 168, 112)),
)


class _Conv(nn.Module):
    """A convolution, with a gain and a bias in place of its batch normalisation.

    Batches of a few frames give poor statistics, and a CPU spends half its time on them.
    """

    width: int
    side: int = 1
    stride: int = 1
    per_channel: bool = False
    gain: float = 2**0.5

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"]) -> Array:
        shape = self.side, self.side, 1 if self.per_channel else x.shape[-1], self.width
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        gain = self.param("gain", nn.initializers.constant(self.gain), shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, shape[-1:])
        if self.per_channel:
            return depthwise(x, kernel * gain, self.stride) + bias
        if self.side == 1:
            return matmul(x, kernel[0, 0] * gain) + bias
        padding, layout = [(self.side // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        strides = self.stride, self.stride
        return bias + jax.lax.conv_general_dilated(
            x, kernel * gain, strides, padding, dimension_numbers=layout
        )


class _Block(nn.Module):
    sizes: tuple[int, ...]
    activation: Callable[[Array], Array]

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"]) -> Array:
        side, stride, inner, squeezed, width = self.sizes
        y = x if inner == x.shape[-1] else self.activation(_Conv(inner, name="expand")(x))
        y = self.activation(_Conv(inner, side, stride, True, name="depthwise")(y))
        if squeezed:
            summary = nn.relu(nn.Dense(squeezed, name="reduce")(y.mean((1, 2), keepdims=True)))
            y *= nn.hard_sigmoid(nn.Dense(inner, name="excite")(summary))
        residual = stride == 1 and width == x.shape[-1]
        y = _Conv(width, gain=0.3 if residual else 1.5, name="project")(y)
        return x + y if residual else y


class MobileNet(nn.Module):
    """Returns feature maps at strides 4, 8 and 16."""

    stages: tuple[tuple[tuple[int, ...], ...], ...] = _STAGES

    @nn.compact
    def __call__(
        self, images: Float[Array, "b h w 3"], train: TrainContext | None = None
    ) -> FeatureMaps:
        x, maps = nn.hard_swish(_Conv(16, 3, 2, name="stem")(images)), []
        for stage, blocks in enumerate(self.stages):
            for number, sizes in enumerate(blocks):
                activation = nn.relu if stage < 3 else nn.hard_swish
                x = _Block(sizes, activation, name=f"block{stage}_{number}")(x)
            maps.append(x)
        return maps[1], maps[2], maps[4]
