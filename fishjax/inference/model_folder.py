"""The model folder: `model.json` and `weights.safetensors`. Nothing in it can run code."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fishjax import ops
from fishjax.errors import InputError
from fishjax.inference.instance_decoding import DecodeSettings
from fishjax.inference.postprocessing import SplitSettings
from fishjax.inference.zoom import ZoomSettings
from fishjax.media.files import digest, file_digest, read_json, write_file, write_json
from fishjax.models.detector import Detector, DetectorSettings
from fishjax.models.encoders import ENCODERS, Encoder
from fishjax.models.instances import InstanceStudent, InstanceTeacher
from fishjax.models.segmenter import Segmenter
from fishjax.models.student import MULTIPLE, Student
from fishjax.models.variables import Variables, variable_shapes

# Format 2 added `student`. Format 3 added `teacher_weight`, `zoom_crops`, `splitting` and
# `instances`.
FORMAT_VERSION = 3
MAX_SIDE = 4096
_SETTINGS, _WEIGHTS = "model.json", "weights.safetensors"


def _check_shape(section: str, encoder: str, height: int, width: int) -> None:
    if encoder not in ENCODERS:
        raise InputError(f"{section}.encoder is {encoder!r}; choose from {', '.join(ENCODERS)}.")
    if not (32 <= height <= MAX_SIDE and 32 <= width <= MAX_SIDE):
        raise InputError(f"{section}.height and {section}.width must be from 32 to {MAX_SIDE}.")


@dataclasses.dataclass(frozen=True)
class StudentSettings:
    """The encoder and the input size of the student, which alone is the `fast` variant.

    In that variant, the paper's segmenter adds `bias` to the logit of each pixel.
    """

    encoder: str
    height: int
    width: int
    bias: float = 0.0

    def __post_init__(self) -> None:
        _check_shape("student", self.encoder, self.height, self.width)
        if ENCODERS[self.encoder].single_scale:
            raise InputError(
                f"student.encoder needs fine feature maps, which {self.encoder} lacks."
            )

    @property
    def size(self) -> tuple[int, int]:
        return round(self.height / MULTIPLE) * MULTIPLE, round(self.width / MULTIPLE) * MULTIPLE


@dataclasses.dataclass(frozen=True)
class ModelSettings:
    """All that decides a model's output, except for its weights.

    Attributes:
        encoder: a key of `ENCODERS`.
        height: with `width`, the network's input size.
        threshold: a pixel, or a detection, with a higher score is fish.
        zoom: whether a segmenter makes a second pass on a crop around each fish.
        supervised: whether human labels went into the weights.
        enhance: the enhancement that its input goes through, or `none`.
        classes: the names of its labels.
        head: a detector's settings; None for a segmenter.
        student: a segmenter's fast model. Its variables are under `student`, beside `plates`.
        teacher_weight: the teacher's share of the logits in the `accurate` variant.
        zoom_crops: how `zoom` chooses and blends its crops.
        splitting: how a segmenter's probabilities become instances.
        instances: how an instance segmenter's maps become fish; None for any other model.
    """

    encoder: str
    height: int
    width: int
    threshold: float
    zoom: bool
    supervised: bool = False
    enhance: str = "none"
    classes: tuple[str, ...] = ("fish",)
    head: DetectorSettings | None = None
    student: StudentSettings | None = None
    teacher_weight: float = 0.5
    zoom_crops: ZoomSettings = dataclasses.field(default_factory=ZoomSettings)
    splitting: SplitSettings = dataclasses.field(default_factory=SplitSettings)
    instances: DecodeSettings | None = None

    def __post_init__(self) -> None:
        _check_shape("model", self.encoder, self.height, self.width)
        if not 0 < self.threshold < 1:
            raise InputError(f"model.threshold is {self.threshold}; it must be between 0 and 1.")
        if self.enhance not in (methods := ("none", *ops.ENHANCERS)):
            raise InputError(
                f"model.enhance is {self.enhance!r}; choose from {', '.join(methods)}."
            )

    @property
    def uses_plates(self) -> bool:
        return bool(self.student or self.instances or (self.head and self.head.plates))

    @property
    def spec(self) -> Encoder:
        return ENCODERS[self.encoder]

    @property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.spec, self.enhance)

    @property
    def detector(self) -> Detector:
        assert self.head
        return Detector(self.spec, len(self.classes), self.head, self.enhance)

    @property
    def instance_teacher(self) -> InstanceTeacher:
        return InstanceTeacher(self.spec, self.enhance)

    @property
    def fast_network(self) -> Student | InstanceStudent:
        assert self.student
        kind = InstanceStudent if self.instances else Student
        return kind(ENCODERS[self.student.encoder], self.enhance)

    @property
    def network(self) -> Detector | Segmenter | InstanceTeacher:
        if self.instances:
            return self.instance_teacher
        return self.detector if self.head else self.segmenter

    @property
    def size(self) -> tuple[int, int]:
        """(height, width), rounded to what the encoder can take."""
        step = self.spec.multiple
        return round(self.height / step) * step, round(self.width / step) * step


def _layout(saved_settings: dict[str, Any], variables: Variables) -> str:
    """A digest of the settings and shapes. While it matches, loading need not trace the network."""
    shapes = sorted((name, x.shape) for name, x in flatten_dict(variables, sep="/").items())
    return digest(
        repr(saved_settings | {"classes": tuple(saved_settings["classes"])}), repr(shapes)
    )


def save_model(folder: Path, settings: ModelSettings, variables: Variables) -> None:
    flat = {name: np.ascontiguousarray(x) for name, x in flatten_dict(variables, sep="/").items()}
    write_file(folder / _WEIGHTS, safetensors.numpy.save(flat))
    fields = dataclasses.asdict(settings)
    header = {"format_version": FORMAT_VERSION, "settings": fields}
    write_json(folder / _SETTINGS, header | {"layout": _layout(fields, variables)})


def _find(folder: Path) -> Path:
    """The model folder, given either that or the workdir that holds it."""
    for place in (folder, folder / "model"):
        if (place / _SETTINGS).is_file():
            return place
    raise InputError(f"{folder} is not a fishjax model: it has no {_SETTINGS}.")


def _constants[T](kind: type[T], saved: dict[str, Any]) -> T:
    """Saved numbers as a `kind`, each with the type of its default."""
    return kind(**{name: type(getattr(kind, name))(value) for name, value in saved.items()})


def read_settings(folder: Path) -> ModelSettings:
    path = _find(folder) / _SETTINGS
    saved = read_json(path)
    try:
        if (version := saved["format_version"]) > FORMAT_VERSION:
            raise InputError(f"its format is version {version}. Upgrade fishjax to open it.")
        fields = saved["settings"]
        parsed = {
            "classes": tuple(fields["classes"]),
            "head": fields["head"] and _constants(DetectorSettings, fields["head"]),
            "student": fields.get("student") and StudentSettings(**fields["student"]),
            "zoom_crops": _constants(ZoomSettings, fields.get("zoom_crops", {})),
            "splitting": _constants(SplitSettings, fields.get("splitting", {})),
            "instances": fields.get("instances")
            and _constants(DecodeSettings, fields["instances"]),
        }
        return ModelSettings(**fields | parsed)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"Cannot use {path}: {cause}") from error


def read_variables(folder: Path) -> Variables:
    path, settings = _find(folder) / _WEIGHTS, read_settings(folder)
    try:
        variables = unflatten_dict(safetensors.numpy.load_file(path), sep="/")
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise InputError(f"Cannot read the weights in {path}: {error}") from error
    saved = read_json(path.with_name(_SETTINGS))
    if saved.get("layout") == _layout(saved["settings"], variables):
        return variables
    wanted = variable_shapes(settings.network)
    if settings.student:
        count = len(variables.get("plates", ()))
        plates = jax.ShapeDtypeStruct((count, *settings.student.size, 3), np.uint8)
        wanted = wanted | {"student": variable_shapes(settings.fast_network), "plates": plates}
    if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, wanted):
        raise InputError(f"{path} does not hold the weights of the model in {_SETTINGS}.")
    return variables


def weights_digest(folder: Path) -> str:
    return file_digest(_find(folder) / _WEIGHTS)
