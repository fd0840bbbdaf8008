"""Every setting, with its type, default and allowed values. docs/reference.md explains them."""

import dataclasses
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from fishjax import ops
from fishjax.formats.lifeclef import PROTOCOLS
from fishjax.inference.predictor import VARIANTS
from fishjax.models.encoders import ENCODERS
from fishjax.models.mit import MixTransformer
from fishjax.synth.settings import MATCHES, PasteSettings


@dataclass(frozen=True)
class Auto:
    """Marks a setting that `resolve` may fit to the footage, starting from `value`."""

    value: Any


class Rule(NamedTuple):
    """The values that a setting allows, as a test and in words."""

    allows: Callable[[Any], bool]
    description: str


def _within(low: float, high: float) -> Rule:
    return Rule(lambda x: low <= x <= high, f"from {low} to {high}")


def _one_of(*names: str) -> Rule:
    return Rule(lambda x: x in names, f"one of {', '.join(names)}")


def _range(low: float, high: float) -> Rule:
    words = f"(least, most), from {low} to {high}"
    return Rule(lambda x: len(x) == 2 and low <= x[0] <= x[1] <= high, words)


def _is_mix_transformer(name: str) -> bool:
    return name in ENCODERS and isinstance(ENCODERS[name].module, MixTransformer)


def _setting(default: Any, rule: Rule | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"rule": rule})


OPTIMISERS = "adamw", "sgd", "muon"
_COUNT, _COUNT_OR_ZERO, _SHARE = _within(1, 10**9), _within(0, 10**9), _within(0, 1)
_POSITIVE = Rule(lambda x: x > 0, "over 0")
_CHANCES = Rule(
    lambda p: 2 <= len(p) <= 65 and min(p) >= 0 and math.isclose(sum(p), 1, abs_tol=1e-3),
    "the chances of 0, 1, ... up to 64 fish, summing to 1",
)


@dataclass(frozen=True)
class DataSection:
    dataset: str = ""
    tfds: bool | None = None
    protocol: str = _setting("unseen", _one_of(*PROTOCOLS))


@dataclass(frozen=True)
class ModelSection:
    encoder: str = "dinov2_small"
    pretrained: bool = True
    weights: str = ""
    freeze: bool = _setting(Auto(False))
    height: int = 252
    width: int = 448
    threshold: float = 0.5
    zoom: bool = True
    enhance: str = "none"
    variant: str = _setting("auto", _one_of("auto", *VARIANTS))


@dataclass(frozen=True)
class TrainSection:
    steps: int = _setting(Auto(500), _COUNT)
    step_factor: float = _setting(Auto(0.5), _POSITIVE)
    epochs: int | None = _setting(None, _COUNT)
    batch_size: int = _setting(8, _within(1, 65536))
    accumulate: int = _setting(1, _within(1, 1024))
    optimiser: str = _setting("adamw", _one_of(*OPTIMISERS))
    encoder_pace: float | None = _setting(None, _SHARE)
    learning_rate: float = _setting(Auto(1e-3), _POSITIVE)
    weight_decay: float = _setting(0.05, _SHARE)
    pool: int = _setting(Auto(600), _COUNT)
    fish: int = _setting(Auto(600), _within(1, 5000))
    crop_zoom: float = _setting(3.0, _within(1, 8))
    adapt: bool = True
    log_every: int = _setting(10, _COUNT)
    checkpoint_seconds: float = _setting(60.0, _COUNT_OR_ZERO)


