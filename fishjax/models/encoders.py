"""The encoders that `model.encoder` can name."""

import dataclasses

import flax.linen as nn

from fishjax.models.dinov2 import PATCH, Dinov2
from fishjax.models.mit import MixTransformer
from fishjax.models.mobilenet import MobileNet


@dataclasses.dataclass(frozen=True)
class Encoder:
    """An encoder, and what suits it.

    Attributes:
        module: called as `module(images, train)`; gives feature maps, finest first.
        weights: its pretrained weights on the Hugging Face hub.
        multiple: what an image's sides must be a multiple of.
        decoder_width: the channels of the decoder above it.
        coarse: it has no fine map, so the decoder needs sharpening.
        general: its pretrained features serve as they are, so it is frozen by default.
        pace: the learning rate of its pretrained weights, over that of the layers above.
        fixed: a pattern for those of its pretrained parameters that are not worth their gradient.
    """

    module: nn.Module
    weights: str
    multiple: int
    decoder_width: int
    single_scale: bool = False
    frozen_by_default: bool = False
    lr_multiplier: float = 0.1
    frozen_params: str = ""


def _mit(number: int, *depths: int) -> Encoder:
    widths = (64, 128, 320, 512) if number else (32, 64, 160, 256)
    return Encoder(
        MixTransformer(widths, depths), f"nvidia/mit-b{number}", 32, 768 if number > 1 else 256
    )


ENCODERS = {
    "dinov2_small": Encoder(
        Dinov2(), "facebook/dinov2-small", PATCH, 96, single_scale=True, frozen_by_default=True
    ),
    "mobilenet_v3": Encoder(
        MobileNet(),
        "timm/mobilenetv3_large_100.ra_in1k",
        multiple=16,
        decoder_width=48,
        lr_multiplier=0.25,
        frozen_params=r"stem|block[01]|.*depthwise/(kernel|gain)",
    ),
    "mit_b0": _mit(0, 2, 2, 2, 2),
    "mit_b1": _mit(1, 2, 2, 2, 2),
    "mit_b2": _mit(2, 3, 4, 6, 3),
    "mit_b3": _mit(3, 3, 4, 18, 3),
    "mit_b4": _mit(4, 3, 8, 27, 3),
    "mit_b5": _mit(5, 3, 6, 40, 3),
}
