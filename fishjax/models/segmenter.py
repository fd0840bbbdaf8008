"""The segmenter: any encoder with SegFormer's decoder. It returns a fish logit for each pixel."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fishjax import ops
from fishjax.models.decoder import MlpDecoder, RefinementHead
from fishjax.models.encoders import EncoderNetwork
from fishjax.models.layers import FeatureMaps, Images, TrainContext, dropout, normalise, resize


class Segmenter(EncoderNetwork):
    """With a Mix Transformer as its encoder, this is SegFormer."""

    enhance: str = "none"  # Applied by `__call__`; `encode` and `decode` take enhanced images.

    def setup(self) -> None:
        super().setup()
        self.decoder = MlpDecoder(self.spec.decoder_width)
        self.head: nn.Module = RefinementHead() if self.spec.single_scale else nn.Dense(1)

    def decode(
        self, maps: FeatureMaps, images: Images, train: TrainContext | None = None
    ) -> Float[Array, "batch h w"]:
        maps = tuple(x.astype(jnp.float32) for x in maps)
        # A frozen encoder's features are cached and reused, so the decoder could memorise them.
        if train and self.spec.frozen_by_default:
            maps = tuple(dropout(x, 0.3, train.fold(i), channels=True) for i, x in enumerate(maps))
        fused = self.decoder(maps, train)
        guide = [normalise(images)] if self.spec.single_scale else []
        logits = self.head(fused, *guide)
        return resize(logits, images.shape[1:3])[..., 0]

    def __call__(
        self, images: Images, train: TrainContext | None = None
    ) -> Float[Array, "batch h w"]:
        images = ops.enhance_batch(self.enhance, images)
        return self.decode(self.encode(images, train), images, train and train.fold(1 << 20))