@dataclass(frozen=True)
class PastingSection:
    """What stages 1 and 2 share. `PasteSettings` explains all but `fish_weight`."""

    counts: tuple[float, ...] = _setting(Auto((0.0, 0.1, 0.25, 0.3, 0.35)), _CHANCES)
    size: tuple[float, float] = _setting(Auto((0.07, 0.55)), _range(0.001, 2))
    tps: bool = True
    bend: float = _setting(0.1, _within(0, 0.5))
    match: str = _setting("background", _one_of("background", "none"))
    min_area: float = _setting(0.01, _SHARE)
    matched: float = _setting(0.5, _SHARE)
    lighting: bool = True
    upright: float = _setting(0.75, _SHARE)
    blur: float = _setting(0.007, _within(0, 0.1))
    softness: float = _setting(Auto(0.0), _within(0, 0.1))
    compression: float = _setting(Auto(0.0), _within(0, 255))
    huddle: float = _setting(0.0, _SHARE)
    fish_weight: float = _setting(5.0, _within(0.1, 100))

    @property
    def pasting(self) -> PasteSettings:
        fields = dataclasses.fields(PasteSettings)
        return PasteSettings(**{field.name: getattr(self, field.name) for field in fields})


@dataclass(frozen=True)
class Stage1Section(PastingSection):
    first_model_factor: float = _setting(0.3, _POSITIVE)


@dataclass(frozen=True)
class Stage2Section(PastingSection):
    counts: tuple[float, ...] = _setting(Auto((0.2, 0.4, 0.4)), _CHANCES)
    match: str = _setting("confident", _one_of(*MATCHES))
    min_area: float = _setting(0.0, _SHARE)
    fish_weight: float = _setting(2.0, _within(0.1, 100))
    paste: bool = True
    rounds: int = _setting(1, _COUNT)
    epochs: int | None = _setting(None, _COUNT)
    step_factor: float = _setting(Auto(0.7), _POSITIVE)
    rate_factor: float = _setting(0.7, _POSITIVE)
    settled: float = _setting(0.98, _SHARE)
    doubt: float = _setting(0.05, _within(0, 0.5))
    frames: int = _setting(300, _COUNT)


@dataclass(frozen=True)
class StudentSection:
    steps: int = _setting(Auto(2000), _COUNT_OR_ZERO)
    learning_rate: float = _setting(2e-3, _POSITIVE)
    encoder: str = "mobilenet_v3"
    weights: str = ""
    height: int = _setting(Auto(288))
    width: int = _setting(Auto(512))


@dataclass(frozen=True)
class SegformerSection:
    steps: int = _setting(Auto(0), _COUNT_OR_ZERO)
    encoder: str = _setting("mit_b0", Rule(_is_mix_transformer, "from mit_b0 to mit_b5"))
    learning_rate: float = _setting(1.5e-3, _POSITIVE)
    optimiser: str = _setting("muon", _one_of(*OPTIMISERS))
    feature_weight: float = _setting(1.0, _within(0, 100))


@dataclass(frozen=True)
class InstancesSection:
    enabled: bool = _setting(Auto(False))
    steps: int = _setting(Auto(250), _COUNT)
    student_steps: int = _setting(Auto(1400), _COUNT_OR_ZERO)
    pool: int = _setting(Auto(560), _COUNT)
    rounds: int = _setting(1, _COUNT_OR_ZERO)
    windows: int = _setting(Auto(1), _within(1, 8))
    suspect: float = _setting(0.25, _SHARE)
    doubt: float = _setting(0.2, _SHARE)
    confident: float = _setting(0.4, _SHARE)
    certain: float = _setting(0.65, _SHARE)
    largest_shoal: int = _setting(100, _within(2, 130))
    clutter: float = _setting(3.0, _within(0, 30))


@dataclass(frozen=True)
class DetectorSection:
    dae: bool = False
    cluster: bool = False
    parts: bool = False
    layout: bool = False
    plates: bool = True
    paste: int = _setting(4, _within(0, 32))
    shifts: int = _setting(5, _within(0, 50))
    fish_size: int = _setting(30, _within(0, 256))
    crop: float = _setting(0.55, _within(0.1, 1))
    zoom: tuple[float, float] = _setting((0.8, 2.0), _range(0.1, 8))
    turn: float = _setting(20.0, _within(0, 180))
    upend: float = _setting(0.0, _SHARE)
    relight: float = _setting(1.0, _within(0, 2))
    balance: float = _setting(0.5, _SHARE)
    regions: int = _setting(48, _within(8, 512))


