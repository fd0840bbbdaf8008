"""Prediction with a trained instance segmenter: its student, or both its networks."""

import functools

import jax
import numpy as np
from jaxtyping import Array
from scipy.special import expit

from fishjax.inference import instance_decoding
from fishjax.inference.arrays import Picture, as_rgb
from fishjax.inference.model_folder import ModelSettings
from fishjax.inference.segmenter import SegmenterPredictor, apply_to_one, input_size
from fishjax.media import images
from fishjax.media.plates import match_lighting
from fishjax.models.instances import FISH, InstanceTeacher
from fishjax.models.layers import Images
from fishjax.models.student import MULTIPLE
from fishjax.models.variables import Variables
from fishjax.structures import Instances


@functools.partial(jax.jit, static_argnums=0)
def teacher_features(network: InstanceTeacher, variables: Variables, pictures: Images) -> Array:
    return network.apply(variables, pictures, method="features")  # type: ignore[return-value]


@functools.partial(jax.jit, static_argnums=0)
def teacher_maps(network: InstanceTeacher, variables: Variables, *inputs: np.ndarray) -> Array:
    """Returns the maps for a batch of features, images, plates and whether each has a plate."""
    return network.apply(variables, *inputs, method="decode")  # type: ignore[return-value]


def student_maps(
    settings: ModelSettings,
    student: Variables,
    image: images.Rgb,
    plate: images.Rgb | None,
    size: tuple[int, int],
) -> np.ndarray:
    """Returns the student's maps of a picture that it sees at `size`."""
    return np.asarray(apply_to_one(settings.fast_network, student, *_inputs(image, plate, size)))


def magnified(size: tuple[int, int], factor: float) -> tuple[int, int]:
    """Returns the size nearest to `factor` times `size` that a student can take."""
    height, width = (max(round(factor * side / MULTIPLE), 1) * MULTIPLE for side in size)
    return height, width


class InstancePredictor(SegmenterPredictor):
    """A trained instance segmenter. The `accurate` variant blends the two networks' maps."""

    @property
    def _student_size(self) -> tuple[int, int]:
        assert self.settings.instances and self.settings.student
        factor = self.settings.instances.magnification if self.variant == "accurate" else 1
        return magnified(self.settings.student.size, factor)

    @property
    def max_side(self) -> int:
        assert self.settings.instances
        sides = [max(self._student_size)] if self.settings.student else []
        if self.variant == "accurate":
            sides.append(self.settings.instances.windows * max(self.settings.size))
        return max(sides)

    def _segment(
        self, image: images.Rgb, plate: Picture | None, size: tuple[int, ...]
    ) -> tuple[np.ndarray, Instances]:
        maps, constants = self.maps(image, plate), self.settings.instances
        assert constants
        bias = constants.fast_bias if self.variant == "fast" else constants.accurate_bias
        decoded = instance_decoding.decode(maps, constants)
        found = instance_decoding.to_instances(decoded, size, constants, bias)
        return expit(maps[..., FISH]), found

    def maps(self, image: images.Rgb, plate: Picture | None = None) -> np.ndarray:
        """Returns the dense predictions that `models.instances` describes."""
        image = images.shrink(image, self.max_side)
        background = None
        if plate is not None:
            background = match_lighting(images.shrink(as_rgb(plate), self.max_side), image)
        if not self.settings.student:
            return self._teacher_maps(image, background)
        size = input_size(self._student_size, MULTIPLE, image.shape)
        student = student_maps(self.settings, self._student, image, background, size)
        if self.variant == "fast":
            return student
        teacher = self._teacher_maps(image, background)
        return instance_decoding.blend(student, teacher, self.settings.teacher_weight)

    def _teacher_maps(self, image: images.Rgb, plate: images.Rgb | None) -> np.ndarray:
        """The encoder sees windows of the size that it was trained with, and the head sees all."""
        assert self.settings.instances
        count, network = self.settings.instances.windows, self.settings.instance_teacher
        height, width = input_size(self.settings.size, self.settings.spec.multiple, image.shape)
        inputs = [x[None] for x in _inputs(image, plate, (count * height, count * width))]
        features = [
            [
                teacher_features(network, self._variables, window)
                for window in np.split(row, count, 2)
            ]
            for row in np.split(inputs[0], count, 1)
        ]
        whole = np.concatenate([np.concatenate(row, 2) for row in features], 1)
        return np.asarray(teacher_maps(network, self._variables, whole, *inputs))[0]


def _inputs(image: images.Rgb, plate: images.Rgb | None, size: tuple[int, int]) -> list[np.ndarray]:
    image = images.resize(image, size)
    background = image if plate is None else images.resize(plate, size)
    return [image, background, np.array(plate is not None, np.float32)]
