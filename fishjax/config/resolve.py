"""The one step that fits the `Auto` settings to the footage. It reads and writes nothing."""

import math
from typing import Any, NamedTuple

from fishjax.config.settings import FIELDS, Settings
from fishjax.errors import InputError
from fishjax.inference.model_folder import MAX_SIDE
from fishjax.models.encoders import ENCODERS

_MIN_FISH_LENGTH = 16  # In pixels. The student's input grows until a small fish is this long.
_MEDIAN_FISH_LENGTH = 40  # An instance segmenter's grows until the median fish is this long.
_MAX_VIDEO_GROWTH = 1.25  # A larger student would not keep up with every frame of a video.
_PAPER_ONLY = "stage1.", "stage2.", "segformer.", "train.epochs"
# An instance segmenter's own budgets. Each gives way to the general one, if that is given.
_INSTANCE_BUDGETS = {
    "instances.steps": "train.steps",
    "instances.pool": "train.pool",
    "instances.student_steps": "student.steps",
}


class FishStatistics(NamedTuple):
    """The fish of some frames. Lengths are shares of the frame's longer side."""

    short: float
    long: float
    crowd: float  # How many fish a busy frame has.
    median: float = 0.1


class FootageStatistics(NamedTuple):
    """What has been measured of the training frames. None means that it was not.

    Attributes:
        is_short: whether they come from only a few clips of fixed cameras.
        softness: their blur, as a sigma over the longer side.
        compression: their JPEG-like rounding, in levels of 255.
        longest_side: their median longer side, in pixels.
        fish: the sizes and numbers of their fish, from motion or from pseudo-labels.
        box_side: the median side of a labelled box, in pixels of the model's starting size.
        shrinkage: how many times larger than that size the median labelled picture is.
        has_video: whether any of them comes from a video.
    """

    is_short: bool = False
    softness: float | None = None
    compression: float | None = None
    longest_side: float = 0
    fish: FishStatistics | None = None
    box_side: float | None = None
    shrinkage: float = 1
    has_video: bool = False


def _schedule(start: Settings, is_short: bool) -> dict[str, Any]:
    """Returns the step counts and the learning rate."""
    model, train, auto = start.model, start.train, start.auto
    frozen = model.freeze
    if "model.freeze" in auto:
        frozen = ENCODERS[model.encoder].frozen_by_default and model.pretrained
    none_given = {"train.steps", "train.pool", "student.steps"} <= auto.keys() and not train.epochs
    factor = train.step_factor
    if "train.step_factor" in auto and not (is_short and none_given):
        factor = 1.0
    steps_given = "train.steps" not in auto
    student_steps = start.student.steps
    if "student.steps" in auto:
        student_steps = train.steps if steps_given else round(factor * student_steps)
    fitted = {
        "model.freeze": frozen,
        "train.step_factor": factor,
        "train.steps": math.ceil(factor * train.steps),
        "train.pool": math.ceil(factor * train.pool),
        "student.steps": student_steps,
        "train.fish": min(train.fish, 4 * max(train.steps, student_steps) * train.batch_size),
    }
    if start.segformer.steps:
        fitted["segformer.steps"] = (
            train.steps if steps_given else math.ceil(factor * start.segformer.steps)
        )
    if frozen and start.stage != "detector":
        fitted["train.learning_rate"] = round(3 * train.learning_rate, 12)
    if not frozen or steps_given or start.stage2.epochs:
        fitted["stage2.step_factor"] = 1.0
    return fitted


def _pasting(start: Settings, stage: str, footage: FootageStatistics) -> dict[str, Any]:
    """Returns the settings that make pasted fish as sharp, large and many as the real ones."""
    fitted: dict[str, Any] = {"softness": footage.softness, "compression": footage.compression}
    if fish := footage.fish:
        least = min(max(fish.short, 0.015), 0.15)
        most = round(min(max(1.3 * fish.long, 4 * least), 0.7), 3)
        fitted["size"] = round(least, 3), most
        # More fish are pasted where they are many, or so small that few would teach little.
        chances = getattr(start, stage).counts
        count = round(min(max(fish.crowd, 1.2 / most), 2.5 * (len(chances) - 1)))
        if count >= len(chances):
            fitted["counts"] = chances[0], *[(1 - chances[0]) / count] * count
    return {f"{stage}.{name}": value for name, value in fitted.items() if value is not None}


