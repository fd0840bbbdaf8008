"""Prediction with a trained segmenter: a teacher network, and perhaps its student."""

import copy
import functools
import math
from typing import NamedTuple, Self

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float

from fishjax.errors import InputError
from fishjax.inference import zoom
from fishjax.inference.arrays import Picture, as_rgb
from fishjax.inference.model_folder import ModelSettings
from fishjax.inference.plate_bank import PlateBank
from fishjax.inference.postprocessing import split_instances, without_uncounted
from fishjax.inference.predictor import VARIANTS, Predictor
from fishjax.media import images
from fishjax.media.plates import PlatedFrame, match_lighting
from fishjax.models.student import MULTIPLE
from fishjax.models.variables import Variables
from fishjax.structures import Instances, Polygon


class ProbabilityMaps(NamedTuple):
    """Probabilities at the model's working size, which may not be the picture's."""

    fish: Float[np.ndarray, "h w"]
    seam: Float[np.ndarray, "h w"]  # Where one fish lies over another.


class Outlines(NamedTuple):
    detections: Instances
    outlines: list[Polygon] | None
    areas: Float[np.ndarray, " n"] | None
    lengths: Float[np.ndarray, " n"] | None


@functools.partial(jax.jit, static_argnums=0)
def apply_to_one(network: nn.Module, variables: Variables, *inputs: np.ndarray) -> Array:
    """The network's output for one example, with no batch axis."""
    return network.apply(variables, *(x[None] for x in inputs))[0]


def input_size(trained: tuple[int, int], multiple: int, shape: tuple[int, ...]) -> tuple[int, int]:
    """The size nearest in aspect ratio to `shape`, from five of one area, to limit compilation."""
    side = math.sqrt(trained[0] * trained[1])
    sizes = [trained]
    for root_aspect in (0.866, 1):  # 4:3 and square.
        height, width = side * root_aspect, side / root_aspect
        sizes.append((round(height / multiple) * multiple, round(width / multiple) * multiple))
    sizes += [size[::-1] for size in sizes]
    return min(sizes, key=lambda size: abs(math.log(size[0] / size[1] * shape[1] / shape[0])))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -60)))


class SegmenterPredictor(Predictor):
    """A trained segmenter. Given no `plate`, it looks for one among those saved with it."""

    predicts_masks = True

    def __init__(self, settings: ModelSettings, variables: Variables) -> None:
        self.variant = "accurate"
        networks = dict(variables)
        self._plates = PlateBank(networks.pop("plates", ()))
        self._student = jax.device_put(networks.pop("student", None))
        super().__init__(settings, networks)

    def using(self, variant: str) -> Self:
        """The same model as `accurate`, which uses both networks, or `fast`, the student."""
        if variant not in VARIANTS:
            raise InputError(f"The variant is {variant!r}; choose from {', '.join(VARIANTS)}.")
        if variant not in self.variants:
            raise InputError("This model has no fast variant. Training it with stage2 adds one.")
        predictor = copy.copy(self)
        predictor.variant = variant
        return predictor

    def for_variant(self, name: str, video: bool = False) -> Self:
        automatic = self.variants[-1] if video else "accurate"
        return self.using(automatic if name == "auto" else name)

    @property
    def max_side(self) -> int:
        if self.settings.student and self.variant == "fast":
            return max(self.settings.student.size)
        return 3 * max(self.settings.size)

    def predict(self, picture: Picture, plate: Picture | None = None) -> images.Mask:
        """A boolean mask, true on fish."""
        return self.probability(picture, plate) > self.settings.threshold

    def probability(
        self, picture: Picture, plate: Picture | None = None
    ) -> Float[np.ndarray, "h w"]:
        image = as_rgb(picture)
        return images.resize(self._segment(image, plate, image.shape[:2])[0], image.shape[:2])

    def detect(self, picture: Picture, plate: Picture | None = None) -> Instances:
        image = as_rgb(picture)
        return self._segment(image, plate, image.shape[:2])[1]

    def predict_frame(
        self, frame: PlatedFrame, with_mask: bool
    ) -> tuple[Instances, images.Mask | None]:
        fish, instances = self._segment(frame.image, frame.plate, frame.size)
        mask = images.resize(fish, frame.size) > self.settings.threshold if with_mask else None
        return instances, mask

    def outline(self, picture: Picture, plate: Picture | None = None) -> Outlines:
        """What `detect` gives, beside its outlines, areas and lengths."""
        found = self.detect(picture, plate)
        return Outlines(found, found.outlines, found.areas, found.lengths)

    def _segment(
        self, image: images.Rgb, plate: Picture | None, size: tuple[int, ...]
    ) -> tuple[Float[np.ndarray, "h w"], Instances]:
        """The probability of fish at the model's working size, and the fish in pixels of `size`."""
        maps, settings = self.probability_maps(image, plate), self.settings
        found = split_instances(*maps, image, size, settings.threshold, settings.splitting)
        if settings.splitting.mask_counted_only:
            return without_uncounted(maps.fish, found, size, settings.threshold), found
        return maps.fish, found

    def probability_maps(self, image: images.Rgb, plate: Picture | None = None) -> ProbabilityMaps:
        image = images.shrink(image, self.max_side)
        background = self._background(image, plate) if self.settings.student else None
        if self.settings.student and self.variant == "fast":
            bias = np.array([self.settings.student.bias, 0], np.float32)
            logits = self._student_logits(image, background) + bias
        else:
            if background is not None:  # As more channels, so that both are cropped together.
                image = np.dstack([image, images.resize(background, image.shape[:2])])
            logits = self._ensemble_logits(image)
            if self.settings.zoom:
                logits = zoom.refine(image, logits, self._ensemble_logits, self.settings.zoom_crops)
        return ProbabilityMaps(_sigmoid(logits[..., 0]), _sigmoid(logits[..., 1]))

    def _background(self, image: images.Rgb, plate: Picture | None) -> images.Rgb | None:
        """The given plate, or else a saved one of this view, in the lighting of `image`."""
        if plate is not None:
            return match_lighting(as_rgb(plate), image)
        return next(iter(self._plates.matching(image)), None)

    def _student_logits(self, image: images.Rgb, plate: images.Rgb | None) -> zoom.Logits:
        assert self.settings.student
        size = input_size(self.settings.student.size, MULTIPLE, image.shape)
        image = images.resize(image, size)
        inputs = image, image if plate is None else images.resize(plate, size)
        has_plate = np.array(plate is not None)
        return np.asarray(
            apply_to_one(self.settings.fast_network, self._student, *inputs, has_plate)
        )

    def _ensemble_logits(self, channels: np.ndarray) -> zoom.Logits:
        """The blend of teacher and student, on a picture that may have its plate stacked on."""
        image, plate = (np.ascontiguousarray(channels[..., i : i + 3]) for i in (0, 3))
        size = input_size(self.settings.size, self.settings.spec.multiple, image.shape)
        resized = images.resize(image, size)
        teacher = np.asarray(apply_to_one(self.settings.segmenter, self._variables, resized))
        if self.settings.student:
            student = self._student_logits(image, plate if plate.size else None)
            logits = np.array(images.resize(student, size))
            logits[..., 0] += self.settings.teacher_weight * (teacher - logits[..., 0])
        else:
            logits = np.dstack([teacher, np.full_like(teacher, -20)])  # It predicts no seams.
        return images.resize(logits, image.shape[:2])
