"""The model that `fishjax.load` returns."""

import functools
import math
import os
from pathlib import Path

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fishjax.data import images, saved_model
from fishjax.data.saved_model import ModelSettings
from fishjax.errors import InputError
from fishjax.inference import zoom
from fishjax.models.segmenter import Segmenter, Variables

Picture = ArrayLike | str | os.PathLike[str]


@functools.partial(jax.jit, static_argnums=0)
def _logits(network: Segmenter, variables: Variables, image: images.Rgb) -> Array:
    return network.apply(variables, image[None])[0]


def _as_rgb(picture: Picture) -> images.Rgb:
    if isinstance(picture, str | os.PathLike):
        return images.decode_image(Path(picture).read_bytes(), picture)
    image = np.atleast_3d(np.asarray(picture))
    if np.ndim(picture) not in (2, 3) or image.shape[2] not in (1, 3, 4) or not image.size:
        raise InputError(
            f"An image is height x width x 1, 3 or 4 channels, not {np.shape(picture)}."
        )
    if image.dtype.kind == "f" and image.min() > -1e-3 and image.max() < 1 + 1e-3:
        image = np.round(image * 255).astype(np.uint8)
    if image.dtype != np.uint8:
        raise InputError(
            f"An image is uint8, or float in [0, 1], not {image.dtype} from {image.min()} to "
            f"{image.max()}."
        )
    return np.ascontiguousarray(image[..., :3]) if image.shape[2] > 1 else image.repeat(3, 2)


class Model:
    """A trained fish segmenter.

    Its methods take one picture of any size: a path, or an RGB, RGBA or grey array that is uint8
    or float in [0, 1]. They answer at the picture's own size.
    """

    def __init__(self, settings: ModelSettings, variables: Variables) -> None:
        self.settings = settings
        self.variables = jax.device_put(variables)

    @property
    def detail(self) -> int:
        """A picture is shrunk to this longest side first, as the model can use no more."""
        return 3 * max(self.settings.size)

    def predict(self, picture: Picture) -> images.Mask:
        """A boolean mask, true on fish."""
        return self.probability(picture) > self.settings.threshold

    def probability(self, picture: Picture) -> Float[np.ndarray, "h w"]:
        """The probability of fish at each pixel."""
        image = _as_rgb(picture)
        small = images.shrink(image, self.detail)
        logits = images.resize(self._look(small), small.shape[:2])
        if self.settings.zoom:
            logits = zoom.refine(small, logits, self._look)
        return images.resize(1 / (1 + np.exp(-np.maximum(logits, -60))), image.shape[:2])

    def _look(self, image: images.Rgb) -> zoom.Logits:
        """Runs the network at the nearest of three shapes: its own, that turned, or a square."""
        height, width = self.settings.size
        step = self.settings.network.spec.multiple
        side = round(math.sqrt(height * width) / step) * step
        aspect = image.shape[0] / image.shape[1]
        shapes = (height, width), (width, height), (side, side)
        size = min(shapes, key=lambda s: abs(math.log(s[0] / s[1] / aspect)))
        return np.asarray(
            _logits(self.settings.network, self.variables, images.resize(image, size))
        )


def load(folder: str | os.PathLike[str]) -> Model:
    """Opens a model folder, or the workdir that holds one. It never uses the network."""
    path = Path(folder).expanduser()
    return Model(saved_model.read_settings(path), saved_model.read_variables(path))
