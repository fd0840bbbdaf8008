"""Training an instance segmenter with no labels. docs/methods.md explains each step."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.config.resolve import FishStatistics, resolve
from fishjax.config.settings import Settings
from fishjax.inference.model_folder import ModelSettings, StudentSettings
from fishjax.models.variables import Variables
from fishjax.progress import log, progress
from fishjax.sequences import evenly_spaced
from fishjax.synth.clutter import make_clutter
from fishjax.synth.scenes import Scene
from fishjax.synth.shoals import ShoalSettings, SpriteBank
from fishjax.synth.sprites import Sprite, make_sprite
from fishjax.training import instance_phases, probe
from fishjax.training.batches.views import (
    View,
    aimed_crops,
    composite,
    fish_in_frame,
    random_crop,
)
from fishjax.training.instance_labels import ProbedCrop, cut_out_fish, label_crop, probe_crops
from fishjax.training.probe import Features
from fishjax.training.scenery import StaticMaps
from fishjax.training.segmenter import Model, TrainingData

# The shares of the teacher's pool: random views, and as many composites of them; views of the
# fish that it then finds; and composites with the site's own fish.
_RANDOM, _AIMED, _OWN = 0.3, 0.25, 0.15
_CLUTTER = 150  # Different objects.
_PROBE_PICTURES = 96
_MIN_FISH = 10  # Fewer confident fish say nothing of their sizes, and are not pasted.


class _Composite(NamedTuple):
    """How to make a composite again, once the labels of its view have changed."""

    view: int
    seed: int
    bank: SpriteBank


def _label(
    settings: Settings, model: ModelSettings, teacher: Variables, crops: Sequence[ProbedCrop]
) -> tuple[list[View], list[Sprite]]:
    """Returns the crops with the teacher's pseudo-labels, and their surest fish cut out."""
    found = instance_phases.find_fish(model, teacher, ((c.view.scene, c.features) for c in crops))
    views, own_fish = [], []
    for crop, decoded in zip(crops, found, strict=True):
        view, scores = label_crop(crop, decoded, settings.instances)
        views.append(view)
        own_fish += cut_out_fish(view.scene, scores > settings.instances.certain)
    return views, own_fish if len(own_fish) >= _MIN_FISH else []


