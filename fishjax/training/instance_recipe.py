"""Training an instance segmenter with no labels. docs/methods.md explains each step."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.config.resolve import FishStatistics, resolve
from fishjax.config.settings import Settings
from fishjax.data.frames import Frame
from fishjax.inference.model_folder import ModelSettings, StudentSettings
from fishjax.media import images
from fishjax.media.plates import match_lighting
from fishjax.models.variables import Variables
from fishjax.progress import log, progress
from fishjax.sequences import evenly_spaced
from fishjax.synth import scenes
from fishjax.synth.clutter import log_uniform, make_clutter
from fishjax.synth.scenes import Scene
from fishjax.synth.shoals import ShoalSettings, SpriteBank
from fishjax.synth.sprites import Sprite, make_sprite
from fishjax.training import instance_labels, instance_phases, probe
from fishjax.training.batches.views import View, composite, take_view, zoom_range
from fishjax.training.probe import Features
from fishjax.training.segmenter import Model, TrainingData

# The shares of the teacher's pool: random views, and as many composites of them; views of the
# fish that it then finds; and composites with the site's own fish.
_RANDOM, _AIMED, _OWN = 0.3, 0.25, 0.15
_PLATE_SHARE = 0.25  # Of the random views of a fixed camera, those that show its plate.
_CLUTTER = 150  # Different objects.
_PROBE_PICTURES = 96
_MIN_FISH = 10  # Fewer confident fish say nothing of their sizes, and are not pasted.


class _RealView(NamedTuple):
    """A view with no labels. One of a plate gets no pseudo-labels, though it may hold a fish."""

    frame: Frame
    view: View
    is_plate: bool = False


class _Composite(NamedTuple):
    """How to make a composite again, once the labels of its view have changed."""

    view: int
    seed: int
    bank: SpriteBank


def _take_view(
    settings: Settings,
    size: tuple[int, int],
    rng: np.random.Generator,
    frame: Frame,
    fish: np.ndarray | None = None,
) -> _RealView:
    """Returns a random view of a frame, or one of a `fish`: its x, y and length."""
    longest = round(settings.train.crop_zoom * max(size))
    image, plate = frame.image(longest), frame.plate(longest)
    if plate is not None:
        plate = match_lighting(images.resize(plate, image.shape[:2]), image)
    least, most = zoom_range(image.shape, size, settings.train.crop_zoom)
    is_plate = fish is None and plate is not None and rng.random() < _PLATE_SHARE
    if fish is None:
        zoom = least if rng.random() < 1 / 3 else log_uniform(rng, least, most)
        centre = rng.random(2) * image.shape[1::-1] / max(image.shape)
    else:
        zoom = float(np.clip(log_uniform(rng, 0.09, 0.27) / fish[2], least, most))
        centre = fish[:2] + rng.uniform(-0.3, 0.3, 2) * size[::-1] / max(size) / zoom
    scene = scenes.without_fish(plate) if is_plate else scenes.without_fish(image, plate)
    return _RealView(frame, take_view(scene, size, zoom, centre), is_plate)


def _fish_in_frame(view: View, size: tuple[int, int]) -> np.ndarray:
    """Returns the x, y and length of each labelled fish, over the frame's longer side."""
    boxes = view.scene.boxes * (size[1] / view.scene.size[1] / view.span)
    return np.column_stack([view.corner + boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(1)])


def _aimed_views(
    settings: Settings,
    size: tuple[int, int],
    rng: np.random.Generator,
    frames: Sequence[Frame],
    found: Sequence[tuple[Frame, np.ndarray]],
) -> list[_RealView]:
    """Returns views of which most are near a fish. A crowded frame gets more, but not in full."""
    targets = [(frame, fish, len(every) ** -0.5) for frame, every in found for fish in every]
    chances = np.array([weight for *_, weight in targets])
    views = []
    for _ in range(round(_AIMED * settings.instances.pool)):
        frame, fish = frames[rng.integers(len(frames))], None
        if targets and rng.random() < 0.6:
            frame, fish, _ = targets[rng.choice(len(targets), p=chances / chances.sum())]
        views.append(_take_view(settings, size, rng, frame, fish))
    return views


