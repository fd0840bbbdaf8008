"""The last phase of training: distilling the teacher into the fast student."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
from scipy.special import logit

from fishjax.config.settings import Settings
from fishjax.data.frames import Frame
from fishjax.inference import plate_bank
from fishjax.inference.model_folder import StudentSettings
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media import images
from fishjax.media.images import Rgb
from fishjax.media.plates import match_lighting
from fishjax.models.student import Student, patch_size
from fishjax.progress import progress
from fishjax.sequences import evenly_spaced
from fishjax.synth.compositor import FishBank
from fishjax.training import loop, runs
from fishjax.training.batches.segmenter import TrainingFrame
from fishjax.training.batches.student import StudentBatches
from fishjax.training.objectives import distillation
from fishjax.training.segmenter import Model

_MAX_STILLS = 1000  # The most stills that are searched for fixed views.
_PATCH_SHARES = 2 / 3, 1 / 2  # A training patch's share of the student's starting height and width.
_COUNTS, _HUDDLE = (0.3, 0.4, 0.3), 0.35  # Where its pasting differs from that of stage 2.
_FIN_WEIGHT = 5  # A teacher loses thin fins, and its student would lose more.
_CALIBRATION_FRAMES, _MAX_BIAS = 64, 1.5


def _still_plates(frames: list[TrainingFrame], size: tuple[int, int]) -> np.ndarray:
    """Returns a plate for each fixed view among the stills. Video has plates of its own."""
    stills = evenly_spaced([one for one in frames if not one.frame.read_plate], _MAX_STILLS)

    @functools.lru_cache(300)
    def small(index: int) -> tuple[Rgb, images.Mask]:
        frame, confidence = stills[index]
        fish = images.resize(confidence(), size) > 25 if confidence else np.zeros(size, bool)
        return images.resize(frame.image(max(size) * 9 // 10), size), fish

    groups = plate_bank.group_by_view(small(i)[0] for i in range(len(stills))) if stills else []
    made = [
        plate_bank.median_plate(*zip(*map(small, g), strict=True))
        for g in progress(groups, "Plates")
    ]
    return np.array(made, np.uint8).reshape(-1, *size, 3)


def _fitted_bias(student: SegmenterPredictor, frames: list[TrainingFrame]) -> float:
    """Returns what to add to the student's logits, so that its masks are as large as the labels.

    The weight on fins makes them larger.
    """
    found, area = [], 0
    with_fish = [one for one in frames if one.confidence]
    for frame, confidence in evenly_spaced(with_fish, _CALIBRATION_FRAMES):
        assert confidence
        fish = student.probability_maps(frame.image(student.max_side), frame.plate()).fish
        found.append(fish.ravel())
        area += int(np.sum(images.resize(confidence(), fish.shape) > 127))
    if not area:
        return 0
    ranked = np.sort(np.concatenate(found))
    return -round(float(np.clip(logit(ranked[-area]), -_MAX_BIAS, _MAX_BIAS)), 3)


def train_student(
    settings: Settings, model: Model, frames: list[TrainingFrame], bank: FishBank, workdir: Path
) -> Model:
    """Returns the model with a student that has learned the labels or pseudo-labels of `frames`."""
    if model.initial_student is None:
        return model
    wanted = settings.student
    student = StudentSettings(wanted.encoder, wanted.height, wanted.width)
    model_settings = dataclasses.replace(model.settings, student=student)
    longest = max(student.size)
    plates = _still_plates(frames, student.size)
    known_plates = plate_bank.PlateBank(plates)

    def plates_of(frame: Frame, image: Rgb) -> list[Rgb]:
        own = frame.plate(longest)
        if own is None:
            return known_plates.matching(image, 3)
        return [match_lighting(images.shrink(own, longest), image)]

    # Patches keep their size when the student's input grows, so that a step costs no more.
    start = settings.updated(settings.auto).student
    start_size = StudentSettings(start.encoder, start.height, start.width).size
    height, width = patch_size(start_size, _PATCH_SHARES)
    batches = StudentBatches(
        frames, plates_of, student.size, (height, width), settings.train.crop_zoom
    )

    pasting = None
    if settings.stage2.paste:
        least, most = (min(x * (longest / max(height, width)), 1.0) for x in settings.stage2.size)
        pasting = dataclasses.replace(
            settings.stage2.pasting, size=(least, most), counts=_COUNTS, huddle=_HUDDLE
        )
    network = model_settings.fast_network
    assert isinstance(network, Student)  # An instance segmenter's is trained by its own recipe.
    objective = distillation.objective(
        network,
        pasting,
        bank if pasting else None,
        settings.stage2.doubt,
        1 if model_settings.supervised else _FIN_WEIGHT,
    )
    phase = runs.make_phase(
        settings, "student", wanted.steps, wanted.learning_rate, wanted.encoder, False
    )
    runs.record_phase(workdir, settings, phase, frames=len(frames), paste=pasting and vars(pasting))
    source = functools.partial(batches.batch, phase.seed)
    trained = loop.train(objective, lambda: source, model.initial_student, phase, workdir)
    variables = model.variables | {"student": trained, "plates": plates}
    bias = _fitted_bias(SegmenterPredictor(model_settings, variables).using("fast"), frames)
    splitting = dataclasses.replace(model_settings.splitting, mask_counted_only=True)
    student = dataclasses.replace(student, bias=bias)
    return Model(
        dataclasses.replace(model_settings, student=student, splitting=splitting), variables
    )
