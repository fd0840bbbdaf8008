"""Learn from human masks."""

import dataclasses
from functools import partial
from pathlib import Path

import numpy as np

from fishjax import runtime
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.data.frames import Split
from fishjax.training.batches.segmenter import labelled_frame
from fishjax.training.corrections import masked_scene, train_on_labels
from fishjax.training.instance_phases import trainer
from fishjax.training.segmenter import Model, TrainingData, train_and_score, train_teacher
from fishjax.training.student import train_student

MULTI_HOST = True


def run(settings: Settings, dataset: Dataset, workdir: Path, model: Path | None = None) -> None:
    runtime.reuse_memory()
    masked, unlabelled, content = dataset.open_masks("train", "all")
    frames = [labelled_frame(frame) for frame in masked]

    def recipe(settings: Settings, start: Model, data: TrainingData, workdir: Path) -> Model:
        if start.settings.instances:
            boxed = dataset.open_boxes("train").frames if dataset.has_boxes else []
            boxes = {one.frame.name: one for one in boxed}
            scenes = [partial(masked_scene, one, boxes.get(one.frame.name)) for one in masked]
            bank = np.asarray(data.bank)
            return train_on_labels(settings, start, scenes, bank, trainer(settings, workdir))
        start = start._replace(settings=dataclasses.replace(start.settings, supervised=True))
        teacher = train_teacher(settings, "supervised", start, frames, workdir)
        return train_student(settings, teacher, frames, data.bank, workdir)

    train = Split([one.frame for one in masked] + unlabelled, content)
    train_and_score(recipe, settings, dataset, train, workdir, model)
