"""Training an instance segmenter with no labels. docs/instances.md explains each step."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.config.resolve import FishStatistics, resolve
from fishjax.config.settings import Settings
from fishjax.data.frames import Frame
from fishjax.inference.instance_decoding import DecodeSettings, decode
from fishjax.inference.model_folder import ModelSettings, StudentSettings
from fishjax.models.variables import Variables
from fishjax.progress import log, progress
from fishjax.sequences import evenly_spaced
from fishjax.synth.clutter import make_clutter
from fishjax.synth.scenes import Scene
from fishjax.synth.shoals import ShoalSettings, SpriteBank
from fishjax.synth.sprites import Sprite, make_sprite, with_bands
from fishjax.training import calibration, instance_phases, probe
from fishjax.training.batches.views import (
    View,
    aimed_crops,
    composite,
    fish_in_frame,
    random_crop,
)
from fishjax.training.instance_labels import (
    ProbedCrop,
    along_tracks,
    cut_out_fish,
    label_crop,
    probe_crops,
)
from fishjax.training.probe import Features
from fishjax.training.scenery import StaticMaps
from fishjax.training.segmenter import Model, TrainingData

# The shares of the teacher's pool: random views, and as many composites of them; views of the
# fish that it then finds; and composites with the site's own fish.
_RANDOM, _AIMED, _OWN = 0.3, 0.25, 0.15
_CLUTTER = 150  # Different objects.
_PLAIN_PER_BANDED = 3
_PROBE_PICTURES = 96
_TEACHER_WEIGHT = 0.7
_MIN_FISH = 10  # Fewer confident fish say nothing of their sizes, and are not pasted.


class _Composite(NamedTuple):
    """How to make a composite again, once the labels of its view have changed."""

    view: int
    seed: int
    bank: SpriteBank


class _PseudoLabels(NamedTuple):
    """What the teacher finds in the real views.

    Attributes:
        views: with their labels.
        own_fish: the surest fish, cut out.
        maps: the teacher's, of each view.
        expected: the sum of each view's scores, which is how many fish it is likely to hold.
    """

    views: list[View]
    own_fish: list[Sprite]
    maps: list[np.ndarray]
    expected: list[float]


def _label(
    settings: Settings, model: ModelSettings, teacher: Variables, crops: Sequence[ProbedCrop]
) -> _PseudoLabels:
    assert model.instances
    examples = ((crop.view.scene, crop.features) for crop in crops)
    found = _PseudoLabels([], [], list(instance_phases.predict_maps(model, teacher, examples)), [])
    # A student finds fewer fish if its labels are only those that are like the site's usual ones.
    decoding = dataclasses.replace(model.instances, likeness_weight=0)
    decoded = [decode(maps, decoding) for maps in found.maps]
    for index in np.flatnonzero([crop.is_next for crop in crops]):
        decoded[index - 1 : index + 1] = along_tracks(decoded[index - 1], decoded[index])
    for crop, fish in zip(crops, decoded, strict=True):
        view, scores = label_crop(crop, fish, settings.instances)
        found.views.append(view)
        found.expected.append(scores.sum())
        is_certain = scores[: len(view.scene.boxes)] > settings.instances.certain
        found.own_fish.extend(cut_out_fish(view.scene, is_certain))
    return found if len(found.own_fish) >= _MIN_FISH else found._replace(own_fish=[])


def measure_fish(views: Sequence[View]) -> FishStatistics | None:
    """Returns the sizes of the fish. Only the closer views show the small ones."""
    fish = [fish_in_frame(view)[:, 2] for view in sorted(views, key=lambda view: view.span)]
    lengths, close = np.concatenate(fish), np.concatenate(fish[len(fish) // 2 :])
    if len(close) < _MIN_FISH:
        return None
    short, median = np.quantile(close, [0.1, 0.5]).tolist()
    crowd = float(np.quantile([len(each) for each in fish], 0.75))
    return FishStatistics(short, float(np.quantile(lengths, 0.98)), crowd, median)


def sprite_bank(rng: np.random.Generator, fish: np.ndarray) -> SpriteBank:
    """Returns sprites of these RGBA fish, and of procedural clutter."""
    banded = [with_bands(rng, one) for one in fish[::_PLAIN_PER_BANDED]]
    return SpriteBank([make_sprite(one) for one in (*fish, *banded)], make_clutter(rng, _CLUTTER))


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
        length=(max(0.8 * short * span, 8), max(1.2 * long * span, 60)),
        groups=1.2,
        largest_shoal=min(settings.instances.largest_shoal, 20),
        coverage=0.15,
        clutter=settings.instances.clutter / 3,
    )


def _train_teacher(
    settings: Settings, model: Model, frames: list[Frame], bank: SpriteBank, workdir: Path
) -> tuple[Variables, _PseudoLabels]:
    """Returns the teacher after all its rounds, and its last pseudo-labels."""
    chosen, saved, size = settings.instances, model.settings, model.settings.size
    rng, train = np.random.default_rng(settings.seed), instance_phases.trainer(settings, workdir)
    teacher = {"params": model.variables["params"]}
    encode = functools.partial(instance_phases.encode, saved, teacher)
    label = functools.partial(_label, settings, saved)
    shoals = teacher_shoals(settings, size)

    def paste(views: Sequence[View], composites: Sequence[_Composite]) -> list[Scene]:
        return [composite(c.seed, views[c.view].scene, size, c.bank, shoals) for c in composites]

    def teach(name: str, examples: Iterable[tuple[Scene, Features]]) -> Variables:
        return instance_phases.train_teacher(settings, name, saved, teacher, list(examples), train)

    def with_site_probe(views: Sequence[View]) -> Variables:
        examples = [(view.scene, x) for view, x in zip(views, real_features, strict=True)]
        fitted = probe.fit_site_probe(examples, saved.spec)
        return {"params": teacher["params"] | {"site_probe": fitted}}

    count, zoom = max(round(_RANDOM * chosen.pool), 1), settings.train.crop_zoom
    static = StaticMaps(frames + [frame.next() for frame in frames if frame.read_next])
    sampled = itertools.islice(itertools.cycle(evenly_spaced(frames, count)), count)
    crops = [random_crop(rng, frame, size, zoom) for frame in progress(sampled, "Crops", count)]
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

    views = label(teacher, real).views
    teacher = with_site_probe(views)
    found = [(crop.frame, fish_in_frame(v)) for crop, v in zip(crops, views, strict=True)]
    aimed = aimed_crops(rng, frames, found, round(_AIMED * chosen.pool), size, zoom)
    real_features += encode([crop.view.scene for crop in aimed])
    real = probe_crops(crops + aimed, real_features, linear_probe, static, chosen.suspect)
    labels = label(teacher, real)
    for number in range(1, chosen.rounds + 1):
        if number == chosen.rounds:
            with_own = bank._replace(own_fish=labels.own_fish)
            added = [
                _Composite(int(index), int(rng.integers(2**31)), with_own)
                for index in rng.integers(len(real), size=round(_OWN * chosen.pool))
            ]
            composites += added
            pasted_features += encode(paste(labels.views, added))
        labelled = paste(labels.views, composites) + [view.scene for view in labels.views]
        examples = zip(labelled, pasted_features + real_features, strict=True)
        teacher = teach(f"teacher_round{number}", examples)
        teacher = with_site_probe(labels.views)
        labels = label(teacher, real)
    return teacher, labels


def train_instances(settings: Settings, model: Model, data: TrainingData, workdir: Path) -> Model:
    """Returns the instance segmenter after it has learned from composites and pseudo-labels."""
    bank = sprite_bank(np.random.default_rng(settings.seed), np.asarray(data.bank))
    variables, labels = _train_teacher(settings, model, data.frames, bank, workdir)
    log.info("%d fish are pseudo-labelled.", sum(len(view.scene.boxes) for view in labels.views))

    fish = measure_fish(labels.views)
    settings = resolve(settings, data.statistics._replace(fish=fish))
    decoding = DecodeSettings(windows=settings.instances.windows)
    saved = dataclasses.replace(model.settings, instances=decoding, student=None)
    span = decoding.windows * max(saved.size)
    if model.initial_student is not None:
        wanted = settings.student
        student = StudentSettings(wanted.encoder, wanted.height, wanted.width)
        # A teacher that sees fewer pixels than its student would outvote it on small fish.
        weight = round(_TEACHER_WEIGHT * min(span / max(student.size), 1) ** 2, 2)
        span = max(student.size)
        factor = np.clip(data.statistics.longest_side / span, 1, calibration.MAX_MAGNIFICATION)
        decoding = dataclasses.replace(decoding, magnification=round(float(factor), 2))
        saved = dataclasses.replace(
            saved, student=student, teacher_weight=weight, instances=decoding
        )
        variables["plates"] = np.zeros((0, *student.size, 3), np.uint8)
        variables["student"] = instance_phases.train_student(
            settings,
            saved,
            model.initial_student,
            labels.views,
            bank._replace(own_fish=labels.own_fish),
            student_shoals(settings, span, fish),
            instance_phases.trainer(settings, workdir),
        )
    views, longest = labels.views, data.statistics.longest_side
    chosen = calibration.nearest_in_scale(views, span)
    examples = [
        calibration.Example(
            views[index].scene, labels.maps[index], views[index].extent[0] * longest
        )
        for index in chosen
    ]
    count = None if saved.student else sum(labels.expected[index] for index in chosen)
    return Model(calibration.calibrate(saved, variables.get("student"), examples, count), variables)
