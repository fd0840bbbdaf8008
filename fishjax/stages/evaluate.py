"""Score a model on a split with labels."""

from pathlib import Path

import numpy as np

from fishjax.data.frames import Frame, MaskedFrame
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media.files import write_json
from fishjax.media.images import Rgb, write_image
from fishjax.metrics.segmentation import PixelCounts, count_pixels, pr_curve, scores
from fishjax.progress import log, progress
from fishjax.sequences import evenly_spaced
from fishjax.stages import box_scores
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed
from fishjax.training import hosts
from fishjax.viz import drawing, plots


def show(model: SegmenterPredictor, frames: list[Frame], workdir: Path) -> None:
    """Draws predictions on some frames that have no masks."""
    shown = ((frame.image(), frame.plate()) for frame in evenly_spaced(frames, drawing.MAX_TILES))
    tiles = [drawing.draw_masks(image, model.predict(image, plate)) for image, plate in shown]
    write_image(workdir / "predictions.png", drawing.contact_sheet(tiles))


def _scores(counts: PixelCounts, alarms: list[bool]) -> dict[str, float]:
    return scores(counts) | (
        {"false_fish": round(100 * float(np.mean(alarms)), 3)} if alarms else {}
    )


def score(
    model: SegmenterPredictor, frames: list[MaskedFrame], split: str, workdir: Path, wanted: str
) -> None:
    """Writes scores at each mask's own size, a PR curve, and a sheet of predictions.

    Where the variant `wanted` is `auto`, the fast one is scored beside the accurate.
    """
    models = [model.using("fast" if wanted == "fast" else "accurate")]
    models += [model.using("fast")] if wanted == "auto" and model.settings.student else []
    threshold, shown = (
        model.settings.threshold,
        {f.frame.name for f in evenly_spaced(frames, drawing.MAX_TILES)},
    )

    def judge(masked: MaskedFrame) -> hosts.Arrays:
        """Each model's tally, and then perhaps a picture."""
        frame = masked.frame
        image, truth, plate = frame.image(), masked.mask(), frame.plate()
        found = [each.probability(image, plate) for each in models]
        tile = (
            [drawing.draw_masks(image, found[0] > threshold, truth)] if frame.name in shown else []
        )
        return [part for x in found for part in count_pixels(x, truth, threshold)] + tile

    totals: list[PixelCounts] = []
    alarms: list[list[bool]] = [[] for _ in models]
    tiles: list[Rgb] = []
    for parts in progress(hosts.map_over_hosts(judge, frames), f"Scoring {split}", len(frames)):
        own = [PixelCounts(*parts[2 * i : 2 * i + 2]) for i in range(len(models))]
        totals = list(map(PixelCounts.plus, totals, own)) or own
        tiles += parts[2 * len(models) :]
        for raised, found in zip(alarms, own, strict=True):
            raised += [] if found.confusion[1].any() else [found.confusion[0, 1] > 0]
    counts, (result, *others) = totals[0], map(_scores, totals, alarms)
    for fast in others:
        result |= {f"fast_{name}": value for name, value in fast.items()}
        log.info("%s, fast: fish IoU %.2f", split, fast["iou"])
    about = {"threshold": model.settings.threshold, "split": split, "frames": len(frames)}
    write_json(workdir / "metrics.json", result | about)
    write_image(workdir / "predictions.png", drawing.contact_sheet(tiles))
    title = f"Fish pixels, AP {result['ap']:.1f}"
    plots.write_pr_curves(workdir / "pr_curve.png", {"fish": pr_curve(counts)[1:]}, title)
    log.info(
        "%s: fish IoU %.2f, Dice %.2f, AP %.2f", split, result["iou"], result["dice"], result["ap"]
    )
    log.info("See metrics.json, predictions.png and pr_curve.png in %s", workdir)


def run(job: Job) -> None:
    split, model = job.split or job.dataset.scored_split(), job.load_model()
    if isinstance(model, SegmenterPredictor) and not job.dataset.has_boxes:
        frames = job.dataset.open_masks(split).masked
        with claimed(job) as workdir:
            score(model, frames, split, workdir, job.config.model.variant)
        return
    # A model with one class finds fish of any kind, so the dataset keeps its own classes.
    boxes = job.dataset.open_boxes(split, model.classes if len(model.classes) > 1 else None)
    model = model.for_variant(
        job.config.model.variant, any(frame.frame.read_plate for frame in boxes.frames)
    )
    with claimed(job) as workdir:
        box_scores.show(model, boxes.frames, workdir)
        box_scores.score(model, boxes, split, workdir)