def _enlarged(start: Settings, section: str, factor: float) -> dict[str, int]:
    """Returns a network's height and width times `factor`, unless the user gave either."""
    names = f"{section}.height", f"{section}.width"
    if not all(name in start.auto for name in names):
        return {}
    factor = min(factor, MAX_SIDE / max(start.auto[name] for name in names))
    return {name: int(start.auto[name] * max(factor, 1)) for name in names}


def trains_instances(settings: Settings) -> bool:
    """Returns whether a new model is to be an instance segmenter, and not the paper's.

    Left `Auto`, it is the paper's if any setting asks for something that only that one has.
    """
    model, wanted = settings.model, settings.auto.get("instances.enabled")
    is_frozen = model.pretrained if "model.freeze" in settings.auto else model.freeze
    is_possible = is_frozen and ENCODERS[model.encoder].single_scale
    if wanted is None:
        if settings.instances.enabled and not is_possible:
            raise InputError("An instance segmenter needs a frozen DINOv2 as its model.encoder.")
        return settings.instances.enabled
    paper_settings_given = any(
        value != FIELDS[name].default
        for name, value in settings.flat().items()
        if name.startswith(_PAPER_ONLY) and name not in (*settings.auto, "stage2.frames")
    )
    return wanted and is_possible and not paper_settings_given


def _instances(
    start: Settings, footage: FootageStatistics, schedule: dict[str, Any]
) -> dict[str, Any]:
    """Returns an instance segmenter's budget, and the sizes at which it sees a frame."""
    fitted: dict[str, Any] = {}
    for name, general in _INSTANCE_BUDGETS.items():
        values = start.flat()
        scaled = math.ceil(schedule["train.step_factor"] * values[name])
        fitted[name] = scaled if general in start.auto else values[general]
    if "student.steps" in start.auto and "train.steps" not in start.auto:
        fitted["instances.student_steps"] = start.train.steps
    if start.train.adapt and footage.fish:
        longest = max(start.student.height, start.student.width)
        sharpest = footage.longest_side * (1 if footage.has_video else 2)
        wanted = min(_MEDIAN_FISH_LENGTH / footage.fish.median, sharpest)
        factor = min(wanted / longest, _MAX_VIDEO_GROWTH if footage.has_video else 2)
        fitted |= _enlarged(start, "student", factor)
        seen = min(wanted, footage.longest_side) / max(start.model.height, start.model.width)
        fitted["instances.windows"] = min(max(round(seen), 1), 2)
    return fitted


def resolve(settings: Settings, footage: FootageStatistics) -> Settings:
    """Returns the settings with each `Auto` one fitted to the footage. No other changes.

    It starts from the values in `settings.auto`, so it can be called again with new statistics.
    """
    start = settings.updated(settings.auto)
    fitted = _schedule(start, footage.is_short)
    fitted["instances.enabled"] = trains_instances(start)
    if fitted["instances.enabled"]:
        fitted |= _instances(start, footage, fitted)
    elif start.train.adapt:
        fitted |= _pasting(start, "stage1", footage) | _pasting(start, "stage2", footage)
        if footage.fish:
            wanted = min(_MIN_FISH_LENGTH / footage.fish.short, footage.longest_side)
            longest = max(start.student.height, start.student.width)
            fitted |= _enlarged(start, "student", min(wanted / longest, 2))
    if footage.box_side:
        factor = min(start.detector.fish_size / footage.box_side, footage.shrinkage, 4)
        fitted |= _enlarged(start, "model", factor)
    return start.updated({name: value for name, value in fitted.items() if name in start.auto})
