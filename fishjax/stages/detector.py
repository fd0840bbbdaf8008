"""Learn to find and name species, from boxes."""

import dataclasses
from pathlib import Path

from fishjax import runtime
from fishjax.config.models import model_settings
from fishjax.config.resolve import resolve
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.detector import DetectorPredictor
from fishjax.media.workdir import lock_workdir
from fishjax.progress import log
from fishjax.training import evaluation, features, runs
from fishjax.training.batches.labelled_fish import boxed_fish
from fishjax.training.detector import initial_detector, measure_boxes, train_detector

MULTI_HOST = True
_UNUSED_SETTINGS = (
    *("stage1.", "stage2.", "student.", "model.zoom"),
    *("train.pool", "train.fish", "train.crop_zoom", "train.adapt"),
)


def run(settings: Settings, dataset: Dataset, workdir: Path, model: Path | None = None) -> None:
    runtime.reuse_memory()
    splits, val_name = dataset.splits(), dataset.scored_split()
    train_name = splits[0] if len(splits) == 1 else "train"
    train = dataset.open_boxes(train_name)
    if not boxed_fish(train.frames):
        raise InputError(f"The {train_name} split of {dataset.root} has no box to learn from.")
    val = None if val_name == train_name else dataset.open_boxes(val_name)
    if val is None:
        log.warning("There is only a %s split to learn from, so there is no score.", train_name)

    if runs.is_from_version_0_3(runs.read_request(workdir)):  # It enlarged a given size too.
        size = {"model.height": settings.model.height, "model.width": settings.model.width}
        settings = dataclasses.replace(settings, auto={**settings.auto, **size})
    settings = resolve(settings, measure_boxes(train, model_settings(settings, model).size))
    if settings.model.freeze and (settings.detector.dae or settings.detector.cluster):
        raise InputError("detector.dae and detector.cluster need model.freeze=False.")
    detector, variables = initial_detector(settings, train, model)
    with lock_workdir(workdir):
        inputs = {"the training data": train.digest}
        runs.start_run(workdir, settings, _UNUSED_SETTINGS, inputs, model)
        variables = features.pretrain(settings, detector.detector, variables, train.frames, workdir)
        variables = train_detector(settings, detector, variables, train, workdir)
        model_folder.save_model(workdir / "model", detector, variables)
        log.info("The model is in %s", workdir / "model")
        if settings.detector.parts:
            features.draw_parts(detector.detector, variables, train.frames, workdir)
        predictor = DetectorPredictor(detector, variables)
        evaluation.draw_boxes(predictor, (val or train).frames, workdir)
        if val:
            evaluation.score_boxes(predictor, val, val_name, workdir)
