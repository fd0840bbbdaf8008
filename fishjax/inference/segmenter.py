"""A trained segmenter at work."""

import copy
import functools
import math
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float

from fishjax.errors import InputError
from fishjax.inference import zoom
from fishjax.inference.arrays import Picture, as_rgb
from fishjax.inference.model_folder import ModelSettings
from fishjax.inference.plate_bank import PlateBank
from fishjax.inference.postprocessing import split_instances
from fishjax.inference.predictor import Predictor
from fishjax.media import images
from fishjax.media.plates import PlatedFrame, match_lighting
from fishjax.models.segmenter import Segmenter
from fishjax.models.student import MULTIPLE, Student
from fishjax.models.variables import Variables
from fishjax.structures import Instances, Polygon

VARIANTS = "accurate", "fast"
_TEACHER = 0.5  # Its weight beside the student's, in the accurate model.


class ProbabilityMaps(NamedTuple):
    """Probabilities, at whatever size the model worked."""

    fish: Float[np.ndarray, "h w"]
    seam: Float[np.ndarray, "h w"]  # Where one fish lies over another.


class Outlines(NamedTuple):
    detections: Instances
    outlines: list[Polygon] | None
    areas: Float[np.ndarray, " n"] | None
    lengths: Float[np.ndarray, " n"] | None


@functools.partial(jax.jit, static_argnums=0)
def _logits(network: Segmenter | Student, variables: Variables, *inputs: np.ndarray) -> Array:
    return network.apply(variables, *(x[None] for x in inputs))[0]


def _shape(own: tuple[int, int], step: int, picture: tuple[int, ...]) -> tuple[int, int]:
    """The nearest to the picture's of five shapes of one area, so that few are ever compiled."""
    side = math.sqrt(own[0] * own[1])
    shapes = [own] + [
        (round(side * root / step) * step, round(side / root / step) * step) for root in (0.866, 1)
    ]
    shapes += [shape[::-1] for shape in shapes]
    return min(shapes, key=lambda s: abs(math.log(s[0] / s[1] * picture[1] / picture[0])))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -60)))


class SegmenterPredictor(Predictor):
    """A trained fish segmenter.

    Its methods take one picture of any size: a path, or an RGB, RGBA or grey array that is uint8
    or float in [0, 1]. They answer at the picture's own size. `plate` is the same view with no
    fish; without one, the model looks for the view among those that it learned from.
    """

    predicts_masks = True

    def __init__(self, settings: ModelSettings, variables: Variables) -> None:
        self.variant = "accurate"
        networks = dict(variables)
        self._scenery = PlateBank(networks.pop("plates", ()))
        self._student = jax.device_put(networks.pop("student", None))
        super().__init__(settings, networks)

    def using(self, variant: str) -> Self:
        """The same model as `accurate`, which uses both networks, or `fast`, the student."""
        if variant not in VARIANTS:
            raise InputError(f"The variant is {variant!r}; choose from {', '.join(VARIANTS)}.")
        if variant == "fast" and not self.settings.student:
            raise InputError("This model has no fast variant. Training it with stage2 adds one.")
        chosen = copy.copy(self)
        chosen.variant = variant
        return chosen

    def for_variant(self, name: str, video: bool = False) -> Self:
        if name == "auto":
            name = "fast" if video and self.settings.student else "accurate"
        return self.using(name)

    @property
    def detail(self) -> int:
        """A picture is shrunk to this longest side first, as the model can use no more."""
        if self.settings.student and self.variant == "fast":
            return max(self.settings.student.size)
        return 3 * max(self.settings.size)

    def predict(self, picture: Picture, plate: Picture | None = None) -> images.Mask:
        """A boolean mask, true on fish."""
        return self.probability(picture, plate) > self.settings.threshold

    def probability(
        self, picture: Picture, plate: Picture | None = None
    ) -> Float[np.ndarray, "h w"]:
        """The probability of fish at each pixel."""
        image = as_rgb(picture)
        return images.resize(self.probability_maps(image, plate).fish, image.shape[:2])

    def detect(self, picture: Picture, plate: Picture | None = None) -> Instances:
        """A box for each fish, down to a score of 0.05."""
        image = as_rgb(picture)
        return self.part(self.probability_maps(image, plate), image, image.shape[:2])

    def predict_frame(
        self, frame: PlatedFrame, with_mask: bool
    ) -> tuple[Instances, images.Mask | None]:
        maps = self.probability_maps(frame.image, frame.plate)
        mask = images.resize(maps.fish, frame.size) > self.settings.threshold if with_mask else None
        return self.part(maps, frame.image, frame.size), mask

    def outline(self, picture: Picture, plate: Picture | None = None) -> Outlines:
        """What `detect` gives, beside its outlines, areas and lengths."""
        found = self.detect(picture, plate)
        return Outlines(found, found.outlines, found.areas, found.lengths)

    def part(self, verdict: ProbabilityMaps, image: images.Rgb, size: tuple[int, ...]) -> Instances:
        """The single fish of a verdict on `image`, in pixels of a source of `size`."""
        return split_instances(*verdict, self.settings.threshold, size, image)

    def probability_maps(self, image: images.Rgb, plate: Picture | None = None) -> ProbabilityMaps:
        small, behind = images.shrink(image, self.detail), None
        if self.settings.student:
            given = (
                self._scenery.matching(small)
                if plate is None
                else [match_lighting(as_rgb(plate), small)]
            )
            behind = given[0] if given else None
        if self.variant == "fast":
            logits = self._student_look(small, behind)
        else:
            both = (
                small
                if behind is None
                else np.dstack([small, images.resize(behind, small.shape[:2])])
            )
            logits = self._look(both)
            if self.settings.zoom:
                logits = zoom.refine(both, logits, self._look)
        return ProbabilityMaps(_sigmoid(logits[..., 0]), _sigmoid(logits[..., 1]))

    def _student_look(self, image: images.Rgb, plate: images.Rgb | None) -> zoom.Logits:
        assert self.settings.student
        size = _shape(self.settings.student.size, MULTIPLE, image.shape)
        image = images.resize(image, size)
        inputs = image, image if plate is None else images.resize(plate, size)
        plated = np.array(plate is not None)
        return np.asarray(_logits(self.settings.fast_network, self._student, *inputs, plated))

    def _look(self, both: np.ndarray) -> zoom.Logits:
        """Both networks' logits for a picture that may have its plate as three more channels."""
        image, plate = (np.ascontiguousarray(both[..., i : i + 3]) for i in (0, 3))
        size = _shape(self.settings.size, self.settings.spec.multiple, image.shape)
        fish = np.asarray(
            _logits(self.settings.segmenter, self._variables, images.resize(image, size))
        )
        logits = np.dstack([fish, np.full_like(fish, -20)])
        if self.settings.student:
            logits = np.array(
                images.resize(self._student_look(image, plate if plate.size else None), size)
            )
            logits[..., 0] += _TEACHER * (fish - logits[..., 0])
        return images.resize(logits, image.shape[:2])
