"""An encoder under SegFormer's decoder: images in, fish logits out."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from fishjax import ops
from fishjax.models.decoder import MlpDecoder, Sharpener
from fishjax.models.encoders import Encoder
from fishjax.models.layers import Maps, Training, drop, resize

Variables = dict[str, Any]
Images = Shaped[Array, "batch h w 3"]


def normalise(images: Images) -> Float[Array, "batch h w 3"]:
    """Scales by ImageNet's mean and deviation, as every pretrained encoder expects."""
    mean, deviation = jnp.array([0.485, 0.456, 0.406]), jnp.array([0.229, 0.224, 0.225])
    return (ops.to_float(images) - mean) / deviation


class Segmenter(nn.Module):
    """With a Mix Transformer as its encoder, this is SegFormer."""

    spec: Encoder

    def setup(self) -> None:
        self.encoder = self.spec.module.clone()
        self.decoder = MlpDecoder(self.spec.decoder_width)
        self.head: Callable[..., Array] = Sharpener() if self.spec.coarse else nn.Dense(1)

    def encode(self, images: Images, train: Training | None = None) -> Maps:
        return self.encoder(normalise(images), train)

    def decode(
        self, maps: Maps, images: Images, train: Training | None = None
    ) -> Float[Array, "batch h w"]:
        maps = tuple(x.astype(jnp.float32) for x in maps)
        if train and self.spec.general:  # Cached features recur, and could be memorised.
            maps = tuple(drop(x, 0.3, train.fold(i), channels=True) for i, x in enumerate(maps))
        fused = self.decoder(maps, train)
        logits = self.head(fused, normalise(images)) if self.spec.coarse else self.head(fused)
        return resize(logits, images.shape[1:3])[..., 0]

    def __call__(self, images: Images, train: Training | None = None) -> Float[Array, "batch h w"]:
        return self.decode(self.encode(images, train), images, train and train.fold(1 << 20))


def _probe(network: Segmenter) -> np.ndarray:
    return np.zeros((1, 2 * network.spec.multiple, 2 * network.spec.multiple, 3), np.uint8)


@functools.cache
def variable_shapes(network: Segmenter) -> Variables:
    """The tree of variables, with no values."""
    return jax.eval_shape(lambda: network.init(jax.random.key(0), _probe(network)))


def initialise(network: Segmenter, seed: int, encoder: dict[str, Any] | None = None) -> Variables:
    """Random variables, but for the `encoder`'s parameters where they are given."""

    def random(key: Array) -> Variables:
        variables = dict(network.init(key, _probe(network)))
        if encoder is not None:
            del variables["params"]["encoder"]  # So that it is never compiled.
        return variables

    # This generator compiles several times faster than the default one.
    variables = jax.jit(random)(jax.random.key(seed, impl="unsafe_rbg"))
    variables["params"].setdefault("encoder", encoder)
    return variables
