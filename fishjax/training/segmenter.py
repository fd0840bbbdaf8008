"""What the stages that train a segmenter share: the inputs, one phase, and the whole run."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax

from fishjax.config.models import model_settings
from fishjax.config.resolve import FootageStatistics, resolve
from fishjax.config.settings import PastingSection, Settings, Stage2Section
from fishjax.data.cutouts import read_cutouts
from fishjax.data.datasets import Dataset
from fishjax.data.frames import Frame, Split
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.loading import make_segmenter
from fishjax.inference.model_folder import ModelSettings, StudentSettings
from fishjax.media.files import digest
from fishjax.media.workdir import lock_workdir
from fishjax.models.variables import Variables
from fishjax.progress import log
from fishjax.synth.compositor import FishBank
from fishjax.synth.fish import fish_bank
from fishjax.training import evaluation, fitting, runs
from fishjax.training.batches.segmenter import CropSettings, TrainingFrame
from fishjax.training.objectives.segmentation import TrainingSet, train_segmenter

UNUSED_SETTINGS = "detector.", "features."


class Model(NamedTuple):
    """A segmenter between two phases of training.

    Attributes:
        settings: as `model.json` would hold them.
        variables: the teacher's, and its `student` and `plates` while those are up to date.
        initial_student: the variables that the next student starts from, if one is to be trained.
    """

    settings: ModelSettings
    variables: Variables
    initial_student: Variables | None = None


class TrainingData(NamedTuple):
    """Frames with no labels, what was measured of them, and the fish to paste on them."""

    frames: list[Frame]
    statistics: FootageStatistics
    bank: FishBank


type Recipe = Callable[[Settings, Model, TrainingData, Path], Model]  # The path is the workdir.


def initial_model(settings: Settings, folder: Path | None, with_student: bool) -> Model:
    """Returns the segmenter in `folder`, or a new one. Any download of weights happens now."""
    saved = model_settings(settings, folder)
    if saved.head:
        raise InputError(f"{folder} is a detector; the {settings.stage} stage trains a segmenter.")
    if folder:
        variables = model_folder.read_variables(folder)
    else:
        variables = runs.initial_variables(settings, saved.network, settings.model.weights)
    wanted = settings.student
    if not (with_student and wanted.steps and settings.instances.student_steps):
        return Model(saved, variables)
    student = StudentSettings(wanted.encoder, wanted.height, wanted.width)
    if saved.student and saved.student.encoder == student.encoder:
        return Model(saved, variables, variables["student"])
    network = dataclasses.replace(saved, student=student).fast_network
    return Model(saved, variables, runs.initial_variables(settings, network, wanted.weights))


def add_empty_frames(settings: Settings, split: Split, folder: Path | None) -> Split:
    """Returns the split with the frames of the `--empty` folder added, if there is one."""
    if folder is None:
        return split
    added = Dataset("footage", folder).open_frames("train", settings.stage2.frames)
    frames = [dataclasses.replace(f, name=f"--empty/{f.name}", empty=True) for f in added.frames]
    return Split(split.frames + frames, digest(split.digest, added.digest))


def cutouts_digest(cutouts: FishBank | None) -> str | None:
    return None if cutouts is None else digest(cutouts.tobytes())


def train_teacher(
    settings: Settings,
    name: str,
    model: Model,
    frames: list[TrainingFrame],
    workdir: Path,
    *,
    section: PastingSection | None = None,
    bank: FishBank | None = None,
    doubt: float = 0.5,
    step_factor: float = 1,
) -> Model:
    """Returns the model after the phase called `name`, with no student, as that is out of date.

    Args:
        settings: resolved settings.
        name: names the phase's checkpoints and curves, and seeds it.
        model: the model so far.
        frames: the frames to learn from.
        workdir: holds the checkpoints, from which the phase resumes.
        section: `settings.stage1` or `settings.stage2`, for how fish are pasted and weighted.
        bank: the fish to paste, or None to paste nothing.
        doubt: pixels with a confidence from this to 0.5 are left out of the loss.
        step_factor: scales the steps, and an `Auto` pool.
    """
    train, frozen = settings.train, settings.model.freeze
    epochs, rate = train.epochs, train.learning_rate
    if isinstance(section, Stage2Section):
        epochs, rate = section.epochs, rate * section.rate_factor
    steps = math.ceil(step_factor * runs.count_steps(settings, len(frames), epochs))
    phase = runs.make_phase(settings, name, steps, rate, settings.model.encoder, frozen)
    pool_factor = step_factor if "train.pool" in settings.auto else 1
    pool = math.ceil(pool_factor * train.pool) if frozen else None
    paste = section.pasting if section and bank is not None else None
    runs.record_phase(
        workdir, settings, phase, frames=len(frames), pool=pool, paste=paste and vars(paste)
    )

    examples = TrainingSet(
        frames,
        CropSettings(model.settings.size, train.crop_zoom),
        paste=paste,
        bank=bank,
        doubt=doubt,
        fish_weight=section.fish_weight if section else 1.0,
    )
    teacher = {k: v for k, v in model.variables.items() if k not in ("student", "plates")}
    teacher = train_segmenter(model.settings.segmenter, teacher, examples, phase, pool, workdir)
    return Model(dataclasses.replace(model.settings, student=None), teacher, model.initial_student)


def prepare(
    settings: Settings, frames: list[Frame], cutouts: FishBank | None
) -> tuple[Settings, TrainingData]:
    """Returns the settings fitted to the frames, and the data that a recipe takes."""
    statistics = fitting.measure_footage(frames, settings.train.adapt)
    settings = resolve(settings, statistics)
    if cutouts is None:
        cutouts = fish_bank(jax.random.key(settings.seed), settings.train.fish)
    return settings, TrainingData(frames, statistics, cutouts)


def save(model: Model, workdir: Path) -> None:
    model_folder.save_model(workdir / "model", model.settings, model.variables)
    log.info("The model is in %s", workdir / "model")


def train_and_score(
    recipe: Recipe,
    settings: Settings,
    dataset: Dataset,
    train: Split,
    workdir: Path,
    model: Path | None,
    cutouts: Path | None = None,
    empty: Path | None = None,
    *,
    with_student: bool = True,
) -> None:
    """Checks every input, runs the recipe on `train`, saves the model, and scores it on `val`.

    `model`, `cutouts` and `empty` are the flags of those names. `with_student` says whether the
    recipe ends by training one.
    """
    bank = read_cutouts(cutouts) if cutouts else None
    train = add_empty_frames(settings, train, empty)
    val = dataset.open_masks("val", "all_or_none") if "val" in dataset.splits() else None
    start = initial_model(settings, model, with_student)
    inputs = {"the training data": train.digest, "--cutouts": cutouts_digest(bank)}
    settings, data = prepare(settings, train.frames, bank)
    with lock_workdir(workdir):
        runs.start_run(workdir, settings, UNUSED_SETTINGS, inputs, model)
        trained = recipe(settings, start, data, workdir)
        save(trained, workdir)
        predictor = make_segmenter(trained.settings, trained.variables)
        if val and val.masked:
            evaluation.score_masks(predictor, val.masked, "val", workdir, settings.model.variant)
        else:
            log.info("There are no validation masks, so there are no scores.")
            evaluation.draw_masks(predictor, val.unlabelled if val else train.frames, workdir)
