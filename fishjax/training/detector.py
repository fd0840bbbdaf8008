"""Training the species detector on labelled boxes."""

import dataclasses
from pathlib import Path

import numpy as np
from jaxtyping import Float

from fishjax.config.models import model_settings
from fishjax.config.resolve import FootageStatistics
from fishjax.config.settings import Settings
from fishjax.data.frames import BoxSplit
from fishjax.inference import model_folder
from fishjax.inference.model_folder import ModelSettings
from fishjax.media.images import fit_scale
from fishjax.models.detector import DetectorSettings
from fishjax.models.variables import Variables, initialise
from fishjax.synth.settings import PasteSettings
from fishjax.training import loop, runs
from fishjax.training.batches.detector import DetectorAugmentation, DetectorBatches
from fishjax.training.batches.labelled_fish import boxed_fish, species_bank
from fishjax.training.objectives import detection


def _box_sides(train: BoxSplit, size: tuple[int, int]) -> Float[np.ndarray, "n 2"]:
    """Returns the width and height of each training fish, as a model of `size` sees it."""
    fish = boxed_fish(train.frames)
    return np.array([box[2:] * fit_scale(frame.size, size) for frame, box, _ in fish])


def measure_boxes(train: BoxSplit, size: tuple[int, int]) -> FootageStatistics:
    """Returns how large the fish and the pictures are, for a model of `size`."""
    return FootageStatistics(
        box_side=float(np.median(np.sqrt(_box_sides(train, size).prod(1)))),
        shrinkage=float(np.median([1 / fit_scale(frame.size, size) for frame in train.frames])),
    )


def initial_detector(
    settings: Settings, train: BoxSplit, folder: Path | None
) -> tuple[ModelSettings, Variables]:
    """Returns a detector for the classes of `train`.

    It takes all of the model in `folder` if that is a detector of the same classes and modules,
    and otherwise its encoder.
    """
    config, saved = settings.detector, model_settings(settings, folder)
    crowd = max(len(frame.annotations.boxes) for frame in train.frames)
    head = DetectorSettings(
        config.plates, config.parts, config.shifts, min(max(4 * crowd, 100), 1000)
    )
    new = dataclasses.replace(
        saved, supervised=True, classes=train.classes, head=head, student=None
    )
    if folder is None:
        return new, runs.initial_variables(settings, new.network, settings.model.weights)
    variables = model_folder.read_variables(folder)
    same_modules = saved.head and (saved.head.plates, saved.head.parts) == (head.plates, head.parts)
    if same_modules and saved.classes == new.classes:
        return new, variables
    return new, initialise(new.network, settings.seed, variables["params"]["encoder"])


def train_detector(
    settings: Settings, model: ModelSettings, variables: Variables, train: BoxSplit, workdir: Path
) -> Variables:
    """Returns the detector's variables after training on crops that hold the larger fish whole."""
    config = settings.detector
    short, long = np.percentile(_box_sides(train, model.size).max(1), [10, 95])
    side, step = max(config.crop * max(model.size), 1.5 * long), model.spec.multiple
    height, width = (min(max(round(side / step), 3) * step, limit) for limit in model.size)
    augmentation = DetectorAugmentation(
        model.size, (height, width), config.zoom, config.turn, config.upend, config.balance
    )

    pasting = None
    if config.paste:
        lengths = (min(float(x) / max(height, width), 0.7) for x in (1.2 * short, 1.25 * long))
        least, most = sorted(lengths)
        counts = (1 / (config.paste + 1),) * (config.paste + 1)
        pasting = PasteSettings(
            counts, (least, most), bend=0.05, match="none", upright=1.0, blur=0.012
        )
    training = detection.DetectionTraining(
        pasting, config.relight, config.layout * max(model.size), config.regions
    )
    objective = detection.objective(
        model.detector, training, species_bank(train) if pasting else None
    )

    steps = runs.count_steps(settings, len(train.frames), settings.train.epochs)
    rate, frozen = settings.train.learning_rate, settings.model.freeze
    phase = runs.make_phase(settings, "detector", steps, rate, model.encoder, frozen)
    runs.record_phase(workdir, settings, phase, frames=len(train.frames), crop=(height, width))
    batches = DetectorBatches(train.frames, augmentation, phase.seed)
    return loop.train(objective, lambda: batches.batch, variables, phase, workdir)
