"""The fast segmenter: a small encoder, a light decoder, and a branch that sees the plate."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax import ops
from fishjax.models.encoders import Encoder
from fishjax.models.layers import Images, TrainContext, normalise, resize, space_to_depth
from fishjax.models.precision import Dense
from fishjax.ops.lowering import materialize

MULTIPLE = 32  # Of the sides of its input.
_WIDTHS = 24, 32, 64  # At strides 4, 8 and 16.
_LESS_THE_MEAN = np.kron(np.eye(16) - 1 / 16, np.eye(3))  # Of each colour, in a cell of 4x4 pixels.


def _conv(x: Array, name: str, dilation: int = 1) -> Array:
    return nn.relu(nn.Conv(x.shape[-1], (3, 3), kernel_dilation=dilation, name=name)(x))


class Student(nn.Module):
    """Gives two logits at stride 2: for fish, and for a seam where one fish lies over another.

    `plates` are the same views with no fish. They count only where `plated` is true.
    """

    spec: Encoder
    enhance: str = "none"

    @nn.compact
    def __call__(
        self,
        images: Images,
        plates: Images | None = None,
        plated: Float[Array, " batch"] | None = None,
        train: TrainContext | None = None,
    ) -> Float[Array, "batch _ _ 2"]:
        known = jnp.zeros(len(images)) if plated is None else plated
        known = known.astype(jnp.float32)[:, None, None, None]
        pixels, behind = (
            ops.to_float(space_to_depth(x, 4))
            for x in (images, images if plates is None else plates)
        )
        motion = (pixels - behind) * known
        detail = materialize(pixels @ _LESS_THE_MEAN)
        # Each is squashed, so that a faint edge in murky water counts nearly as a bold one does.
        cues = [x / (jnp.abs(x) + knee) for x, knee in ((motion, 0.06), (detail, 0.02))]
        cue = jnp.concatenate([*cues, jnp.broadcast_to(known, (*pixels.shape[:3], 1))], -1)

        encoder = self.spec.module.clone(parent=self, name="encoder")
        maps, levels = encoder(normalise(ops.enhance_batch(self.enhance, images)), train), []
        for level, width in enumerate(_WIDTHS):
            cue = nn.relu(
                Dense(width, name=f"cue{level}")(space_to_depth(cue, 2) if level else cue)
            )
            seen = Dense(width, name=f"lateral{level}")(nn.standardize(maps[level], epsilon=1e-3))
            levels.append(cue + seen)

        # A fish can be half the picture long, so the coarsest level looks far.
        x = nn.relu(Dense(_WIDTHS[-1], name="far")(space_to_depth(levels[-1], 2)))
        x += _conv(x, "far1")
        x += _conv(x, "far2", 2)
        coarse = jnp.zeros(())
        for level, own in reversed(list(enumerate(levels))):
            above = Dense(own.shape[-1], name=f"down{level}")(x) / 2
            x = _conv(nn.relu(own + resize(above, own.shape[1:3])), f"mix{level}")
            if level == 1:
                coarse = Dense(2, bias_init=nn.initializers.constant(-2), name="coarse")(x)
        batch, height, width, _ = x.shape
        fine = Dense(8, name="fine")(x).reshape(batch, height, width, 2, 2, 2).swapaxes(2, 3)
        size = 2 * height, 2 * width
        return fine.reshape(batch, *size, 2) + resize(coarse, size)
