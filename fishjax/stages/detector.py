"""Train the species detector."""

import dataclasses

import numpy as np
from jaxtyping import Float

from fishjax.config.defaults import DEMO_DETECTOR_STEPS, DETECTOR_STEPS
from fishjax.data.frames import BoxSplit
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.detector import DetectorPredictor
from fishjax.media.images import fit_scale
from fishjax.models.detector import DetectorSettings
from fishjax.models.variables import Variables
from fishjax.progress import log
from fishjax.stages import box_scores, features, runs
from fishjax.stages.job import Job
from fishjax.synth.settings import PasteSettings
from fishjax.training import loop
from fishjax.training.batches.detector import DetectorAugmentation, DetectorBatches
from fishjax.training.batches.labelled_fish import boxed_fish, species_bank
from fishjax.training.objectives import detection

_MOST_GROWTH = 4  # Of the model's size, for the sake of small fish.
_UNUSED = (
    "stage1.",
    "stage2.",
    "model.zoom",
    "train.pool",
    "train.fish",
    "train.crop_zoom",
    "train.adapt",
    "student.",
)


def _sides(train: BoxSplit, size: tuple[int, int]) -> Float[np.ndarray, "n 2"]:
    """The width and height of each training fish, as a model of `size` sees it."""
    return np.array(
        [box[2:] * fit_scale(frame.size, size) for frame, box, _ in boxed_fish(train.frames)]
    )


def _fitted(job: Job, train: BoxSplit) -> Job:
    """The job with a model for these classes, large enough for these fish and shoals."""
    config, settings = job.config.detector, job.model_settings
    usual = np.median(np.sqrt(_sides(train, settings.size).prod(1)))
    native = np.median([1 / fit_scale(frame.size, settings.size) for frame in train.frames])
    room = model_folder.MAX_SIDE / max(settings.height, settings.width)
    growth = max(min(config.fish_size / usual, native, _MOST_GROWTH, room), 1)
    crowd = max(len(frame.annotations.boxes) for frame in train.frames)
    settings = dataclasses.replace(
        settings,
        height=int(settings.height * growth),
        width=int(settings.width * growth),
        classes=train.classes,
        head=DetectorSettings(
            config.plates, config.parts, config.shifts, min(max(4 * crowd, 100), 1000)
        ),
    )
    return dataclasses.replace(job, model_settings=settings)


def _first_variables(job: Job) -> Variables:
    """All of a `--model` that is a detector with the same classes and parts; else its encoder."""
    if job.model and (saved := model_folder.read_settings(job.model)).head:
        ours, head = job.model_settings, job.config.detector
        if (saved.classes, saved.head.plates, saved.head.parts) == (
            ours.classes,
            head.plates,
            head.parts,
        ):
            return model_folder.read_variables(job.model)
    return runs.first_variables(job)


def _train(job: Job, train: BoxSplit, variables: Variables) -> Variables:
    config, settings = job.config.detector, job.model_settings
    short, long = np.percentile(_sides(train, settings.size).max(1), [10, 95])
    side, step = max(config.crop * max(settings.size), 1.5 * long), settings.spec.multiple
    height, width = (min(max(round(side / step), 3) * step, limit) for limit in settings.size)
    views = DetectorAugmentation(
        settings.size, (height, width), config.zoom, config.turn, config.upend, config.balance
    )

    recipe = None
    if config.paste:
        lengths = (min(float(x) / max(height, width), 0.7) for x in (1.2 * short, 1.25 * long))
        least, most = sorted(lengths)
        counts = (1 / (config.paste + 1),) * (config.paste + 1)
        recipe = PasteSettings(
            counts, (least, most), bend=0.05, match="none", upright=1.0, blur=0.012
        )
    drill = detection.DetectionTraining(
        recipe, config.relight, config.layout * max(settings.size), config.regions
    )

    given = job.config.train
    usual = DEMO_DETECTOR_STEPS if job.dataset.name == "demo" else DETECTOR_STEPS
    steps = job.steps(len(train.frames), given.epochs, usual)
    phase = runs.phase(job, "detector", steps, given.learning_rate or 1e-3)
    log.info(
        "detector: %d steps on %d frames of %d classes, seen at %dx%d",
        *(steps, len(train.frames), len(train.classes), *settings.size[::-1]),
    )
    scenes = DetectorBatches(train.frames, views, phase.seed)
    objective = detection.objective(
        settings.detector, drill, species_bank(train) if recipe else None
    )

    return loop.train(objective, lambda: scenes.batch, variables, phase, job.workdir)


def run(job: Job) -> None:
    splits, scored = job.dataset.splits(), job.dataset.scored_split()
    taught = splits[0] if len(splits) == 1 else "train"
    train = job.dataset.open_boxes(taught)
    if not boxed_fish(train.frames):
        raise InputError(f"The {taught} split of {job.dataset.root} has no box to learn from.")
    if scored == taught:
        log.warning(
            "There is only a %s split. The detector learns from it, and gets no score.", taught
        )
    val = None if scored == taught else job.dataset.open_boxes(scored)
    job = _fitted(job, train)
    if job.frozen and (job.config.detector.dae or job.config.detector.cluster):
        raise InputError(
            "detector.dae and detector.cluster train the encoder. Set model.freeze=False."
        )
    variables = _first_variables(job)
    with runs.recorded(job, train.digest, _UNUSED) as workdir:
        variables = _train(job, train, features.pretrain(job, train.frames, variables))
        model_folder.save_model(workdir / "model", job.model_settings, variables)
        log.info("The model is in %s", workdir / "model")
        if job.config.detector.parts:
            features.draw_parts(job, train.frames, variables)
        model = DetectorPredictor(job.model_settings, variables)
        box_scores.show(model, (val or train).frames, workdir)
        if val:
            box_scores.score(model, val, scored, workdir)
