"""From raw footage to counts: fit a model unless one is given, watch each file, and sum up."""

import dataclasses
import functools
from pathlib import Path

from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.footage import mask_paths
from fishjax.inference.loading import make_predictor
from fishjax.inference.predictor import Predictor
from fishjax.media.discovery import is_video
from fishjax.media.files import WORKDIR_MARK, digest, read_json, write_json
from fishjax.progress import log
from fishjax.stages import survey_results
from fishjax.stages.each_file import Task
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed, remember, turn
from fishjax.survey import sightings, tracks


def _lines(workdir: Path, name: str) -> Path:
    """In a folder that holds all that is kept about this file."""
    return workdir / WORKDIR_MARK / "sightings" / digest(name) / "frames.jsonl"


def _outputs(model: Predictor, workdir: Path, name: str) -> list[Path]:
    return [_lines(workdir, name), *mask_paths(model, workdir, name)]


def _watch(job: Job, model: Predictor, name: str, path: Path, content: str) -> None:
    lines, *masks = _outputs(model, job.workdir, name)
    partial = lines.with_name(f"{content}.partial")
    for stale in set(lines.parent.glob("*")) - {partial}:
        stale.unlink()
    chosen = model.for_variant(job.config.model.variant, is_video(path))
    sightings.watch(chosen, path, job.config.video.fps, partial, masks)
    partial.replace(lines)


def _watched(
    task: Task, sources: dict[str, Path], classes: tuple[str, ...]
) -> dict[str, tracks.Watched]:
    """A track's number is never given again, so that a table of names stays right."""
    path = task.workdir / WORKDIR_MARK / "track_numbers.json"
    given, found = read_json(path) if path.exists() else {"next": 1}, {}
    for receipt in task.receipts():
        if (name := receipt["name"]) in sources:
            content = receipt["content"]
            first = given.setdefault(digest(name, content), given["next"])
            found[name] = tracks.watched(
                name, sources[name], content, _lines(task.workdir, name), first, classes
            )
            given["next"] = max(given["next"], first + len(found[name].tracks))
    write_json(path, given)
    return found


def _fitted(job: Job, files: dict[str, Path]) -> Path:
    from fishjax.stages import survey_fit  # Training takes seconds to import.

    return survey_fit.fitted(job, files)


def run(job: Job) -> None:
    files = job.dataset.files(None, videos=True)
    wishes = survey_results.read_wishes(job, files)
    with claimed(job) as workdir:
        folder = job.model or _fitted(job, files)
        # Outlines stay at the model's own threshold, so that a count at another needs no new look.
        own = model_folder.read_settings(folder)
        settings = (
            dataclasses.replace(job.model_settings, threshold=own.threshold) if job.model else own
        )
        variables = model_folder.read_variables(folder)
        facts = {"--model": model_folder.weights_digest(folder), "video.fps": job.config.video.fps}
        facts |= {"model.variant": job.config.model.variant} | dataclasses.asdict(settings)
        model = make_predictor(settings, variables)
        model.for_variant(job.config.model.variant)
        if (workdir / "predict.json").exists():
            raise InputError(f"{workdir} holds the results of predict. Use another --workdir.")
        with turn(workdir):
            remember(workdir / "survey.json", facts)

        outputs = functools.partial(_outputs, model, workdir)
        task = Task("survey", workdir, outputs, functools.partial(_watch, job, model), job.shard)

        def sum_up(failed: dict[str, str]) -> None:
            done = task.sources(files, job.dataset.root)
            for name, path in done.items():
                if not path.exists():
                    failed[name] = f"{path} was surveyed before, and cannot be found now."
                    log.error("%s", failed[name])
            sound = {name: path for name, path in done.items() if name not in failed}
            watched = _watched(task, sound, model.classes)
            encoder = settings.spec, variables["params"]["encoder"]
            survey_results.write_results(job, wishes, watched, failed, model.classes, encoder)

        task.run(files, sum_up)
