"""Learn from synthetic fish pasted on backgrounds with no fish."""

from pathlib import Path

from fishjax import runtime
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.training.segmenter import train_and_score
from fishjax.training.self_training import train_stage1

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
    train = dataset.open_frames("train", settings.stage2.frames)
    train_and_score(
        train_stage1, settings, dataset, train, workdir, model, cutouts, empty, with_student=False
    )
