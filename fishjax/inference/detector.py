"""A trained species detector at work."""

import functools

import jax
import numpy as np

from fishjax import ops
from fishjax.data import images
from fishjax.data.saved_model import ModelSettings
from fishjax.inference.arrays import Picture, as_rgb
from fishjax.metrics.detection import LEAST_SCORE, Detections
from fishjax.models.detector import Detector, Found
from fishjax.models.variables import Variables


@functools.partial(jax.jit, static_argnums=0)
def _found(network: Detector, variables: Variables, image: images.Rgb, plate: images.Rgb) -> Found:
    motion = ops.to_float(image) - ops.to_float(plate)
    return jax.tree.map(lambda x: x[0], network.apply(variables, image[None], motion[None]))


class SpeciesModel:
    """A trained detector. It takes the pictures that a segmenter does, and answers in pixels."""

    def __init__(self, settings: ModelSettings, variables: Variables) -> None:
        self.settings, self.classes = settings, settings.classes
        self.variables = jax.device_put(variables)

    @property
    def detail(self) -> int:
        """A picture is shrunk to this longest side first, as the model can use no more."""
        return max(self.settings.size)

    def predict(self, picture: Picture, plate: Picture | None = None) -> Detections:
        """The fish whose scores are over the model's threshold."""
        return self.detect(picture, plate).over(self.settings.threshold)

    def detect(self, picture: Picture, plate: Picture | None = None) -> Detections:
        """Every guess down to a score of 0.05, which may be up to three species for one box.

        `plate` is the same view with no fish in it.
        """
        image = as_rgb(picture)
        whole = image.shape[:2]
        canvas = images.same_way_up(self.settings.size, whole)
        scale = images.fit_scale(whole, canvas)
        size = tuple(max(round(side * scale), 1) for side in whole)
        small = images.resize(image, size)
        pair = np.empty((2, *canvas, 3), np.uint8)
        if size != canvas:
            pair[:] = small.mean((0, 1))
        pair[:, : size[0], : size[1]] = small
        if plate is not None:
            pair[1, : size[0], : size[1]] = images.resize(as_rgb(plate), size)
        boxes, scores, labels = jax.device_get(
            _found(self.settings.detector, self.variables, *pair)
        )
        found = Detections(ops.clip_boxes(boxes, size), scores, labels).scaled(size, whole)
        found = found.where((scores >= LEAST_SCORE) & (found.boxes[:, 2:] > 0).all(1))
        return found.where(np.argsort(-found.scores, kind="stable"))
