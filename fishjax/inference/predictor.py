"""The interface of every trained model: frames in, `Instances` out."""

import abc
from typing import ClassVar, Self

import jax
import numpy as np
from jaxtyping import Float

from fishjax.errors import InputError
from fishjax.inference.arrays import Picture
from fishjax.inference.embedding import embed_crops
from fishjax.inference.model_folder import ModelSettings
from fishjax.media.images import Mask, Rgb
from fishjax.media.plates import PlatedFrame
from fishjax.models.variables import Variables
from fishjax.structures import Instances

VARIANTS = "accurate", "fast"


class Predictor(abc.ABC):
    """A trained segmenter or detector.

    A `picture` is a path, or an RGB, RGBA or grey array that is uint8 or float in [0, 1]. It may
    have any size, and results are in its pixels. A `plate` is the same view with no fish in it.

    Attributes:
        settings: all that decides the model's output, except for its weights.
        classes: the name of each label.
        predicts_masks: whether it gives masks and outlines as well as boxes.
    """

    predicts_masks: ClassVar[bool]

    def __init__(self, settings: ModelSettings, variables: Variables) -> None:
        self.settings = settings
        self.classes = settings.classes
        self._variables = jax.device_put(variables)

    @property
    @abc.abstractmethod
    def max_side(self) -> int:
        """The longest side, in pixels, that the model can use. Larger pictures are shrunk to it."""

    @abc.abstractmethod
    def detect(self, picture: Picture, plate: Picture | None = None) -> Instances:
        """Every fish down to a score of 0.05, best first."""

    @abc.abstractmethod
    def predict(self, picture: Picture, plate: Picture | None = None) -> Mask | Instances:
        """What is over the model's threshold: a segmenter's mask, or a detector's boxes."""

    @abc.abstractmethod
    def predict_frame(self, frame: PlatedFrame, with_mask: bool) -> tuple[Instances, Mask | None]:
        """What `detect` gives, and the mask if it is wanted and the model `predicts_masks`.

        Both are at the size of the frame's source, which may be larger than `frame.image`.
        """

    def probability(
        self, picture: Picture, plate: Picture | None = None
    ) -> Float[np.ndarray, "h w"]:
        """The probability of fish at each pixel, if the model `predicts_masks`."""
        raise InputError("This model gives boxes, not masks. Use `detect` or `predict`.")

    @property
    def variants(self) -> tuple[str, ...]:
        """The variants that this model has, with the most accurate first."""
        return VARIANTS if self.settings.student else VARIANTS[:1]

    def for_variant(self, name: str, video: bool = False) -> Self:
        """The same model as the variant `accurate`, `fast` or `auto`. A detector has only one.

        `auto` is `fast` for `video` if the model has that variant, and otherwise `accurate`.
        """
        return self

    def embed(self, crops: list[Rgb]) -> Float[np.ndarray, "n d"]:
        """An appearance vector from the model's encoder for each square crop of one fish."""
        return embed_crops(self.settings.spec, self._variables["params"]["encoder"], crops)
