"""A trained segmenter at work."""

import functools
import math

import jax
import numpy as np
from jaxtyping import Array, Float

from fishjax.data import images
from fishjax.data.saved_model import ModelSettings
from fishjax.inference import zoom
from fishjax.inference.arrays import Picture, as_rgb
from fishjax.inference.blobs import blobs
from fishjax.metrics.detection import Detections
from fishjax.models.segmenter import Segmenter
from fishjax.models.variables import Variables


@functools.partial(jax.jit, static_argnums=0)
def _logits(network: Segmenter, variables: Variables, image: images.Rgb) -> Array:
    return network.apply(variables, image[None])[0]


class Model:
    """A trained fish segmenter.

    Its methods take one picture of any size: a path, or an RGB, RGBA or grey array that is uint8
    or float in [0, 1]. They answer at the picture's own size.
    """

    def __init__(self, settings: ModelSettings, variables: Variables) -> None:
        self.settings, self.classes = settings, settings.classes
        self.variables = jax.device_put(variables)

    @property
    def detail(self) -> int:
        """A picture is shrunk to this longest side first, as the model can use no more."""
        return 3 * max(self.settings.size)

    def predict(self, picture: Picture) -> images.Mask:
        """A boolean mask, true on fish."""
        return self.probability(picture) > self.settings.threshold

    def detect(self, picture: Picture, plate: Picture | None = None) -> Detections:
        """A box for each blob, down to a score of 0.05. A segmenter has no use for a `plate`."""
        return blobs(self.probability(picture), self.settings.threshold)

    def probability(self, picture: Picture) -> Float[np.ndarray, "h w"]:
        """The probability of fish at each pixel."""
        image = as_rgb(picture)
        small = images.shrink(image, self.detail)
        logits = images.resize(self._look(small), small.shape[:2])
        if self.settings.zoom:
            logits = zoom.refine(small, logits, self._look)
        return images.resize(1 / (1 + np.exp(-np.maximum(logits, -60))), image.shape[:2])

    def _look(self, image: images.Rgb) -> zoom.Logits:
        """Runs the network at the nearest of three shapes: its own, that turned, or a square."""
        height, width = self.settings.size
        step = self.settings.spec.multiple
        side = round(math.sqrt(height * width) / step) * step
        aspect = image.shape[0] / image.shape[1]
        shapes = (height, width), (width, height), (side, side)
        size = min(shapes, key=lambda s: abs(math.log(s[0] / s[1] / aspect)))
        return np.asarray(
            _logits(self.settings.segmenter, self.variables, images.resize(image, size))
        )
