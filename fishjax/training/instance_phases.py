"""One phase of training for each of an instance segmenter's networks."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from fishjax.config.settings import Settings
from fishjax.inference.instance_segmenter import teacher_features, teacher_maps
from fishjax.inference.model_folder import ModelSettings
from fishjax.models.instances import CELLS_PER_PATCH, STUDENT_STRIDE
from fishjax.models.student import patch_size
from fishjax.models.variables import Variables, with_encoder
from fishjax.progress import progress
from fishjax.synth import scenes
from fishjax.synth.scenes import Scene
from fishjax.synth.shoals import ShoalSettings, SpriteBank
from fishjax.threads import threaded_map
from fishjax.training import loop, runs
from fishjax.training.batches.sampling import shuffled_batch
from fishjax.training.batches.views import PLATE_DROPOUT, StudentPatches, View
from fishjax.training.objectives import instances
from fishjax.training.probe import Features

_PATCH_SHARES = 0.63, 0.5  # The height and width of the student's patches, over the teacher's.

type Train = Callable[[loop.Objective, loop.BatchSource, Variables, loop.Phase], Variables]


def trainer(settings: Settings, workdir: Path) -> Train:
    """Returns a function that records a phase in `run.json`, and runs or resumes it."""

    def train(
        objective: loop.Objective, source: loop.BatchSource, start: Variables, phase: loop.Phase
    ) -> Variables:
        runs.record_phase(workdir, settings, phase)
        return loop.train(objective, lambda: source, start, phase, workdir)

    return train


def encode(model: ModelSettings, teacher: Variables, examples: Sequence[Scene]) -> list[Features]:
    """Returns the frozen encoder's features of each scene."""
    encoder = jax.device_put({"params": {"encoder": teacher["params"]["encoder"]}})

    def features(scene: Scene) -> Features:
        image = scenes.resize(scene, model.size).image
        return np.asarray(teacher_features(model.instance_teacher, encoder, image[None]))[0]

    return list(progress(threaded_map(features, examples), "Features", len(examples)))


def _head(teacher: Variables) -> Variables:
    return {"params": {name: x for name, x in teacher["params"].items() if name != "encoder"}}


def predict_maps(
    model: ModelSettings, teacher: Variables, examples: Iterable[tuple[Scene, Features]]
) -> Iterator[np.ndarray]:
    """Yields the teacher's maps of each scene."""
    head = jax.device_put(_head(teacher))

    def predict(example: tuple[Scene, Features]) -> np.ndarray:
        image, plate, *_ = scenes.resize(example[0], model.size)
        inputs = example[1], image, image if plate is None else plate, np.float32(plate is not None)
        maps = teacher_maps(model.instance_teacher, head, *(x[None] for x in inputs))
        return np.asarray(maps)[0]

    return threaded_map(predict, examples)


def train_teacher(
    settings: Settings,
    name: str,
    model: ModelSettings,
    teacher: Variables,
    examples: Sequence[tuple[Scene, Features]],
    train: Train,
) -> Variables:
    """Returns the teacher after its head has learned labelled scenes from their features."""
    rows, columns = (CELLS_PER_PATCH * side for side in examples[0][1].shape[:2])

    def example(rng: np.random.Generator, index: int) -> loop.Batch:
        scene, features = examples[index]
        if rng.random() < PLATE_DROPOUT:
            scene = scene._replace(plate=None)
        batch = instances.make_example(scenes.resize(scene, model.size), (rows, columns))
        return batch | {"features": features}

    steps, rate = settings.instances.steps, settings.train.learning_rate
    phase = runs.make_phase(settings, name, steps, rate, model.encoder, frozen=True)
    phase = dataclasses.replace(phase, lr_multipliers=(("(site_)?probe/", 0.0),))
    objective = instances.objective(
        functools.partial(model.instance_teacher.apply, method="decode")
    )
    source = functools.partial(shuffled_batch, example, len(examples), phase.seed)
    return with_encoder(
        train(objective, source, _head(teacher), phase), teacher["params"]["encoder"]
    )


def train_student(
    settings: Settings,
    model: ModelSettings,
    student: Variables,
    views: Sequence[View],
    bank: SpriteBank,
    shoals: ShoalSettings,
    train: Train,
) -> Variables:
    """Returns the student after it has learned from labelled views, with more fish pasted on."""
    assert model.student
    height, width = patch_size(model.size, _PATCH_SHARES)
    span = max(model.student.size)
    patches = StudentPatches(views, model.size, (height, width), span, bank, shoals)
    grid = height // STUDENT_STRIDE, width // STUDENT_STRIDE

    def example(rng: np.random.Generator, index: int) -> loop.Batch:
        return instances.make_example(patches.patch(rng, index), grid)

    steps, rate = settings.instances.student_steps, settings.student.learning_rate
    phase = runs.make_phase(settings, "student", steps, rate, model.student.encoder, frozen=False)
    source = functools.partial(shuffled_batch, example, len(views), phase.seed)
    return train(instances.objective(model.fast_network.apply), source, student, phase)
