"""Improve a --model on its own pseudo-labels of real frames, with synthetic fish added."""

import functools
from pathlib import Path

from fishjax import runtime
from fishjax.config.models import model_settings
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.data.frames import MaskedFrame, Split
from fishjax.training.segmenter import train_and_score
from fishjax.training.self_training import train_stage2

MULTI_HOST = True


def run(
    settings: Settings,
    dataset: Dataset,
    workdir: Path,
    model: Path,
    cutouts: Path | None = None,
    empty: Path | None = None,
) -> None:
    runtime.reuse_memory()
    masked: list[MaskedFrame] = []
    if model_settings(settings, model).supervised:  # Only such a model may see human masks.
        masked, unlabelled, content = dataset.open_masks("train", "some")
        train = Split([one.frame for one in masked] + unlabelled, content)
    else:
        train = dataset.open_frames("train", settings.stage2.frames)
    recipe = functools.partial(train_stage2, masked=masked)
    train_and_score(recipe, settings, dataset, train, workdir, model, cutouts, empty)
