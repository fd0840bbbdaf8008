"""The student: a fast segmenter that also sees the plate, which is the view with no fish."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax import ops
from fishjax.models.encoders import EncoderNetwork
from fishjax.models.layers import Images, TrainContext, depth_to_space, resize, space_to_depth
from fishjax.models.precision import Dense
from fishjax.ops.lowering import materialize

MULTIPLE = 32  # The sides of its input must be multiples of this.
_WIDTHS = 24, 32, 64  # At strides 4, 8 and 16.
_HIGH_PASS = np.kron(np.eye(16) - 1 / 16, np.eye(3))  # Subtracts each 4x4 block's mean colour.


def _conv(x: Array, name: str, dilation: int = 1) -> Array:
    return nn.relu(nn.Conv(x.shape[-1], (3, 3), kernel_dilation=dilation, name=name)(x))


class Student(EncoderNetwork):
    """Returns two logits at stride 2: for fish, and for the boundary between overlapping fish.

    An image's entry in `plates` is used only where `plated` is true.
    """

    enhance: str = "none"

    @nn.compact
    def __call__(
        self,
        images: Images,
        plates: Images | None = None,
        plated: Float[Array, " batch"] | None = None,
        train: TrainContext | None = None,
    ) -> Float[Array, "batch _ _ 2"]:
        has_plate = jnp.zeros(len(images)) if plated is None else plated
        has_plate = has_plate.astype(jnp.float32)[:, None, None, None]
        pixels = ops.to_float(space_to_depth(images, 4))
        background = pixels if plates is None else ops.to_float(space_to_depth(plates, 4))
        motion = (pixels - background) * has_plate
        detail = materialize(pixels @ _HIGH_PASS)
        # A softsign makes a faint edge in murky water count nearly as much as a strong one.
        cues = [x / (jnp.abs(x) + knee) for x, knee in ((motion, 0.06), (detail, 0.02))]
        cue = jnp.concatenate([*cues, jnp.broadcast_to(has_plate, (*pixels.shape[:3], 1))], -1)

        maps, levels = self.encode(ops.enhance_batch(self.enhance, images), train), []
        for level, width in enumerate(_WIDTHS):
            cue = space_to_depth(cue, 2) if level else cue
            cue = nn.relu(Dense(width, name=f"cue{level}")(cue))
            features = nn.standardize(maps[level], epsilon=1e-3)
            levels.append(cue + Dense(width, name=f"lateral{level}")(features))

        # A fish can be half the image long, so the coarsest level needs a wide receptive field.
        x = nn.relu(Dense(_WIDTHS[-1], name="far")(space_to_depth(levels[-1], 2)))
        x += _conv(x, "far1")
        x += _conv(x, "far2", 2)
        coarse = jnp.zeros(())
        for level, skip in reversed(list(enumerate(levels))):
            above = Dense(skip.shape[-1], name=f"down{level}")(x) / 2
            x = _conv(nn.relu(skip + resize(above, skip.shape[1:3])), f"mix{level}")
            if level == 1:
                coarse = Dense(2, bias_init=nn.initializers.constant(-2), name="coarse")(x)
        fine = depth_to_space(Dense(8, name="fine")(x), 2)
        return fine + resize(coarse, fine.shape[1:3])
