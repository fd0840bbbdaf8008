"""Prediction with a trained species detector."""

import functools

import jax
import numpy as np

from fishjax import ops
from fishjax.inference.arrays import Picture, as_rgb
from fishjax.inference.predictor import Predictor
from fishjax.media import images
from fishjax.media.plates import PlatedFrame
from fishjax.models.detector import Detector, PaddedDetections
from fishjax.models.variables import Variables
from fishjax.structures import MIN_SCORE, Instances


@functools.partial(jax.jit, static_argnums=0)
def _detect(
    network: Detector, variables: Variables, image: images.Rgb, plate: images.Rgb
) -> PaddedDetections:
    motion = ops.to_float(image) - ops.to_float(plate)
    return jax.tree.map(lambda x: x[0], network.apply(variables, image[None], motion[None]))


class DetectorPredictor(Predictor):
    """A trained detector, which gives boxes with species."""

    predicts_masks = False

    @property
    def max_side(self) -> int:
        return max(self.settings.size)

    def predict(self, picture: Picture, plate: Picture | None = None) -> Instances:
        return self.detect(picture, plate).over(self.settings.threshold)

    def predict_frame(self, frame: PlatedFrame, with_mask: bool) -> tuple[Instances, None]:
        found = self.detect(frame.image, frame.plate)
        return found.resized(frame.image.shape[:2], frame.size), None

    def detect(self, picture: Picture, plate: Picture | None = None) -> Instances:
        """Every detection down to a score of 0.05. One box may have up to three species."""
        image = as_rgb(picture)
        source_size = image.shape[:2]
        canvas = images.match_orientation(self.settings.size, source_size)
        scale = images.fit_scale(source_size, canvas)
        size = tuple(max(round(side * scale), 1) for side in source_size)
        small = images.resize(image, size)
        inputs = np.empty((2, *canvas, 3), np.uint8)
        if size != canvas:
            inputs[:] = small.mean((0, 1))
        inputs[:, : size[0], : size[1]] = small
        if plate is not None:
            inputs[1, : size[0], : size[1]] = images.resize(as_rgb(plate), size)
        boxes, scores, labels = jax.device_get(
            _detect(self.settings.detector, self._variables, *inputs)
        )
        found = Instances(ops.clip_boxes(boxes, size), scores, labels).resized(size, source_size)
        found = found.select((scores >= MIN_SCORE) & (found.boxes[:, 2:] > 0).all(1))
        return found.select(np.argsort(-found.scores, kind="stable"))
