"""The encoders that `model.encoder` can name, and the base class of networks that use one."""

import dataclasses

import flax.linen as nn

from fishjax.models.dinov2 import PATCH, Dinov2
from fishjax.models.layers import FeatureMaps, Images, TrainContext, normalise
from fishjax.models.mit import MixTransformer
from fishjax.models.mobilenet import MobileNet


@dataclasses.dataclass(frozen=True)
class Encoder:
    """An encoder's module, and how it is best used.

    Attributes:
        module: called as `module(normalised_images, train)`; returns feature maps, finest first.
        weights: the name of its pretrained weights on the Hugging Face hub.
        multiple: what an image's sides must be a multiple of.
        decoder_width: the channels of the decoder on top of it.
        single_scale: all its maps are coarse, so a segmenter needs the `RefinementHead`.
        frozen_by_default: its pretrained features are good enough without fine-tuning.
        lr_multiplier: on the learning rate of its pretrained weights.
        frozen_params: a regular expression for pretrained parameters that are not fine-tuned.
    """

    module: nn.Module
    weights: str
    multiple: int
    decoder_width: int
    single_scale: bool = False
    frozen_by_default: bool = False
    lr_multiplier: float = 0.1
    frozen_params: str = ""


class EncoderNetwork(nn.Module):
    """A network on any encoder. The encoder's parameters are always under `params/encoder`."""

    spec: Encoder

    def setup(self) -> None:
        self.encoder = self.spec.module.clone()

    def encode(self, images: Images, train: TrainContext | None = None) -> FeatureMaps:
        """Returns the feature maps of images that are uint8, or float in [0, 1]."""
        return self.encoder(normalise(images), train)


def _mit(number: int, *depths: int) -> Encoder:
    widths = (64, 128, 320, 512) if number else (32, 64, 160, 256)
    decoder_width = 768 if number > 1 else 256
    return Encoder(MixTransformer(widths, depths), f"nvidia/mit-b{number}", 32, decoder_width)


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
