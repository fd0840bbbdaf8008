"""The last phase of training: the fast student learns from the model so far."""

import dataclasses
import functools

import numpy as np

from fishjax.config.defaults import default_config
from fishjax.data.frames import Frame
from fishjax.inference import plate_bank
from fishjax.inference.model_folder import StudentSettings
from fishjax.media import images
from fishjax.media.images import Rgb
from fishjax.media.plates import match_lighting
from fishjax.models.student import MULTIPLE
from fishjax.progress import log, progress
from fishjax.sequences import evenly_spaced
from fishjax.stages import runs
from fishjax.stages.trainer import Trainer
from fishjax.synth.settings import PasteSettings
from fishjax.training import loop
from fishjax.training.batches.segmenter import TrainingFrame
from fishjax.training.batches.student import StudentBatches
from fishjax.training.objectives import distillation

_COMPARED = 1000  # The most stills that are searched for fixed views.
_PATCH = 2 / 3, 1 / 2  # Of the height and the width that the student sees.
_LEAST_LENGTH = 16  # Pixels, of a small fish.
_COUNTS = 0.3, 0.4, 0.3
_HUDDLE = 0.35
_FIN_WEIGHT = 5  # A teacher loses thin fins, and its student would lose more.


def _plates(scenes: list[TrainingFrame], size: tuple[int, int]) -> plate_bank.Plates:
    """Those of the stills' fixed views. Video brings its own."""
    stills = evenly_spaced([scene for scene in scenes if not scene.frame.read_plate], _COMPARED)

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


def _grown(trainer: Trainer, student: StudentSettings) -> StudentSettings:
    """A student of the default size sees up to twice as much, where fish are small."""
    usual, longest = default_config().student, max(student.size)
    if not trainer.shoal or (student.height, student.width) != (usual.height, usual.width):
        return student
    detail = np.median(
        [max(frame.image(2 * longest).shape) for frame in evenly_spaced(trainer.frames, 9)]
    )
    growth = max(min(_LEAST_LENGTH / (trainer.shoal.short * longest), detail / longest, 2), 1)
    return StudentSettings(
        student.encoder, int(student.height * growth), int(student.width * growth)
    )


def _recipe(trainer: Trainer, growth: float) -> PasteSettings:
    """That of stage 2, for a patch that is smaller than the frame by `growth`."""
    recipe = trainer.recipe("stage2")
    least, most = (min(length * growth, 1.0) for length in recipe.size)
    return dataclasses.replace(recipe, counts=_COUNTS, size=(least, most), huddle=_HUDDLE)


def train(trainer: Trainer, scenes: list[TrainingFrame]) -> None:
    job, config = trainer.job, trainer.job.config
    if not job.student:
        return
    student = _grown(trainer, job.student)
    settings = dataclasses.replace(job.model_settings, student=student)
    seen, plates = student.size, _plates(scenes, student.size)
    shares = zip(job.student.size, _PATCH, strict=True)
    height, width = (max(round(side * share / MULTIPLE), 2) * MULTIPLE for side, share in shares)
    known = plate_bank.PlateBank(plates)

    def plates_of(frame: Frame, image: Rgb) -> list[Rgb]:
        own = frame.plate(max(seen))
        return (
            known.matching(image, 3)
            if own is None
            else [match_lighting(images.shrink(own, max(seen)), image)]
        )

    patches = StudentBatches(scenes, plates_of, seen, (height, width), config.train.crop_zoom)
    phase = runs.student_phase(job, steps := round(trainer.effort * job.student_steps))
    log.info("student: %d steps on %d frames, seen at %dx%d", steps, len(scenes), *seen[::-1])
    recipe = _recipe(trainer, max(seen) / max(height, width)) if config.stage2.paste else None
    fin_weight = 1 if settings.supervised else _FIN_WEIGHT
    objective = distillation.objective(
        settings.fast_network,
        recipe,
        trainer.bank if recipe else None,
        config.stage2.doubt,
        fin_weight,
    )

    source = functools.partial(patches.batch, phase.seed)
    trained = loop.train(objective, lambda: source, trainer.student, phase, job.workdir)
    trainer.settings, trainer.extras = settings, {"student": trained, "plates": plates}
