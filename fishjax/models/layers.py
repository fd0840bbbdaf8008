"""Layers that the encoders and decoders share."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from fishjax import ops

Images = Shaped[Array, "batch h w 3"]
Maps = tuple[Float[Array, "batch _ _ _"], ...]


class Training(NamedTuple):
    """What layers need in training. With it, no result depends on how a batch is spread."""

    keys: PRNGKeyArray  # One for each example.
    weights: Float[Array, " batch"]  # 0 for an example that only pads the batch.
    total: Callable[[Array], Array]  # Sums a value over all devices.

    def mean(self, values: Float[Array, " batch"]) -> Float[Array, ""]:
        """The mean over the whole batch, on all devices."""
        return self.total(values @ self.weights) / self.total(self.weights.sum())

    def fold(self, number: int | Array) -> "Training":
        """The same, with keys of its own for layer `number`."""
        return self._replace(keys=jax.vmap(lambda k: jax.random.fold_in(k, number))(self.keys))


def normalise(images: Images) -> Float[Array, "batch h w 3"]:
    """Scales by ImageNet's mean and deviation, as every pretrained encoder expects."""
    mean, deviation = jnp.array([0.485, 0.456, 0.406]), jnp.array([0.229, 0.224, 0.225])
    return (ops.to_float(images) - mean) / deviation


def drop(x: Array, rate: float | Array, train: Training | None, channels: bool = False) -> Array:
    """Zeroes whole examples (stochastic depth), or some `channels` of each."""
    if train is None:
        return x
    shape = (1,) * (x.ndim - 2) + (x.shape[-1] if channels else 1,)
    return x * (
        jax.vmap(lambda k: jax.random.bernoulli(k, 1 - rate, shape))(train.keys) / (1 - rate)
    )


def resize(x: Float[Array, "b h w c"], size: tuple[int, ...]) -> Float[Array, "b _ _ c"]:
    """Bilinear resizing, with pixel centres aligned."""
    return jax.image.resize(x, (len(x), *size, x.shape[-1]), "bilinear")


class BatchNorm(nn.Module):
    """Batch normalisation over all devices that leaves out padding, with PyTorch's constants."""

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], train: Training | None) -> Array:
        channels = x.shape[-1:]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        mean, var = running_mean.value, running_var.value
        if train is not None:
            share = train.weights[:, None] / train.total(train.weights.sum())
            mean = train.total(jnp.sum(share * x.mean((1, 2)), 0))
            var = train.total(jnp.sum(share * jnp.square(x - mean).mean((1, 2)), 0))
            running_mean.value += 0.1 * (mean - running_mean.value)
            running_var.value += 0.1 * (var - running_var.value)
        scale = self.param("scale", nn.initializers.ones, channels) * jax.lax.rsqrt(var + 1e-5)
        return (x - mean) * scale + self.param("bias", nn.initializers.zeros, channels)


class Attention(nn.Module):
    """Multi-head attention of `x` to `context`."""

    heads: int

    @nn.compact
    def __call__(self, x: Float[Array, "b n c"], context: Float[Array, "b m c"]) -> Array:
        width = x.shape[-1]

        def project(name: str, tokens: Array) -> Array:
            tokens = nn.Dense(width, name=name)(tokens)
            return tokens.reshape(*tokens.shape[:2], self.heads, -1).swapaxes(1, 2)

        query = project("query", x) * (width // self.heads) ** -0.5
        weights = jax.nn.softmax(query @ project("key", context).swapaxes(2, 3))
        mixed = (weights @ project("value", context)).swapaxes(1, 2).reshape(x.shape)
        return nn.Dense(width, name="out")(mixed)