@dataclass(frozen=True)
class FeaturesSection:
    crops: int = _setting(1024, _within(1, 4096))
    epochs: int = _setting(20, _COUNT)
    batch_size: int = _setting(32, _within(1, 4096))


@dataclass(frozen=True)
class SurveySection:
    frames: int | None = _setting(None, _COUNT)
    export_frames: int = _setting(100, _COUNT_OR_ZERO)
    overlay: bool = False


@dataclass(frozen=True)
class StereoSection:
    length: str = _setting("fork", _one_of("fork", "standard"))
    offset: float | None = None
    unit_mm: float | None = _setting(None, _POSITIVE)


@dataclass(frozen=True)
class CalibrateSection:
    columns: int = _setting(9, _within(3, 100))
    rows: int = _setting(6, _within(3, 100))
    square_mm: float | None = _setting(None, _POSITIVE)
    frames: int = _setting(80, _within(8, 1000))


@dataclass(frozen=True)
class ReviewSection:
    port: int = _setting(0, _within(0, 65535))
    author: str = ""
    browser: bool = True


@dataclass(frozen=True)
class VideoSection:
    fps: float = _setting(5.0, _within(0, 1000))


@dataclass(frozen=True)
class EnhanceSection:
    method: str = _setting("balance", _one_of(*ops.ENHANCERS))
    reference: str = ""


@dataclass(frozen=True)
class GenerateSection:
    count: int = _setting(64, _COUNT)
    format: str = _setting("coco", _one_of("coco", "yolo"))
    height: int = _setting(504, _within(32, 4096))
    width: int = _setting(896, _within(32, 4096))


@dataclass(frozen=True)
class Settings:
    """A checked config, with the same names.

    Attributes:
        auto: the starting value of each setting that the config left `Auto`, by its dotted name.
            Until `resolve` has fitted it, the setting itself holds that value.
    """

    stage: str = ""
    seed: int = _setting(0, _within(0, 10**6))
    data: DataSection = DataSection()
    model: ModelSection = ModelSection()
    train: TrainSection = TrainSection()
    stage1: Stage1Section = Stage1Section()
    stage2: Stage2Section = Stage2Section()
    student: StudentSection = StudentSection()
    segformer: SegformerSection = SegformerSection()
    instances: InstancesSection = InstancesSection()
    detector: DetectorSection = DetectorSection()
    features: FeaturesSection = FeaturesSection()
    survey: SurveySection = SurveySection()
    stereo: StereoSection = StereoSection()
    calibrate: CalibrateSection = CalibrateSection()
    review: ReviewSection = ReviewSection()
    video: VideoSection = VideoSection()
    enhance: EnhanceSection = EnhanceSection()
    generate: GenerateSection = GenerateSection()
    auto: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def flat(self) -> dict[str, Any]:
        """Returns each setting's value by its dotted name."""
        return {name: operator.attrgetter(name)(self) for name in FIELDS}

    def updated(self, values: Mapping[str, Any]) -> Self:
        """Returns a copy with these values, given by dotted name."""
        settings = self
        for name, value in values.items():
            section, _, leaf = name.partition(".")
            if leaf:
                value = dataclasses.replace(getattr(settings, section), **{leaf: value})
            settings = dataclasses.replace(settings, **{section: value})
        return settings


def _fields(holder: Any, prefix: str = "") -> dict[str, dataclasses.Field]:
    found: dict[str, dataclasses.Field] = {}
    for field in dataclasses.fields(holder):
        if dataclasses.is_dataclass(field.type):
            found |= _fields(field.type, f"{field.name}.")
        elif field.name != "auto":
            found[prefix + field.name] = field
    return found


FIELDS = _fields(Settings)  # Each setting's declaration, by its dotted name.
