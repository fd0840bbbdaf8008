"""Run stage 1 and stage 2, then train a fast student. No training mask is opened."""

from pathlib import Path

from fishjax import runtime
from fishjax.config.models import model_settings
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.errors import InputError
from fishjax.training.segmenter import train_and_score
from fishjax.training.self_training import train_unsupervised

MULTI_HOST = True


def run(
    settings: Settings,
    dataset: Dataset,
    workdir: Path,
    model: Path | None = None,
    cutouts: Path | None = None,
    empty: Path | None = None,
) -> None:
    runtime.reuse_memory()
    if model_settings(settings, model).supervised:
        raise InputError(f"{model} learned from human labels. Carry it on with --stage=stage2.")
    train = dataset.open_frames("train", settings.stage2.frames)
    train_and_score(train_unsupervised, settings, dataset, train, workdir, model, cutouts, empty)
