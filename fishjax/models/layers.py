"""Layers that the encoders and decoders share."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from fishjax import ops
from fishjax.models.precision import Dense, attend, matmul
from fishjax.ops.lowering import materialize

type Images = Shaped[Array | np.ndarray, "batch h w 3"]
type FeatureMaps = tuple[Float[Array, "batch _ _ _"], ...]  # The finest comes first.


class TrainContext(NamedTuple):
    """What layers need in training, so that no result depends on the number of devices."""

    keys: PRNGKeyArray  # One for each example.
    weights: Float[Array, " batch"]  # 0 for an example that only pads the batch.
    psum: Callable[[Array], Array]  # Sums a value over all devices.

    def mean(self, values: Float[Array, " batch"]) -> Float[Array, ""]:
        """Returns the mean over the whole batch, on all devices."""
        return self.psum(values @ self.weights) / self.psum(self.weights.sum())

    def fold(self, number: int | Array) -> "TrainContext":
        """Returns the context with independent keys for layer `number`."""
        return self._replace(keys=jax.vmap(lambda k: jax.random.fold_in(k, number))(self.keys))


def normalise(images: Images) -> Float[Array, "batch h w 3"]:
    """Returns images standardised by ImageNet's statistics, as pretrained encoders expect."""
    mean, deviation = jnp.array([0.485, 0.456, 0.406]), jnp.array([0.229, 0.224, 0.225])
    return (ops.to_float(images) - mean) / deviation


def l2_normalise(x: Float[Array, "*n c"]) -> Float[Array, "*n c"]:
    return x * jax.lax.rsqrt(jnp.sum(x * x, -1, keepdims=True) + 1e-12)


def dropout(
    x: Array, rate: float | Array, train: TrainContext | None, channels: bool = False
) -> Array:
    """Returns `x` with whole examples zeroed (stochastic depth), or some `channels` of each."""
    if train is None:
        return x
    shape = (1,) * (x.ndim - 2) + (x.shape[-1] if channels else 1,)
    keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, shape))(train.keys)
    return x * (keep / (1 - rate))


def _resize_matrix(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Returns the weights of `jax.image.resize`'s antialiased linear kernel, for one axis."""
    distance = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - np.arange(old))
    weights = np.maximum(1 - distance / max(old / new, 1), 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def resize(x: Float[Array, "b h w c"], size: tuple[int, ...]) -> Float[Array, "b _ _ c"]:
    """Returns `x` resized bilinearly, by two matrix products, which are faster than a gather."""
    batch, height, width, channels = x.shape
    if (height, width) == tuple(size):
        return x
    down, across = _resize_matrix(height, size[0]), _resize_matrix(width, size[1])
    product = functools.partial(jnp.matmul, precision="highest")
    if channels < 8:  # Too few to fill a vector register, so the rows go last.
        planes = product(materialize(jnp.moveaxis(x, 3, 1)), across.T)
        planes = product(jnp.broadcast_to(down, (batch, channels, *down.shape)), planes)
        return jnp.moveaxis(materialize(planes), 1, 3)
    x = product(jnp.broadcast_to(across, (batch, height, *across.shape)), x)
    x = product(jnp.broadcast_to(down, (batch, *down.shape)), x.reshape(batch, height, -1))
    return x.reshape(batch, *size, channels)


def space_to_depth(x: Shaped[Array | np.ndarray, "b h w c"], side: int) -> Shaped[Array, "b _ _ _"]:
    """Returns each square of `side` pixels as the channels of one pixel."""
    batch, height, width, _ = x.shape
    x = jnp.asarray(x).reshape(batch, height // side, side, width // side, -1).swapaxes(2, 3)
    return materialize(x.reshape(*x.shape[:3], -1))


def depth_to_space(x: Shaped[Array, "b h w c"], side: int) -> Shaped[Array, "b _ _ _"]:
    """Returns the inverse of `space_to_depth`, also known as pixel shuffle."""
    batch, height, width, _ = x.shape
    x = x.reshape(batch, height, width, side, -1).swapaxes(2, 3)
    return x.reshape(batch, height * side, width * side, -1)


class PatchEmbed(nn.Module):
    """A convolution whose stride is its `side`, computed as a faster dense layer."""

    width: int
    side: int

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"]) -> Array:
        shape = self.side, self.side, x.shape[-1], self.width
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, shape[-1:])
        whole = x[:, : x.shape[1] // self.side * self.side, : x.shape[2] // self.side * self.side]
        return matmul(space_to_depth(whole, self.side), kernel.reshape(-1, self.width)) + bias


class BatchNorm(nn.Module):
    """Batch normalisation synchronised over devices. It ignores examples that pad the batch."""

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], train: TrainContext | None) -> Array:
        channels = x.shape[-1:]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        mean, var = running_mean.value, running_var.value
        if train is not None:
            share = train.weights[:, None] / train.psum(train.weights.sum())
            mean = train.psum(jnp.sum(share * x.mean((1, 2)), 0))
            var = train.psum(jnp.sum(share * jnp.square(x - mean).mean((1, 2)), 0))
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
            return Dense(width, name=name)(tokens).reshape(*tokens.shape[:2], self.heads, -1)

        mixed = attend(project("query", x), project("key", context), project("value", context))
        return Dense(width, name="out")(mixed.reshape(x.shape))
