"""The two networks of Chen 2022 that train an encoder on fish crops, with no species labels."""

import flax.linen as nn
from jaxtyping import Array, Float

from fishjax.models.encoders import EncoderNetwork
from fishjax.models.layers import Images, l2_normalise, resize

_EMBEDDING = 128


class Autoencoder(EncoderNetwork):
    """Reconstructs an image from the encoder's last feature map (equation 15)."""

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "b h w 3"]:
        x = nn.standardize(self.encode(images)[-1], epsilon=1e-3)
        for stride, width in ((8, 48), (4, 32), (2, 16)):
            size = tuple(side // stride for side in images.shape[1:3])
            x = nn.relu(nn.Conv(width, (3, 3))(resize(x, size)))
        return nn.sigmoid(resize(nn.Dense(3)(x), images.shape[1:3]))


class Embedder(EncoderNetwork):
    """Returns the unit embedding v of equation 16."""

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "b 128"]:
        return l2_normalise(nn.Dense(_EMBEDDING)(self.encode(images)[-1].mean((1, 2))))
