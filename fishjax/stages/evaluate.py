"""Score a model on a split with labels."""

from pathlib import Path

from fishjax.data import pictures, plots
from fishjax.data.files import write_json
from fishjax.data.frames import Frame, evenly
from fishjax.data.images import write_image
from fishjax.inference.model import Model
from fishjax.metrics.segmentation import pr_curve, scores, tally
from fishjax.progress import log, progress
from fishjax.stages import box_scores
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed


def show(model: Model, frames: list[Frame], workdir: Path) -> None:
    """Draws predictions on some frames that have no masks."""
    images = (frame.image() for frame in evenly(frames, pictures.SHEET))
    tiles = [pictures.outlined(image, model.predict(image)) for image in images]
    write_image(workdir / "predictions.png", pictures.contact_sheet(tiles))


def score(model: Model, frames: list[Frame], split: str, workdir: Path) -> None:
    """Writes scores at each mask's own size, a PR curve, and a sheet of predictions."""
    threshold, counts, tiles = model.settings.threshold, None, []
    shown = {frame.name for frame in evenly(frames, pictures.SHEET)}
    for frame in progress(frames, f"Scoring {split}", len(frames)):
        image, truth = frame.image(), frame.mask()
        probability = model.probability(image)
        found = tally(probability, truth, threshold)
        counts = found if counts is None else counts.plus(found)
        if frame.name in shown:
            tiles.append(pictures.outlined(image, probability > threshold, truth))
    assert counts is not None
    result = scores(counts)
    write_json(
        workdir / "metrics.json",
        result | {"threshold": threshold, "split": split, "frames": len(frames)},
    )
    write_image(workdir / "predictions.png", pictures.contact_sheet(tiles))
    title = f"Fish pixels, AP {result['ap']:.1f}"
    plots.write_pr_curves(workdir / "pr_curve.png", {"fish": pr_curve(counts)[1:]}, title)
    log.info(
        "%s: fish IoU %.2f, Dice %.2f, AP %.2f", split, result["iou"], result["dice"], result["ap"]
    )
    log.info("See metrics.json, predictions.png and pr_curve.png in %s", workdir)


def run(job: Job) -> None:
    split, model = job.split or job.dataset.scored_split(), job.load_model()
    if isinstance(model, Model) and not job.dataset.has_boxes:
        frames = job.dataset.open(split, "all").frames
        with claimed(job) as workdir:
            score(model, frames, split, workdir)
        return
    # A model with one class finds fish of any kind, so the dataset keeps its own classes.
    boxes = job.dataset.open_boxes(split, model.classes if len(model.classes) > 1 else None)
    with claimed(job) as workdir:
        box_scores.show(model, boxes.frames, workdir)
        box_scores.score(model, boxes, split, workdir)
