"""Score a --model against masks or boxes."""

from pathlib import Path

from fishjax.config.models import load_predictor
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.media.workdir import lock_workdir
from fishjax.training import evaluation

MULTI_HOST = True


def run(
    settings: Settings, dataset: Dataset, workdir: Path, model: Path, split: str | None = None
) -> None:
    split, variant = split or dataset.scored_split(), settings.model.variant
    predictor = load_predictor(settings, model)
    if predictor.predicts_masks and not dataset.has_boxes:
        frames = dataset.open_masks(split).masked
        with lock_workdir(workdir):
            evaluation.score_masks(predictor, frames, split, workdir, variant)
        return
    # A model with one class finds fish of any kind, so the dataset keeps its own classes.
    boxes = dataset.open_boxes(split, predictor.classes if len(predictor.classes) > 1 else None)
    predictor = predictor.for_variant(variant, any(one.frame.read_plate for one in boxes.frames))
    with lock_workdir(workdir):
        evaluation.draw_boxes(predictor, boxes.frames, workdir)
        evaluation.score_boxes(predictor, boxes, split, workdir)
