"""Fine-tuning an instance segmenter on frames whose fish a person has marked or verified."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import numpy as np
from jaxtyping import Float

from fishjax.config.settings import Settings
from fishjax.data.frames import BoxedFrame, MaskedFrame
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.instance_segmenter import InstancePredictor
from fishjax.media import images
from fishjax.media.plates import match_lighting
from fishjax.models.variables import Variables
from fishjax.sequences import evenly_spaced
from fishjax.synth import scenes
from fishjax.synth.fish import fish_bank
from fishjax.synth.scenes import Scene
from fishjax.training import calibration, instance_phases, instance_recipe, loop, probe
from fishjax.training.batches.views import View, composite, random_view
from fishjax.training.instance_labels import cut_out_fish, from_boxes
from fishjax.training.segmenter import Model

_VIEWS_OF_A_FRAME = 4
# A few corrected frames are learned in a few minutes.
_BUDGET = {"instances.pool": 120, "instances.steps": 150, "instances.student_steps": 350}
_PROCEDURAL_FISH = 100


class CorrectedFrame(NamedTuple):
    """A frame with a box around every one of its fish, in pixels of `image`."""

    image: images.Rgb
    plate: images.Rgb | None
    boxes: Float[np.ndarray, "n 4"]


def _scene(frame: CorrectedFrame, fish: images.Mask, longest: int) -> Scene:
    image, plate = images.shrink(frame.image, longest), frame.plate
    size = image.shape[:2]
    if plate is not None:
        plate = match_lighting(images.resize(plate, size), image)
    boxes = np.reshape(frame.boxes, (-1, 4)) * (size[1] / frame.image.shape[1])
    mask = images.resize(fish.astype(np.float32), size) > 0.5
    return from_boxes(scenes.without_fish(image, plate), boxes, mask)


def masked_scene(masked: MaskedFrame, boxed: BoxedFrame | None, longest: int) -> Scene:
    """Returns a frame with its true fish. With no boxes, each blob of its mask is one fish."""
    mask = masked.mask()
    boxes = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:, :4] / mask.shape[1]
    if boxed:
        boxes = boxed.annotations.boxes[~boxed.annotations.crowd] / boxed.size[1]
    image = masked.frame.image(longest)
    return _scene(
        CorrectedFrame(image, masked.frame.plate(), boxes * image.shape[1]), mask, longest
    )


def train_on_labels(
    settings: Settings,
    model: Model,
    frames: Sequence[Callable[[int], Scene]],
    fish: np.ndarray,
    train: instance_phases.Train,
) -> Model:
    """Returns an instance segmenter after both its networks have learned from labelled frames.

    Args:
        settings: resolved settings.
        model: a trained instance segmenter.
        frames: each reads a frame with its labels, at no more than the given longer side.
        fish: RGBA fish. They and the labelled ones are pasted, so that crowds are not forgotten.
        train: runs a phase.
    """
    assert model.settings.instances
    # People's labels show how loose a box should be, and how small a fish is to be counted.
    as_drawn = dataclasses.replace(
        model.settings.instances, box_margin=0.0, full_side=1.0, usual_side=1.0
    )
    saved = dataclasses.replace(model.settings, supervised=True, instances=as_drawn)
    pool = settings.instances.pool
    rng, zoom = np.random.default_rng(settings.seed), settings.train.crop_zoom
    views: list[View] = []
    for read in evenly_spaced(list(frames), pool):
        scene = read(round(zoom * max(saved.size)))
        boxes = scene.boxes / max(scene.size)
        places = np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(1)])
        for number in range(max(pool // len(frames), _VIEWS_OF_A_FRAME)):
            aim = rng.choice(places) if number % 2 and len(places) else None
            views.append(random_view(rng, scene, saved.size, zoom, aim))
    labelled = [view.scene for view in views]
    own_fish = [s for scene in labelled for s in cut_out_fish(scene, np.ones(len(scene.boxes)))]
    bank = instance_recipe.sprite_bank(rng, fish)._replace(own_fish=own_fish)

    shoals = instance_recipe.teacher_shoals(settings, saved.size)
    chosen = [labelled[index] for index in rng.permutation(len(labelled))[:pool]]
    chosen[::4] = [
        composite(int(rng.integers(2**31)), scene, saved.size, bank, shoals)
        for scene in chosen[::4]
    ]
    teacher = {"params": model.variables["params"]}
    examples = list(zip(chosen, instance_phases.encode(saved, teacher, chosen), strict=True))
    teacher = instance_phases.train_teacher(settings, "supervised", saved, teacher, examples, train)
    real = [example for index, example in enumerate(examples) if index % 4] or examples
    teacher["params"]["site_probe"] = probe.fit_site_probe(real, saved.spec)
    variables = model.variables | teacher
    if model.initial_student is None or saved.student is None:
        saved, variables = dataclasses.replace(saved, student=None), teacher
    else:
        sizes = instance_recipe.measure_fish(views)
        shoals = instance_recipe.student_shoals(settings, max(saved.student.size), sizes)
        variables["student"] = instance_phases.train_student(
            settings, saved, model.initial_student, views, bank, shoals, train
        )
    maps = instance_phases.predict_maps(saved, teacher, real)
    seen = [
        calibration.Example(scene, own, scene.size[1])
        for (scene, _), own in zip(real, maps, strict=True)
    ]
    count = sum(len(set(np.unique(scene.ids)) - {0, scenes.IGNORED}) for scene, _ in real)
    return Model(calibration.calibrate(saved, variables.get("student"), seen, count), variables)


def fine_tune(
    settings: Settings,
    model: Path,
    frames: list[CorrectedFrame],
    workdir: Path,
    on_progress: Callable[[float], None],
) -> Path:
    """Returns the folder of a new model, which is `model` after it has learned from `frames`.

    Args:
        settings: its budgets are used where they are not `Auto`.
        model: the folder of an instance segmenter.
        frames: at least one.
        workdir: for the new model and the checkpoints, from which the same call resumes.
        on_progress: is given the share of the training that is done, from 0 to 1.
    """
    saved, variables = model_folder.read_settings(model), model_folder.read_variables(model)
    if not saved.instances:
        raise InputError(
            f"{model} is not an instance segmenter, so it cannot learn from boxes. Fit one by "
            "running the survey in a new --workdir."
        )
    settings = settings.updated({name: x for name, x in _BUDGET.items() if name in settings.auto})
    steps = settings.instances.steps + settings.instances.student_steps * bool(saved.student)
    predictor, batches = (
        InstancePredictor(saved, variables).for_variant("auto", video=True),
        itertools.count(),
    )

    def read(frame: CorrectedFrame, longest: int) -> Scene:
        return _scene(frame, predictor.probability(frame.image, frame.plate) > 0.3, longest)

    def train(
        objective: loop.Objective, source: loop.BatchSource, start: Variables, phase: loop.Phase
    ) -> Variables:
        def reporting(examples: Sequence[int]) -> loop.Batch:
            on_progress(min(next(batches) / steps, 1))
            return source(examples)

        return loop.train(objective, lambda: reporting, start, phase, workdir)

    fish = fish_bank(jax.random.key(settings.seed), min(settings.train.fish, _PROCEDURAL_FISH))
    readers = [functools.partial(read, frame) for frame in frames]
    start = Model(saved, variables, variables.get("student"))
    trained = train_on_labels(settings, start, readers, fish, train)
    model_folder.save_model(workdir / "model", trained.settings, trained.variables)
    on_progress(1)
    return workdir / "model"
