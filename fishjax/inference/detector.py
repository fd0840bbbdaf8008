"""A trained species detector at work."""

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
def _found(
    network: Detector, variables: Variables, image: images.Rgb, plate: images.Rgb
) -> PaddedDetections:
    motion = ops.to_float(image) - ops.to_float(plate)
    return jax.tree.map(lambda x: x[0], network.apply(variables, image[None], motion[None]))


class DetectorPredictor(Predictor):
    """A trained detector. It takes the pictures that a segmenter does, and answers in pixels."""

    predicts_masks = False

    @property
    def detail(self) -> int:
        """A picture is shrunk to this longest side first, as the model can use no more."""
        return max(self.settings.size)

    def predict(self, picture: Picture, plate: Picture | None = None) -> Instances:
        """The fish whose scores are over the model's threshold."""
        return self.detect(picture, plate).over(self.settings.threshold)

    def predict_frame(self, frame: PlatedFrame, with_mask: bool) -> tuple[Instances, None]:
        found = self.detect(frame.image, frame.plate)
        return found.resized(frame.image.shape[:2], frame.size), None

    def detect(self, picture: Picture, plate: Picture | None = None) -> Instances:
        """Every guess down to a score of 0.05, which may be up to three species for one box.

        `plate` is the same view with no fish in it.
        """
        image = as_rgb(picture)
        whole = image.shape[:2]
        canvas = images.match_orientation(self.settings.size, whole)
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
            _found(self.settings.detector, self._variables, *pair)
        )
        found = Instances(ops.clip_boxes(boxes, size), scores, labels).resized(size, whole)
        found = found.select((scores >= MIN_SCORE) & (found.boxes[:, 2:] > 0).all(1))
        return found.select(np.argsort(-found.scores, kind="stable"))
