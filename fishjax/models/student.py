"""The student: a fast segmenter that also sees the plate, which is the view with no fish."""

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
    resize,
    space_to_depth,
)
from fishjax.models.precision import Dense
from fishjax.ops.lowering import materialize

MULTIPLE = 32  # The sides of its input must be multiples of this.
_HIGH_PASS = np.kron(np.eye(16) - 1 / 16, np.eye(3))  # Subtracts each 4x4 block's mean colour.


def patch_size(size: tuple[int, int], shares: tuple[float, float]) -> tuple[int, int]:
    """Returns the (height, width) of a training patch that is about these `shares` of `size`."""
    sides = zip(size, shares, strict=True)
    height, width = (max(round(side * share / MULTIPLE), 2) * MULTIPLE for side, share in sides)
    return height, width


def conv(x: Array, name: str, dilation: int = 1) -> Array:
    """Returns a 3x3 convolution of `x` that keeps its channels, after a ReLU."""
    return nn.relu(nn.Conv(x.shape[-1], (3, 3), kernel_dilation=dilation, name=name)(x))


def softsign(x: Array, knee: float) -> Array:
    """Returns `x` squashed, so that a faint edge in murky water counts nearly as a strong one."""
    return x / (jnp.abs(x) + knee)


def decode_with_plate(
    maps: FeatureMaps,
    images: Images,
    plates: Images | None,
    plated: Float[Array, " batch"] | None,
    widths: tuple[int, int, int],
) -> FeatureMaps:
    """Returns a student's decoded maps at strides 4, 8 and 16, with those `widths`.

    It sees the encoder's `maps`, the fine detail of each image, and its difference from its entry
    in `plates`, which is used only where `plated` is true. Its layers join the calling module.
    """
    has_plate = jnp.zeros(len(images)) if plated is None else plated
    has_plate = has_plate.astype(jnp.float32)[:, None, None, None]
    pixels = ops.to_float(space_to_depth(images, 4))
    background = pixels if plates is None else ops.to_float(space_to_depth(plates, 4))
    motion = softsign((pixels - background) * has_plate, 0.06)
    detail = softsign(materialize(pixels @ _HIGH_PASS), 0.02)
    cue = jnp.concatenate([motion, detail, jnp.broadcast_to(has_plate, (*pixels.shape[:3], 1))], -1)

    levels = []
    for level, width in enumerate(widths):
        cue = space_to_depth(cue, 2) if level else cue
        cue = nn.relu(Dense(width, name=f"cue{level}")(cue))
        lateral = Dense(width, name=f"lateral{level}")(nn.standardize(maps[level], epsilon=1e-3))
        levels.append(cue + lateral)

    # A fish can be half the image long, so the coarsest level needs a wide receptive field.
    x = nn.relu(Dense(widths[-1], name="far")(space_to_depth(levels[-1], 2)))
    x += conv(x, "far1")
    x += conv(x, "far2", 2)
    for level, skip in reversed(list(enumerate(levels))):
        above = Dense(skip.shape[-1], name=f"down{level}")(x) / 2
        x = levels[level] = conv(nn.relu(skip + resize(above, skip.shape[1:3])), f"mix{level}")
    return tuple(levels)


class Student(EncoderNetwork):
    """Returns two logits at stride 2: for fish, and for the boundary between overlapping fish."""

    enhance: str = "none"

    @nn.compact
    def __call__(
        self,
        images: Images,
        plates: Images | None = None,
        plated: Float[Array, " batch"] | None = None,
        train: TrainContext | None = None,
    ) -> Float[Array, "batch _ _ 2"]:
        maps = self.encode(ops.enhance_batch(self.enhance, images), train)
        finest, middle, _ = decode_with_plate(maps, images, plates, plated, (24, 32, 64))
        coarse = Dense(2, bias_init=nn.initializers.constant(-2), name="coarse")(middle)
        fine = depth_to_space(Dense(8, name="fine")(finest), 2)
        return fine + resize(coarse, fine.shape[1:3])
