"""Write `detections.csv` for pictures and video, and a segmenter's mask for each picture."""

import dataclasses
import functools
import itertools
from pathlib import Path

from fishjax.data import images, pictures, saved_model, tables, video
from fishjax.data.files import WORKDIR_MARK, digest, is_video, replacing
from fishjax.data.frames import evenly
from fishjax.errors import InputError
from fishjax.inference import footage
from fishjax.inference.individuals import individuals
from fishjax.inference.loading import AnyModel, variant
from fishjax.inference.model import Model
from fishjax.progress import progress
from fishjax.stages.each_file import Task, report
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed


def _outputs(model: AnyModel, workdir: Path, name: str) -> list[Path]:
    """The file's own rows, a small picture of its result, and perhaps its mask."""
    kept = [workdir / WORKDIR_MARK / "predict" / f"{digest(name)}{end}" for end in (".csv", ".jpg")]
    masked = isinstance(model, Model) and not is_video(name)
    return kept + [workdir / "masks" / f"{name}.png"] * masked


def _work(job: Job, model: AnyModel, name: str, path: Path, _: str) -> None:
    rows, tile, *mask = _outputs(model, job.workdir, name)
    model = variant(model, job.config.model.variant, is_video(name))
    threshold, most = model.settings.threshold, -1
    total = video.header(path).frames if is_video(name) else 1
    with (
        replacing(rows) as partial,
        partial.open("wb") as table,
        progress(None, path.name, total) as bar,
    ):
        for number, time, size, image, plate in footage.frames(model, path, job.config.video.fps):
            if mask and isinstance(model, Model):
                verdict = model.verdict(image)
                found = individuals(*verdict, threshold, size).detections
                images.write_image(
                    mask[0], outline := images.resize(verdict.fish, size) > threshold
                )
            else:
                found = model.detect(image, plate)
            if len((sure := found.over(threshold)).scores) > most:
                most = len(sure.scores)
                shown = (
                    pictures.outlined(image, outline)
                    if mask
                    else pictures.boxed(image, sure, model.classes)
                )
            found = found.scaled(image.shape[:2], size)
            table.write(
                tables.csv_bytes(tables.detection_rows(name, number, time, found, model.classes))
            )
            bar.update(number + 1 - bar.n)
    images.write_image(tile, shown)


def _gather(task: Task, names: list[str]) -> None:
    with replacing(task.workdir / "detections.csv") as partial, partial.open("wb") as table:
        rows = (task.outputs(name)[0].read_bytes() for name in names)
        table.writelines(itertools.chain([tables.csv_bytes([tables.DETECTION_COLUMNS])], rows))
    if shown := [task.outputs(name)[1] for name in evenly(names, pictures.SHEET)]:
        sheet = pictures.contact_sheet([images.decode_image(p.read_bytes(), p) for p in shown])
        images.write_image(task.workdir / "detections.png", sheet)


def run(job: Job) -> None:
    assert job.model
    files, model, fps = job.dataset.files(job.split), job.load_model(), job.config.video.fps
    facts = {"--model": saved_model.weights_digest(job.model), "video.fps": fps}
    facts["model.variant"] = job.config.model.variant
    variant(model, job.config.model.variant)  # A variant that it lacks is refused now.
    if (job.workdir / "survey.json").exists():
        raise InputError(f"{job.workdir} holds a survey. Use another --workdir.")
    with claimed(job, "predict.json", facts | dataclasses.asdict(model.settings)) as workdir:
        outputs = functools.partial(_outputs, model, workdir)
        task = Task("predict", workdir, outputs, functools.partial(_work, job, model))
        failed = task.run(files)
        _gather(task, list(task.sources(files, job.dataset.root)))
    report(failed, len(files))
