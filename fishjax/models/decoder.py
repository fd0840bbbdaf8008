"""SegFormer's all-MLP decoder, and a head that sharpens it for an encoder with no fine maps."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax.models.layers import BatchNorm, FeatureMaps, TrainContext, dropout, resize
from fishjax.models.precision import Dense, matmul

_UP = 4  # The sharpening head makes this many cells across each cell of the encoder.
_FINE_WIDTH = 24


class _Projection(nn.Module):
    """A dense layer and `then` a matrix, which are multiplied first: the map is far larger."""

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], then: Float[Array, "d d"]) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], len(then)))
        return (
            matmul(x, kernel @ then)
            + self.param("bias", nn.initializers.zeros, (len(then),)) @ then
        )


class MlpDecoder(nn.Module):
    """Fuses the maps at the size of the finest (Xie et al. 2021, equation 4)."""

    width: int

    @nn.compact
    def __call__(self, maps: FeatureMaps, train: TrainContext | None) -> Float[Array, "b h w c"]:
        # Fusing is linear, so each map takes its part of it before it is enlarged.
        shape = (len(maps), self.width, self.width)
        fuse = self.param("fuse", nn.initializers.lecun_normal(), shape)
        fused = jnp.zeros(())
        for level, x in enumerate(maps):
            x = _Projection(name=f"project{level}")(x, fuse[level])
            fused += resize(x, maps[0].shape[1:3])
        return dropout(nn.relu(BatchNorm(name="norm")(fused, train)), 0.1, train, channels=True)


class RefinementHead(nn.Module):
    """Makes logits four times finer than `fused`, guided by the edges in the image."""

    @nn.compact
    def __call__(self, fused: Float[Array, "b h w c"], images: Float[Array, "b _ _ 3"]) -> Array:
        batch, height, width, channels = fused.shape
        fine = height * _UP, width * _UP
        x = fused + nn.relu(nn.Conv(channels, (3, 3), name="context")(fused))
        coarse = resize(Dense(1, name="coarse")(x), fine)
        x = Dense(_UP**2 * _FINE_WIDTH, name="shuffle")(x)
        x = x.reshape(batch, height, width, _UP, _UP, -1).swapaxes(2, 3).reshape(batch, *fine, -1)

        # Detail is divided by its own local strength, so a murky edge counts like a clear one.
        doubled = 2 * fine[0], 2 * fine[1]
        images = resize(images, doubled)
        detail = images - resize(resize(images, (height, width)), doubled)
        strength = resize(jnp.abs(detail).mean(-1, keepdims=True), (height, width))
        detail /= resize(strength, doubled) + 0.03
        detail = detail.reshape(batch, fine[0], 2, fine[1], 6).swapaxes(2, 3)
        x = nn.relu(
            x + nn.Conv(_FINE_WIDTH, (3, 3), name="detail")(detail.reshape(batch, *fine, -1))
        )
        x = nn.relu(nn.Conv(_FINE_WIDTH, (3, 3), name="mix")(x))
        return coarse + Dense(1, name="fine")(x)