def _label(
    settings: Settings,
    model: ModelSettings,
    teacher: Variables,
    real: Sequence[_RealView],
    features: Sequence[Features],
    is_trained: bool = True,
) -> tuple[list[View], list[Sprite]]:
    """Returns the views with pseudo-labels, and their surest fish cut out.

    What the probe takes for fish is ignored, unless it is labelled. An untrained teacher has only
    the probe.
    """
    chosen, views, own_fish = settings.instances, [], []
    examples = zip((one.view.scene for one in real), features, strict=True)
    found = instance_phases.find_fish(model, teacher, examples) if is_trained else None
    for one, own_features in zip(real, features, strict=True):
        scene, decoded = one.view.scene, found and next(found)
        likeness = probe.apply_probe(teacher["params"]["probe"], own_features)
        if decoded and not (one.is_plate or one.frame.empty):
            scene, scores = instance_labels.pseudo_label(
                scene, decoded, likeness - chosen.suspect, chosen.confident, chosen.doubt
            )
            own_fish += instance_labels.cut_out_fish(scene, scores > chosen.certain)
        if not one.frame.empty:
            least = chosen.resting if one.is_plate else chosen.suspect
            scene = instance_labels.ignore_suspects(scene, likeness - least)
        views.append(dataclasses.replace(one.view, scene=scene))
    return views, own_fish if len(own_fish) >= _MIN_FISH else []


def _measure_fish(views: Sequence[View], size: tuple[int, int]) -> FishStatistics | None:
    """Returns the sizes of the fish. Only the closer views show the small ones."""
    fish = [_fish_in_frame(view, size)[:, 2] for view in sorted(views, key=lambda v: v.span)]
    lengths, close = np.concatenate(fish), np.concatenate(fish[len(fish) // 2 :])
    if len(close) < _MIN_FISH:
        return None
    crowd = np.quantile([len(each) for each in fish], 0.75)
    return FishStatistics(*map(float, (np.quantile(close, 0.1), np.quantile(lengths, 0.98), crowd)))


def sprite_bank(rng: np.random.Generator, fish: np.ndarray) -> SpriteBank:
    """Returns sprites of these RGBA fish, and of procedural clutter."""
    return SpriteBank([make_sprite(one) for one in fish], make_clutter(rng, _CLUTTER))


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
    shoals = ShoalSettings(
        length=(0.027 * max(size), 0.6 * max(size)),
        largest_shoal=chosen.largest_shoal,
        clutter=chosen.clutter,
    )

    def paste(views: Sequence[View], composites: Sequence[_Composite]) -> list[Scene]:
        return [composite(c.seed, views[c.view].scene, size, c.bank, shoals) for c in composites]

    count = max(round(_RANDOM * chosen.pool), 1)
    frames = itertools.islice(itertools.cycle(evenly_spaced(data.frames, count)), count)
    real = [_take_view(settings, size, rng, frame) for frame in progress(frames, "Views", count)]
    views = [one.view for one in real]
    composites = [_Composite(index, int(rng.integers(2**31)), bank) for index in range(count)]
    pasted = paste(views, composites)
    real_features, pasted_features = encode([view.scene for view in views]), encode(pasted)

    sample = evenly_spaced(list(zip(pasted, pasted_features, strict=True)), _PROBE_PICTURES)
    teacher["params"] = teacher["params"] | {"probe": probe.fit_probe(sample, saved.spec)}
    views, _ = label(teacher, real, real_features, is_trained=False)
    examples = list(zip(paste(views, composites), pasted_features, strict=True))
    teacher = instance_phases.train_teacher(settings, "teacher", saved, teacher, examples, train)

    views, _ = label(teacher, real, real_features)
    found = [(one.frame, _fish_in_frame(v, size)) for one, v in zip(real, views, strict=True)]
    aimed = _aimed_views(settings, size, rng, data.frames, found)
    real, real_features = real + aimed, real_features + encode([one.view.scene for one in aimed])
    views, own_fish = label(teacher, real, real_features)
    for number in range(1, chosen.rounds + 1):
        if number == chosen.rounds:
            added = [
                _Composite(int(index), int(rng.integers(2**31)), bank._replace(own_fish=own_fish))
                for index in rng.integers(len(views), size=round(_OWN * chosen.pool))
            ]
            composites += added
            pasted_features += encode(paste(views, added))
        labelled = paste(views, composites) + [view.scene for view in views]
        examples = list(zip(labelled, pasted_features + real_features, strict=True))
        name = f"teacher_round{number}"
        teacher = instance_phases.train_teacher(settings, name, saved, teacher, examples, train)
        views, own_fish = label(teacher, real, real_features)
    log.info("%d fish are pseudo-labelled.", sum(len(view.scene.boxes) for view in views))
    del examples, real_features, pasted_features

    fish = _measure_fish(views, size)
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
