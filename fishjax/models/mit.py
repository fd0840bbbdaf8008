"""The Mix Transformer, SegFormer's encoder (Xie et al. 2021)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax.models.depthwise import depthwise
from fishjax.models.layers import Attention, FeatureMaps, PatchEmbed, TrainContext, dropout
from fishjax.models.precision import Dense
from fishjax.ops.lowering import materialize

_EPSILON = 1e-5
_DROP_PATH = 0.1  # The rate of stochastic depth in the last block; the first has none.


class _Depthwise(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"]) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, 3, 1, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return depthwise(x, kernel, 1) + bias


class _Block(nn.Module):
    heads: int
    reduction: int
    train: TrainContext | None

    @nn.compact
    def __call__(
        self, x: Float[Array, "b h w c"], index_and_rate: tuple[Array, Array]
    ) -> tuple[Array, None]:
        (number, rate), (batch, *_, width) = index_and_rate, x.shape
        first, second = (self.train and self.train.fold(2 * number + i) for i in range(2))
        y = context = nn.LayerNorm(_EPSILON, name="norm1")(x)
        if self.reduction > 1:
            reduce = PatchEmbed(width, self.reduction, name="reduce")
            context = nn.LayerNorm(_EPSILON, name="reduce_norm")(reduce(y))
        y, context = y.reshape(batch, -1, width), context.reshape(batch, -1, width)
        y = Attention(self.heads, name="attention")(y, context)
        x += dropout(y.reshape(x.shape), rate, first)
        y = Dense(4 * width, name="fc1")(nn.LayerNorm(_EPSILON, name="norm2")(x))
        y = nn.gelu(_Depthwise(name="depthwise")(y), approximate=False)
        return x + dropout(Dense(width, name="fc2")(y), rate, second), None


class MixTransformer(nn.Module):
    """Returns feature maps at strides 4, 8, 16 and 32."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    heads: tuple[int, ...] = (1, 2, 5, 8)

    @nn.compact
    def __call__(
        self, images: Float[Array, "b h w 3"], train: TrainContext | None = None
    ) -> FeatureMaps:
        x, maps = images, []
        for stage, (width, depth) in enumerate(zip(self.widths, self.depths, strict=True)):
            size, stride = (3, 2) if stage else (7, 4)
            x = nn.Conv(width, (size, size), stride, size // 2, name=f"patches{stage}")(x)
            x = materialize(x)
            x = nn.LayerNorm(_EPSILON, name=f"patches_norm{stage}")(x)
            numbers = sum(self.depths[:stage]) + jnp.arange(depth)
            rates = _DROP_PATH * numbers / (sum(self.depths) - 1)
            # A scan compiles faster, but copies its activations, so two blocks are unrolled.
            unroll = 2 if depth == 2 else 1
            blocks = nn.scan(_Block, {"params": 0}, split_rngs={"params": True}, unroll=unroll)
            stage_blocks = blocks(self.heads[stage], 8 >> stage, train, name=f"stage{stage}")
            x = nn.LayerNorm(_EPSILON, name=f"norm{stage}")(stage_blocks(x, (numbers, rates))[0])
            maps.append(x)
        return tuple(maps)
