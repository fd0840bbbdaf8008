"""Stage 1: learn from synthetic fish pasted into empty habitats."""

import dataclasses
import functools

import numpy as np

from fishjax.data.demo import demo_split
from fishjax.data.frames import Frame
from fishjax.inference import plate_bank
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media.images import Mask
from fishjax.media.plates import dilate
from fishjax.progress import log
from fishjax.sequences import evenly_spaced
from fishjax.stages.job import Job
from fishjax.stages.trainer import Trainer, training
from fishjax.training.batches.segmenter import Confidence, TrainingFrame
from fishjax.training.pseudo_labels import as_habitat, pseudo_label

_SUSPECT = 0.1  # In a frame not known to be empty, the loss leaves out pixels likelier to be fish.
_SCOUTED = 160  # The most frames that the first model looks at.


def _scout(trainer: Trainer, frames: list[Frame]) -> list[TrainingFrame]:
    """Finds habitats with a first model that learns on procedural ones."""
    log.info("No frame is known to be empty, so a first model will say where the fish are.")
    job = trainer.job
    drawn = [TrainingFrame(frame) for frame in demo_split("train").frames if frame.empty]
    trainer.train("scout", trainer.lesson(drawn, "stage1"), job.config.train.epochs, share=0.3)
    frames = evenly_spaced(frames, min(job.config.stage2.frames, _SCOUTED))
    rough = SegmenterPredictor(dataclasses.replace(trainer.settings, zoom=False), trainer.variables)
    scenes = pseudo_label(rough, frames, job.workdir / "pseudo_labels" / "scout")
    return list(map(as_habitat, scenes))


def _moved(frame: Frame) -> Mask:
    moved = frame.motion_masks()
    assert moved is not None
    return moved[1]


def _suspect(frame: Frame) -> Confidence:
    return dilate(_moved(frame)) * np.uint8(127)


def _from_plates(frames: list[Frame]) -> list[TrainingFrame]:
    """A plate shows weed and glitter to be no fish, but is too smooth. So half of the habitats are
    frames, in which the loss leaves out whatever moves."""
    return [
        scene
        for frame in frames
        if frame.read_plate
        for scene in (
            TrainingFrame(Frame(frame.name, frame.read_plate)),
            TrainingFrame(frame, functools.partial(_suspect, frame)),
        )
    ]


def train(trainer: Trainer) -> None:
    habitats = [TrainingFrame(frame) for frame in trainer.frames if frame.empty]
    fixed = [frame for frame in trainer.frames if frame.read_plate and not frame.empty]
    others = [frame for frame in trainer.frames if not frame.read_plate and not frame.empty]
    trainer.measure(map(_moved, fixed))
    if others and not habitats:
        stills = plate_bank.attach_plates(
            evenly_spaced(others, 2 * trainer.job.config.stage2.frames)
        )
        fixed += [frame for frame in stills if frame.read_plate]
        others = [frame for frame in stills if not frame.read_plate]
    if not habitats and 4 * len(others) > len(fixed):
        habitats = _scout(trainer, others)
    lesson = trainer.lesson(habitats + _from_plates(fixed), "stage1", _SUSPECT)
    trainer.train("stage1", lesson, trainer.job.config.train.epochs)


def run(job: Job) -> None:
    with training(job) as trainer:
        train(trainer)
