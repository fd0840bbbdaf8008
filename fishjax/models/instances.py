"""The instance segmenter's two networks: a teacher on a frozen DINOv2, and a fast student.

Both return the same six maps, on a grid about four times coarser than the image. Each cell on a
fish predicts that whole fish's box, as in FCOS (Tian et al. 2019), so the cells of two fish that
touch are told apart by their boxes. A heat map of centres, as in CenterNet (Zhou et al. 2019), says
how many fish there are. The teacher adds a seventh map, of how like the site's fish each cell is.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax import ops
from fishjax.models.encoders import EncoderNetwork
from fishjax.models.layers import (
    FeatureMaps,
    Images,
    TrainContext,
    depth_to_space,
    dropout,
    resize,
    space_to_depth,
)
from fishjax.models.precision import Dense, bfloat16_on_cpu
from fishjax.models.student import conv, decode_with_plate, softsign

type InstanceMaps = Float[Array | np.ndarray, "*batch h w channels"]

# The channels of the maps.
FISH = 0  # The logit that the cell is on a fish.
CENTRE = 1  # The logit that it is at the middle of one.
OFFSET = slice(2, 4)  # From the cell to the box's centre, over half the box's width and height.
LOG_SIZE = slice(4, 6)  # The logarithms of the box's width and height, in cells.
LIKENESS = 6  # Only the teacher's. It is under 0 on what looks unlike the site's other fish.

STUDENT_STRIDE = 4
CELLS_PER_PATCH = 4  # The teacher's grid has this many cells across each patch of its encoder.
_PRIOR = np.array([-3, -4, 0, 0, 2, 1.6], np.float32)  # What an untrained network returns.
_FINE_WIDTH = 16


def _to_maps(levels: FeatureMaps) -> InstanceMaps:
    """Returns the sum of a linear prediction from each level, on the grid of the first."""
    maps = None
    for level, x in reversed(list(enumerate(levels))):
        own = Dense(len(_PRIOR), kernel_init=nn.initializers.zeros, name=f"maps{level}")(x)
        maps = own if maps is None else own + resize(maps, own.shape[1:3])
    assert maps is not None
    return maps + _PRIOR


class InstanceTeacher(EncoderNetwork):
    """A small head on a single-scale encoder. An image's plate is used where `plated` is true."""

    enhance: str = "none"

    def features(self, images: Images) -> Float[Array, "batch h w c"]:
        """Returns all the encoder's maps side by side. Training computes them once."""
        with bfloat16_on_cpu():
            maps = self.encode(ops.enhance_batch(self.enhance, images))
        return jnp.concatenate(maps, -1).astype(jnp.float16)

    @nn.compact
    def decode(
        self,
        features: Float[Array, "batch h w c"],
        images: Images,
        plates: Images,
        plated: Float[Array, " batch"],
        train: TrainContext | None = None,
    ) -> InstanceMaps:
        patches, width = features.shape[1:3], self.spec.decoder_width
        # The features are reused at every step, so the head could memorise them.
        x = dropout(features.astype(jnp.float32), 0.3, train, channels=True)
        x = nn.LayerNorm(name="norm")(Dense(width, name="project")(x))
        last_block = features[..., -self.spec.module.width :].astype(jnp.float32)
        # These two layers are not trained by gradient. They hold the probes of `training.probe`.
        probe = nn.Dense(1, name="probe")(last_block)
        likeness = nn.Dense(1, kernel_init=nn.initializers.zeros, name="site_probe")(last_block)
        x = nn.relu(x + nn.Dense(width, name="probe_up")(probe))

        size = tuple(2 * CELLS_PER_PATCH * side for side in patches)
        pixels, background = (resize(ops.to_float(x), size) for x in (images, plates))
        motion = 2 * softsign((pixels - background) * plated[:, None, None, None], 0.06)
        detail = pixels - resize(resize(pixels, patches), size)
        strength = resize(jnp.abs(detail).mean(-1, keepdims=True), patches)
        detail /= resize(strength, size) + 0.007
        cue = space_to_depth(jnp.concatenate([detail, motion], -1), 2)
        cue = conv(nn.relu(Dense(_FINE_WIDTH, name="cue")(cue)), "cue_mix")

        x += Dense(width, name="cue_down")(space_to_depth(cue, CELLS_PER_PATCH)) / 2
        x += conv(x, "context1")
        even = tuple(side + side % 2 for side in patches)
        far = nn.relu(Dense(width, name="far")(space_to_depth(resize(x, even), 2)))
        far += conv(far, "far1")
        far += conv(far, "far2", 2)
        x += resize(far, patches) / 2
        x += conv(x, "context2")
        fine = Dense(CELLS_PER_PATCH**2 * _FINE_WIDTH, name="shuffle")(x)
        fine = conv(nn.relu(depth_to_space(fine, CELLS_PER_PATCH) + cue), "mix")
        return jnp.concatenate([_to_maps((fine, x)), resize(likeness, fine.shape[1:3])], -1)

    def __call__(self, images: Images) -> InstanceMaps:
        return self.decode(self.features(images), images, images, jnp.zeros(len(images)))


class InstanceStudent(EncoderNetwork):
    """The fast network. An image's plate is used where `plated` is true."""

    enhance: str = "none"

    @nn.compact
    def __call__(
        self,
        images: Images,
        plates: Images | None = None,
        plated: Float[Array, " batch"] | None = None,
        train: TrainContext | None = None,
    ) -> InstanceMaps:
        maps = self.encode(ops.enhance_batch(self.enhance, images), train)
        return _to_maps(decode_with_plate(maps, images, plates, plated, (24, 40, 64)))