def measure_fish(views: Sequence[View]) -> FishStatistics | None:
    """Returns the sizes of the fish. Only the closer views show the small ones."""
    fish = [fish_in_frame(view)[:, 2] for view in sorted(views, key=lambda v: v.span)]
    lengths, close = np.concatenate(fish), np.concatenate(fish[len(fish) // 2 :])
    if len(close) < _MIN_FISH:
        return None
    crowd = np.quantile([len(each) for each in fish], 0.75)
    return FishStatistics(*map(float, (np.quantile(close, 0.1), np.quantile(lengths, 0.98), crowd)))


def sprite_bank(rng: np.random.Generator, fish: np.ndarray) -> SpriteBank:
    """Returns sprites of these RGBA fish, and of procedural clutter."""
    return SpriteBank([make_sprite(one) for one in fish], make_clutter(rng, _CLUTTER))


def teacher_shoals(settings: Settings, size: tuple[int, int]) -> ShoalSettings:
    """Returns what is pasted on a view, for a teacher whose input has this `size`."""
    return ShoalSettings(
        length=(0.027 * max(size), 0.6 * max(size)),
        largest_shoal=settings.instances.largest_shoal,
        clutter=settings.instances.clutter,
    )


def student_shoals(settings: Settings, span: int, fish: FishStatistics | None) -> ShoalSettings:
    """Returns what is pasted on a patch, for a student whose input is `span` pixels long."""
    short, long = (fish.short, fish.long) if fish else (0.03, 0.3)
    return ShoalSettings(
        length=(max(0.6 * short * span, 8), max(1.2 * long * span, 60)),
        groups=1.2,
        largest_shoal=min(settings.instances.largest_shoal, 20),
        coverage=0.15,
        clutter=settings.instances.clutter / 3,
    )


def train_instances(settings: Settings, model: Model, data: TrainingData, workdir: Path) -> Model:
    """Returns the instance segmenter after it has learned from composites and pseudo-labels."""
    chosen, saved, size = settings.instances, model.settings, model.settings.size
    rng, train = np.random.default_rng(settings.seed), instance_phases.trainer(settings, workdir)
    teacher = {"params": model.variables["params"]}
    encode = functools.partial(instance_phases.encode, saved, teacher)
    label = functools.partial(_label, settings, saved)
    bank = sprite_bank(rng, np.asarray(data.bank))
    shoals = teacher_shoals(settings, size)

    def paste(views: Sequence[View], composites: Sequence[_Composite]) -> list[Scene]:
        return [composite(c.seed, views[c.view].scene, size, c.bank, shoals) for c in composites]

    def teach(name: str, examples: Iterable[tuple[Scene, Features]]) -> Variables:
        return instance_phases.train_teacher(settings, name, saved, teacher, list(examples), train)

    count, zoom = max(round(_RANDOM * chosen.pool), 1), settings.train.crop_zoom
    static = StaticMaps(data.frames)
    frames = itertools.islice(itertools.cycle(evenly_spaced(data.frames, count)), count)
    crops = [random_crop(rng, frame, size, zoom) for frame in progress(frames, "Crops", count)]
    views = [crop.view for crop in crops]
    composites = [_Composite(index, int(rng.integers(2**31)), bank) for index in range(count)]
    pasted = paste(views, composites)
    real_features, pasted_features = encode([view.scene for view in views]), encode(pasted)

    sample = evenly_spaced(list(zip(pasted, pasted_features, strict=True)), _PROBE_PICTURES)
    linear_probe = probe.fit_probe(sample, saved.spec)
    teacher["params"] = teacher["params"] | {"probe": linear_probe}
    real = probe_crops(crops, real_features, linear_probe, static, chosen.suspect)
    views = [label_crop(crop, None, chosen)[0] for crop in real]
    teacher = teach("teacher", zip(paste(views, composites), pasted_features, strict=True))

    views, _ = label(teacher, real)
    found = [(crop.frame, fish_in_frame(v)) for crop, v in zip(crops, views, strict=True)]
    aimed = aimed_crops(rng, data.frames, found, round(_AIMED * chosen.pool), size, zoom)
    real_features += encode([crop.view.scene for crop in aimed])
    real = probe_crops(crops + aimed, real_features, linear_probe, static, chosen.suspect)
    views, own_fish = label(teacher, real)
    for number in range(1, chosen.rounds + 1):
        if number == chosen.rounds:
            added = [
                _Composite(int(index), int(rng.integers(2**31)), bank._replace(own_fish=own_fish))
                for index in rng.integers(len(views), size=round(_OWN * chosen.pool))
            ]
            composites += added
            pasted_features += encode(paste(views, added))
        labelled = paste(views, composites) + [view.scene for view in views]
        examples = zip(labelled, pasted_features + real_features, strict=True)
        teacher = teach(f"teacher_round{number}", examples)
        views, own_fish = label(teacher, real)
    log.info("%d fish are pseudo-labelled.", sum(len(view.scene.boxes) for view in views))
    del real, real_features, pasted_features

    fish = measure_fish(views)
    settings = resolve(settings, data.statistics._replace(fish=fish))
    assert saved.instances
    decoding = dataclasses.replace(saved.instances, windows=settings.instances.windows)
    saved = dataclasses.replace(saved, instances=decoding, student=None)
    if model.initial_student is None:
        return Model(saved, teacher)
    wanted = StudentSettings(
        settings.student.encoder, settings.student.height, settings.student.width
    )
    saved = dataclasses.replace(saved, student=wanted)
    student = instance_phases.train_student(
        settings,
        saved,
        model.initial_student,
        views,
        bank._replace(own_fish=own_fish),
        student_shoals(settings, max(wanted.size), fish),
        instance_phases.trainer(settings, workdir),
    )
    no_plates = np.zeros((0, *wanted.size, 3), np.uint8)
    return Model(saved, teacher | {"student": student, "plates": no_plates})
