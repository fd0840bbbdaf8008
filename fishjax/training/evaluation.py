"""Scoring a model against true masks or boxes, with curves and pictures of its predictions."""

from pathlib import Path
from typing import Any

import numpy as np

from fishjax.data.frames import BoxedFrame, BoxSplit, Frame, MaskedFrame
from fishjax.inference.predictor import Predictor
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media.files import write_file, write_json
from fishjax.media.images import Rgb, write_image
from fishjax.media.tables import csv_bytes
from fishjax.metrics import detection
from fishjax.metrics.segmentation import PixelCounts, count_pixels, pr_curve, scores
from fishjax.progress import log, progress
from fishjax.sequences import evenly_spaced
from fishjax.structures import Instances
from fishjax.training import hosts
from fishjax.viz import drawing, plots

_MEANS = {"map50": "ap50", "mmr": "mr", "coco_map": "coco_ap", "coco_map50": "coco_ap50"}


def draw_masks(model: SegmenterPredictor, frames: list[Frame], workdir: Path) -> None:
    """Draws predictions on some frames that have no masks."""
    shown = ((frame.image(), frame.plate()) for frame in evenly_spaced(frames, drawing.MAX_TILES))
    tiles = [drawing.draw_masks(image, model.predict(image, plate)) for image, plate in shown]
    write_image(workdir / "predictions.png", drawing.contact_sheet(tiles))


def score_masks(
    model: Predictor, frames: list[MaskedFrame], split: str, workdir: Path, variant: str
) -> None:
    """Writes scores at each mask's own size, a PR curve, and a sheet of predictions.

    Where `variant` is `auto`, the fast one is scored beside the accurate one.
    """
    variants = model.variants if variant == "auto" else (variant,)
    models = [model.for_variant(name) for name in variants]
    threshold = model.settings.threshold
    shown = {one.frame.name for one in evenly_spaced(frames, drawing.MAX_TILES)}

    def count(masked: MaskedFrame) -> hosts.Arrays:
        """Returns each model's pixel counts, and then a picture if the frame is to be shown."""
        image, truth, plate = masked.frame.image(), masked.mask(), masked.frame.plate()
        found = [each.probability(image, plate) for each in models]
        arrays = [array for x in found for array in count_pixels(x, truth, threshold)]
        if masked.frame.name in shown:
            arrays.append(drawing.draw_masks(image, found[0] > threshold, truth))
        return arrays

    totals: list[PixelCounts] = []
    false_alarms: list[list[bool]] = []  # For each frame with no fish, whether each model saw one.
    tiles: list[Rgb] = []
    for arrays in progress(hosts.map_over_hosts(count, frames), f"Scoring {split}", len(frames)):
        own = [PixelCounts(*arrays[2 * i : 2 * i + 2]) for i in range(len(models))]
        totals = list(map(PixelCounts.plus, totals, own)) or own
        tiles += arrays[2 * len(models) :]
        if not own[0].confusion[1].any():
            false_alarms.append([counts.confusion[0, 1] > 0 for counts in own])
    result: dict[str, Any] = {}
    for i, prefix in enumerate(("", "fast_")[: len(models)]):
        result |= {prefix + name: value for name, value in scores(totals[i]).items()}
        if false_alarms:
            result[f"{prefix}false_fish"] = round(100 * float(np.mean(false_alarms, 0)[i]), 3)
        headline = (result[prefix + name] for name in ("iou", "dice", "ap"))
        log.info("%s, %s: fish IoU %.2f, Dice %.2f, AP %.2f", split, variants[i], *headline)
    about = {"threshold": model.settings.threshold, "split": split, "frames": len(frames)}
    write_json(workdir / "metrics.json", result | about)
    write_image(workdir / "predictions.png", drawing.contact_sheet(tiles))
    title = f"Fish pixels, AP {result['ap']:.1f}"
    plots.write_pr_curves(workdir / "pr_curve.png", {"fish": pr_curve(totals[0])[1:]}, title)
    log.info("See metrics.json, predictions.png and pr_curve.png in %s", workdir)


def draw_boxes(model: Predictor, frames: list[BoxedFrame], workdir: Path) -> None:
    """Draws detections over the threshold beside the true boxes, on some frames."""
    tiles = []
    for frame, truth, _ in evenly_spaced(frames, drawing.MAX_TILES):
        found = model.detect(image := frame.image(), frame.plate())
        sure = found.over(model.settings.threshold)
        tiles.append(drawing.draw_boxes(image, sure, model.classes, truth.boxes))
    write_image(workdir / "predictions.png", drawing.contact_sheet(tiles))


def score_boxes(model: Predictor, split: BoxSplit, name: str, workdir: Path) -> None:
    """Writes the scores, a table of species, and PR and miss-rate curves."""
    results = hosts.map_over_hosts(
        lambda one: list(model.detect(one.frame.image(), one.frame.plate())), split.frames
    )
    found = [Instances(*x) for x in progress(results, f"Scoring {name}", len(split.frames))]
    truths = [frame.annotations for frame in split.frames]
    any_fish = detection.match_detections(found, truths, None)
    result: dict[str, Any] = {
        f"any_fish_{k}": round(v, 3) for k, v in detection.scores(any_fish).items()
    }
    log.info("%s, any fish: AP50 %.2f", name, result["any_fish_ap50"])

    classes = model.classes if model.classes == split.classes else ()
    ranked = {
        species: detection.match_detections(found, truths, i) for i, species in enumerate(classes)
    }
    ranked = {species: ranking for species, ranking in ranked.items() if ranking.positives}
    if table := {species: detection.scores(ranking) for species, ranking in ranked.items()}:
        means = {mean: np.mean([row[k] for row in table.values()]) for mean, k in _MEANS.items()}
        result = {mean: round(float(value), 3) for mean, value in means.items()} | result
        rows = [
            (s, ranked[s].positives, *(round(table[s][k], 2) for k in _MEANS.values()))
            for s in table
        ]
        write_file(
            workdir / "species.csv", csv_bytes([("label", "boxes", *_MEANS.values()), *rows])
        )
        log.info(
            "%s, %d classes: mAP50 %.2f, mMR %.2f", name, len(table), result["map50"], result["mmr"]
        )
    else:
        (workdir / "species.csv").unlink(missing_ok=True)
        log.warning("No true box is of a class that the model names, so there is no mAP.")
    about = {"split": name, "frames": len(split.frames), "label_notes": split.notes}
    write_json(workdir / "metrics.json", result | about)

    shown = {"any fish": any_fish} | (ranked if len(classes) > 1 else {})
    curves = {species: detection.precision_recall(ranking) for species, ranking in shown.items()}
    plots.write_pr_curves(workdir / "pr_curve.png", curves, "Boxes, at IoU 0.5")
    misses = {species: detection.miss_curve(ranking) for species, ranking in shown.items()}
    plots.write_miss_curves(workdir / "miss_rate.png", misses, "Boxes, at IoU 0.5")
    log.info("See metrics.json, the curves and predictions.png in %s", workdir)
