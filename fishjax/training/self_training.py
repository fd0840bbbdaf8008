"""Jelea 2024's two stages: learn from pasted fish, then from the model's own pseudo-labels."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fishjax.config.resolve import resolve
from fishjax.config.settings import Settings
from fishjax.data.demo import demo_split
from fishjax.data.frames import Frame, MaskedFrame
from fishjax.inference import plate_bank
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media.plates import dilate
from fishjax.progress import log
from fishjax.sequences import evenly_spaced
from fishjax.training import fitting
from fishjax.training.batches.segmenter import Confidence, TrainingFrame, labelled_frame
from fishjax.training.instance_recipe import train_instances
from fishjax.training.pseudo_labels import as_background, fish_mask, pooled_iou, pseudo_label
from fishjax.training.segformer import train_segformer
from fishjax.training.segmenter import Model, TrainingData, train_teacher
from fishjax.training.student import train_student

_STAGE1_DOUBT = 0.1  # Stage 1's loss leaves out real pixels that are likelier than this to be fish.
_MAX_BACKGROUNDS = 160  # The most frames that the first model makes into backgrounds.


def _ignore_motion(frame: Frame) -> Confidence:
    return dilate(fitting.motion_mask(frame)) * np.uint8(127)


def train_stage1(settings: Settings, model: Model, data: TrainingData, workdir: Path) -> Model:
    """Returns the model after it has learned from fish pasted on backgrounds.

    Those are the empty frames, the plates of fixed cameras, and their frames without what moves.
    If there are too few, a first model learns on procedural backgrounds and masks the real fish.
    """
    if model.settings.instances:
        return train_instances(settings.updated({"instances.rounds": 0}), model, data, workdir)
    train = functools.partial(train_teacher, section=settings.stage1, bank=data.bank)
    backgrounds = [TrainingFrame(frame) for frame in data.frames if frame.empty]
    fixed = [frame for frame in data.frames if frame.read_plate and not frame.empty]
    others = [frame for frame in data.frames if not frame.read_plate and not frame.empty]
    if others and not backgrounds:
        stills = plate_bank.attach_plates(evenly_spaced(others, 2 * settings.stage2.frames))
        fixed += [frame for frame in stills if frame.read_plate]
        others = [frame for frame in stills if not frame.read_plate]
    if not backgrounds and 4 * len(others) > len(fixed):
        log.info("No frame is known to be empty, so a first model will say where the fish are.")
        drawn = [TrainingFrame(frame) for frame in demo_split("train").frames if frame.empty]
        factor = settings.stage1.first_model_factor
        model = train(settings, "scout", model, drawn, workdir, step_factor=factor)
        first = SegmenterPredictor(dataclasses.replace(model.settings, zoom=False), model.variables)
        others = evenly_spaced(others, min(settings.stage2.frames, _MAX_BACKGROUNDS))
        labelled = pseudo_label(first, others, workdir / "pseudo_labels" / "scout")
        backgrounds = [as_background(frame) for frame in labelled]
    for frame in fixed:
        # A plate shows that weed and glitter are not fish, but alone it is too smooth.
        assert frame.read_plate
        backgrounds.append(TrainingFrame(Frame(frame.name, frame.read_plate)))
        backgrounds.append(TrainingFrame(frame, functools.partial(_ignore_motion, frame)))
    return train(settings, "stage1", model, backgrounds, workdir, doubt=_STAGE1_DOUBT)


def train_stage2(
    settings: Settings,
    model: Model,
    data: TrainingData,
    workdir: Path,
    masked: Sequence[MaskedFrame] = (),
) -> Model:
    """Returns the model after rounds of training on its pseudo-labels, with a new student.

    The frames in `masked` keep their human masks. The fish are measured again from each set of
    pseudo-labels, and the `Auto` settings are fitted to them.
    """
    if model.settings.instances:
        return train_instances(settings, model, data, workdir)
    most, statistics = settings.stage2.frames, data.statistics
    labelled = [labelled_frame(frame) for frame in masked]
    labelled_names = {one.frame.name for one in masked}
    rest = [frame for frame in data.frames if frame.name not in labelled_names]
    empty = [TrainingFrame(f) for f in evenly_spaced([f for f in rest if f.empty], most)]
    unknown = evenly_spaced([frame for frame in rest if not frame.empty], most)

    def label(model: Model, name: str, frames: list[Frame]) -> list[TrainingFrame]:
        nonlocal settings, statistics
        predictor = SegmenterPredictor(model.settings, model.variables)
        found = pseudo_label(predictor, frames, workdir / "pseudo_labels" / name)
        fish = fitting.measure_fish(map(fish_mask, evenly_spaced(labelled + found, most)))
        statistics = statistics._replace(fish=fish or statistics.fish)
        settings = resolve(settings, statistics)
        return found

    chosen = unknown
    if settings.model.freeze and settings.stage2.step_factor < 1:
        # A frozen teacher sees only its pool of crops, so more labels would go unused.
        pool = settings.auto.get("train.pool", settings.train.pool)
        chosen = evenly_spaced(unknown, max(pool // 4, 1))
    previous: list[TrainingFrame] = []
    for number in range(1, settings.stage2.rounds + 1):
        name = f"stage2_round{number}"
        current = label(model, name, chosen)
        if previous:
            iou = pooled_iou(previous, current)
            log.info("The new pseudo-labels have an IoU of %.1f with the last.", 100 * iou)
            if iou >= settings.stage2.settled:
                break
        model = train_teacher(
            settings,
            name,
            model,
            labelled + empty + current,
            workdir,
            section=settings.stage2,
            bank=data.bank if settings.stage2.paste else None,
            doubt=settings.stage2.doubt,
            step_factor=settings.stage2.step_factor,
        )
        previous = current
    if model.initial_student is None and not settings.segformer.steps:
        return model
    frames = labelled + empty + label(model, "student", unknown)
    if settings.segformer.steps:
        return train_segformer(settings, model, frames, data.bank, workdir)
    return train_student(settings, model, frames, data.bank, workdir)


def train_unsupervised(
    settings: Settings, model: Model, data: TrainingData, workdir: Path
) -> Model:
    """Returns the model after stage 1 and stage 2, or after an instance segmenter's own recipe."""
    if not model.settings.instances:
        model = train_stage1(settings, model, data, workdir)
    return train_stage2(settings, model, data, workdir)
