"""An encoder under SegFormer's decoder: images in, fish logits out."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax import ops
from fishjax.models.decoder import MlpDecoder, RefinementHead
from fishjax.models.encoders import Encoder
from fishjax.models.layers import FeatureMaps, Images, TrainContext, dropout, normalise, resize


class Segmenter(nn.Module):
    """With a Mix Transformer as its encoder, this is SegFormer."""

    spec: Encoder
    enhance: str = "none"  # What its input goes through first.

    def setup(self) -> None:
        self.encoder = self.spec.module.clone()
        self.decoder = MlpDecoder(self.spec.decoder_width)
        self.head: Callable[..., Array] = (
            RefinementHead() if self.spec.single_scale else nn.Dense(1)
        )

    def encode(self, images: Images, train: TrainContext | None = None) -> FeatureMaps:
        """Like `decode`, this takes images that are already enhanced."""
        return self.encoder(normalise(images), train)

    def decode(
        self, maps: FeatureMaps, images: Images, train: TrainContext | None = None
    ) -> Float[Array, "batch h w"]:
        maps = tuple(x.astype(jnp.float32) for x in maps)
        if train and self.spec.frozen_by_default:  # Cached features recur, and could be memorised.
            maps = tuple(dropout(x, 0.3, train.fold(i), channels=True) for i, x in enumerate(maps))
        fused = self.decoder(maps, train)
        logits = self.head(fused, normalise(images)) if self.spec.single_scale else self.head(fused)
        return resize(logits, images.shape[1:3])[..., 0]

    def __call__(
        self, images: Images, train: TrainContext | None = None
    ) -> Float[Array, "batch h w"]:
        images = ops.enhance_batch(self.enhance, images)
        return self.decode(self.encode(images, train), images, train and train.fold(1 << 20))
