"""SegFormer's all-MLP decoder, and a head that refines it when the encoder has no fine maps."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax.models.layers import (
    BatchNorm,
    FeatureMaps,
    TrainContext,
    depth_to_space,
    dropout,
    resize,
)
from fishjax.models.precision import Dense, matmul

_UPSCALE = 4
_FINE_WIDTH = 24


class _Projection(nn.Module):
    """A dense layer followed by `fuse`. The two matrices are multiplied first, to save time."""

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], fuse: Float[Array, "d d"]) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], len(fuse)))
        bias = self.param("bias", nn.initializers.zeros, (len(fuse),))
        return matmul(x, kernel @ fuse) + bias @ fuse


class MlpDecoder(nn.Module):
    """Fuses the maps at the size of the finest (Xie et al. 2021, equation 4)."""

    width: int

    @nn.compact
    def __call__(self, maps: FeatureMaps, train: TrainContext | None) -> Float[Array, "b h w c"]:
        # The fusing layer is linear, so each map goes through its slice of it before upsampling.
        shape = (len(maps), self.width, self.width)
        fuse = self.param("fuse", nn.initializers.lecun_normal(), shape)
        fused = jnp.zeros(())
        for level, x in enumerate(maps):
            x = _Projection(name=f"project{level}")(x, fuse[level])
            fused += resize(x, maps[0].shape[1:3])
        return dropout(nn.relu(BatchNorm(name="norm")(fused, train)), 0.1, train, channels=True)


class RefinementHead(nn.Module):
    """Returns logits at four times the resolution of `fused`, guided by the image's edges."""

    @nn.compact
    def __call__(self, fused: Float[Array, "b h w c"], images: Float[Array, "b _ _ 3"]) -> Array:
        batch, height, width, channels = fused.shape
        fine = height * _UPSCALE, width * _UPSCALE
        x = fused + nn.relu(nn.Conv(channels, (3, 3), name="context")(fused))
        coarse = resize(Dense(1, name="coarse")(x), fine)
        x = depth_to_space(Dense(_UPSCALE**2 * _FINE_WIDTH, name="shuffle")(x), _UPSCALE)

        # Local contrast normalisation makes a murky edge count as much as a clear one.
        doubled = 2 * fine[0], 2 * fine[1]
        images = resize(images, doubled)
        detail = images - resize(resize(images, (height, width)), doubled)
        strength = resize(jnp.abs(detail).mean(-1, keepdims=True), (height, width))
        detail /= resize(strength, doubled) + 0.03
        detail = detail.reshape(batch, fine[0], 2, fine[1], 6).swapaxes(2, 3)
        x += nn.Conv(_FINE_WIDTH, (3, 3), name="detail")(detail.reshape(batch, *fine, -1))
        x = nn.relu(nn.Conv(_FINE_WIDTH, (3, 3), name="mix")(nn.relu(x)))
        return coarse + Dense(1, name="fine")(x)
