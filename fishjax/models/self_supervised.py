"""The two networks of Chen 2022 that train an encoder on fish crops, with no species labels."""

import flax.linen as nn
from jaxtyping import Array, Float

from fishjax.models.encoders import Encoder
from fishjax.models.layers import Images, normalise, resize
from fishjax.models.parts import l2_normalise

EMBEDDING = 128


class Autoencoder(nn.Module):
    """Rebuilds an image from the encoder's last map alone (equation 15)."""

    spec: Encoder

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "b h w 3"]:
        encoder = self.spec.module.clone(parent=self, name="encoder")
        x = nn.standardize(encoder(normalise(images))[-1], epsilon=1e-3)
        for stride, width in ((8, 48), (4, 32), (2, 16)):
            size = tuple(side // stride for side in images.shape[1:3])
            x = nn.relu(nn.Conv(width, (3, 3))(resize(x, size)))
        return nn.sigmoid(resize(nn.Dense(3)(x), images.shape[1:3]))


class Embedder(nn.Module):
    """Gives the unit vector v of equation 16."""

    spec: Encoder

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "b 128"]:
        encoder = self.spec.module.clone(parent=self, name="encoder")
        return l2_normalise(nn.Dense(EMBEDDING)(encoder(normalise(images))[-1].mean((1, 2))))
