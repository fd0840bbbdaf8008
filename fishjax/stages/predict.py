"""Write a --model's detections.csv for pictures and video, and masks for pictures."""

import dataclasses
import functools
import itertools
from pathlib import Path

from fishjax.config.models import load_predictor
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.errors import InputError
from fishjax.formats import detections
from fishjax.inference import model_folder
from fishjax.inference.each_file import Task
from fishjax.inference.footage import FramePrediction, mask_paths, predict_file
from fishjax.inference.predictor import Predictor
from fishjax.media import images, tables
from fishjax.media.discovery import is_video
from fishjax.media.files import WORKDIR_MARK, atomic_path, digest
from fishjax.media.workdir import check_run_settings, lock_workdir
from fishjax.sequences import evenly_spaced
from fishjax.structures import FrameInstances
from fishjax.viz import drawing


def _outputs(model: Predictor, workdir: Path, name: str) -> list[Path]:
    """Returns the paths of a file's own rows, of a thumbnail, and of its mask if it has one."""
    kept = [workdir / WORKDIR_MARK / "predict" / f"{digest(name)}{end}" for end in (".csv", ".jpg")]
    return kept + mask_paths(model, workdir, name)


def _tile(found: FramePrediction, model: Predictor) -> images.Rgb:
    image, sure = found.frame.image, found.instances.over(model.settings.threshold)
    if found.mask is not None:
        return drawing.draw_masks(image, found.mask)
    return drawing.draw_boxes(image, sure.resized(found.frame.size, image.shape[:2]), model.classes)


def _write_results(
    settings: Settings, model: Predictor, workdir: Path, name: str, path: Path
) -> None:
    rows, tile, *masks = _outputs(model, workdir, name)
    model, most = model.for_variant(settings.model.variant, is_video(path)), -1
    with atomic_path(rows) as partial, partial.open("wb") as table:
        for found in predict_file(model, path, settings.video.fps):
            frame = found.frame
            fish = FrameInstances(frame.number, float(frame.time), frame.size, found.instances)
            table.write(tables.csv_bytes(detections.rows(name, fish, model.classes)))
            if (count := len(found.instances.over(model.settings.threshold).scores)) > most:
                most, fullest = count, found
            if found.mask is not None:
                images.write_image(masks[0], found.mask)
    images.write_image(tile, _tile(fullest, model))


def _merge_results(task: Task, names: list[str]) -> None:
    with atomic_path(task.workdir / "detections.csv") as partial, partial.open("wb") as table:
        rows = (task.outputs(name)[0].read_bytes() for name in names)
        table.writelines(itertools.chain([tables.csv_bytes([detections.COLUMNS])], rows))
    if shown := [task.outputs(name)[1] for name in evenly_spaced(names, drawing.MAX_TILES)]:
        sheet = drawing.contact_sheet([images.decode_image(p.read_bytes(), p) for p in shown])
        images.write_image(task.workdir / "detections.png", sheet)


def run(
    settings: Settings,
    dataset: Dataset,
    workdir: Path,
    model: Path,
    split: str | None = None,
    shard: tuple[int, int] | None = None,
) -> None:
    files, predictor = dataset.files(split), load_predictor(settings, model)
    predictor.for_variant(settings.model.variant)  # A variant that it lacks is refused now.
    if (workdir / "survey.sqlite").exists() or (workdir / "survey.json").exists():
        raise InputError(f"{workdir} holds a survey. Use another --workdir.")
    used = {
        "--model": model_folder.weights_digest(model),
        "video.fps": settings.video.fps,
        "model.variant": settings.model.variant,
    }
    with lock_workdir(workdir, shard):
        check_run_settings(workdir / "predict.json", used | dataclasses.asdict(predictor.settings))
        outputs = functools.partial(_outputs, predictor, workdir)
        work = functools.partial(_write_results, settings, predictor, workdir)
        task = Task("predict", workdir, outputs, work, shard)
        task.run(files, lambda: _merge_results(task, task.finished(files, dataset.root)))
