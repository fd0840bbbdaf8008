"""DINOv2 (Oquab et al. 2023), a self-supervised vision transformer."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax.models.layers import Attention, FeatureMaps, PatchEmbed, TrainContext
from fishjax.models.precision import Dense

PATCH = 14


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Returns PyTorch's bicubic resizing as a matrix. JAX's uses a different kernel."""
    position = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(position)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - position[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    return np.einsum("nt,nto->no", weights, np.eye(old)[np.clip(taps, 0, old - 1).astype(int)])


class _Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: Float[Array, "b n c"], _: None) -> tuple[Array, None]:
        width = x.shape[-1]
        y = nn.LayerNorm(1e-6, name="norm1")(x)
        y = Attention(self.heads, name="attention")(y, y)
        x += y * self.param("scale1", nn.initializers.ones, (width,))
        y = Dense(4 * width, name="fc1")(nn.LayerNorm(1e-6, name="norm2")(x))
        y = Dense(width, name="fc2")(nn.gelu(y, approximate=False))
        return x + y * self.param("scale2", nn.initializers.ones, (width,)), None


class Dinov2(nn.Module):
    """Returns the normalised patch tokens after each stage of blocks, all at stride 14."""

    width: int = 384
    heads: int = 6
    depths: tuple[int, ...] = (3, 3, 3, 3)
    grid: int = 37  # The side of the learned position embedding.

    @nn.compact
    def __call__(
        self, images: Float[Array, "b h w 3"], train: TrainContext | None = None
    ) -> FeatureMaps:
        x = PatchEmbed(self.width, PATCH, name="patches")(images)
        batch, height, width, _ = x.shape
        small = nn.initializers.normal(0.02)
        positions = self.param("positions", small, (1, 1 + self.grid**2, self.width))[0]
        table = positions[1:].reshape(self.grid, self.grid, -1)
        rows, columns = _bicubic(self.grid, height), _bicubic(self.grid, width)
        x += jnp.einsum("Yy,yxc,Xx->YXc", rows, table, columns)
        token = self.param("token", small, (1, 1, self.width)) + positions[0]
        x = jnp.concatenate([token.repeat(batch, 0), x.reshape(batch, -1, self.width)], 1)

        norm, maps = nn.LayerNorm(1e-6, name="norm"), []
        for stage, depth in enumerate(self.depths):
            blocks = nn.scan(_Block, {"params": 0}, split_rngs={"params": True}, length=depth)
            x, _ = blocks(self.heads, name=f"stage{stage}")(x, None)
            maps.append(norm(x[:, 1:]).reshape(batch, height, width, -1))
        return tuple(maps)
