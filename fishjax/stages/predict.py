"""Write `detections.csv` for pictures and video, and a segmenter's mask for each picture."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from fishjax.data import images, pictures, saved_model, tables, video
from fishjax.data.files import WORKDIR_MARK, digest, is_video, replacing
from fishjax.data.frames import evenly
from fishjax.data.plates import Plated, with_plates
from fishjax.inference.blobs import blobs
from fishjax.inference.loading import AnyModel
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


def _frames(model: AnyModel, path: Path, fps: float) -> Iterator[Plated]:
    if not is_video(path.name):
        image = images.decode_image(path.read_bytes(), path)
        return iter([Plated(0, Fraction(0), image.shape[:2], image, None)])
    shots = progress(video.shots(path), path.name, video.header(path).frames)
    head = model.settings.head
    return with_plates(shots, video.sampler(fps), model.detail, bool(head and head.plates))


def _work(model: AnyModel, fps: float, workdir: Path, name: str, path: Path) -> None:
    rows, tile, *mask = _outputs(model, workdir, name)
    threshold, most = model.settings.threshold, -1
    with replacing(rows) as partial, partial.open("wb") as table:
        for number, time, size, image, plate in _frames(model, path, fps):
            if mask and isinstance(model, Model):
                probability = model.probability(image)
                found, outline = blobs(probability, threshold), probability > threshold
                images.write_image(mask[0], outline)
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
    images.write_image(tile, shown)


def _removed(source: Path, name: str, root: Path) -> bool:
    """Whether it came from this `root`, and is there no more. Another may just be unplugged."""
    return source == (root / name).resolve() and not source.exists()


def _gather(task: Task, files: dict[str, Path], root: Path) -> None:
    """Joins the rows of every file that is done, unless it has since been deleted or renamed."""
    sources = {receipt["name"]: Path(receipt["source"]) for receipt in task.receipts()}
    names = [
        name
        for name, source in sources.items()
        if name in files or not _removed(source, name, root)
    ]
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
    with claimed(job, "predict.json", facts | dataclasses.asdict(model.settings)) as workdir:
        outputs = functools.partial(_outputs, model, workdir)
        task = Task("predict", workdir, outputs, functools.partial(_work, model, fps, workdir))
        failed = task.run(files)
        _gather(task, files, job.dataset.root)
    report(failed, len(files))
