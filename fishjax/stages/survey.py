"""Fit a model to footage, unless given a --model; then track, count and report.

--deployments  a CSV of files, site, start, end and ignore
--names        a CSV of track and species
--manual       a CSV of your own counts to compare with
"""

import dataclasses
import functools
from pathlib import Path

from fishjax.config.models import model_settings
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.each_file import Task
from fishjax.inference.footage import mask_paths
from fishjax.inference.loading import make_predictor
from fishjax.inference.predictor import Predictor
from fishjax.media.discovery import is_video
from fishjax.media.files import WORKDIR_MARK, digest, read_json, write_json
from fishjax.media.workdir import check_run_settings, lock_workdir
from fishjax.progress import log
from fishjax.stages import survey_results
from fishjax.survey import sightings, tracks


def _lines(workdir: Path, name: str) -> Path:
    """In a folder that holds all that is kept about this file."""
    return workdir / WORKDIR_MARK / "sightings" / digest(name) / "frames.jsonl"


def _outputs(model: Predictor, workdir: Path, name: str) -> list[Path]:
    return [_lines(workdir, name), *mask_paths(model, workdir, name)]


def _watch(
    settings: Settings, workdir: Path, model: Predictor, name: str, path: Path, content: str
) -> None:
    lines, *masks = _outputs(model, workdir, name)
    partial = lines.with_name(f"{content}.partial")
    for stale in set(lines.parent.glob("*")) - {partial}:
        stale.unlink()
    chosen = model.for_variant(settings.model.variant, is_video(path))
    sightings.watch(chosen, path, settings.video.fps, partial, masks)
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


def run(
    settings: Settings,
    dataset: Dataset,
    workdir: Path,
    model: Path | None = None,
    cutouts: Path | None = None,
    empty: Path | None = None,
    deployments: Path | None = None,
    names: Path | None = None,
    manual: Path | None = None,
    shard: tuple[int, int] | None = None,
) -> None:
    if model and (cutouts or empty):
        raise InputError(
            "With --model a survey does not train, and has no use for --cutouts or --empty."
        )
    if shard and not model:
        raise InputError("A survey in shards needs a --model. Fit one with --config=unsupervised.")
    files = dataset.files(None, videos=True)
    tables = {"deployments": deployments, "names": names, "manual": manual}
    wishes = survey_results.read_wishes({k: path for k, path in tables.items() if path}, files)
    with lock_workdir(workdir, shard):
        if (folder := model) is None:
            if (workdir / "survey.json").exists() and not (workdir / "model/model.json").exists():
                raise InputError(
                    f"{workdir} holds a survey by another --model. Give that, or use another "
                    "--workdir."
                )
            from fishjax.training.survey_model import fit_model_once  # It takes seconds to import.

            folder = fit_model_once(settings, files, workdir, cutouts, empty)
        # Outlines stay at the model's own threshold, so that a count at another needs no new look.
        own = model_folder.read_settings(folder)
        used = (
            dataclasses.replace(model_settings(settings, model), threshold=own.threshold)
            if model
            else own
        )
        variables = model_folder.read_variables(folder)
        facts = {"--model": model_folder.weights_digest(folder), "video.fps": settings.video.fps}
        facts |= {"model.variant": settings.model.variant} | dataclasses.asdict(used)
        predictor = make_predictor(used, variables)
        predictor.for_variant(settings.model.variant)
        if (workdir / "predict.json").exists():
            raise InputError(f"{workdir} holds the results of predict. Use another --workdir.")
        check_run_settings(workdir / "survey.json", facts)

        outputs = functools.partial(_outputs, predictor, workdir)
        task = Task(
            "survey",
            workdir,
            outputs,
            functools.partial(_watch, settings, workdir, predictor),
            shard,
        )

        def sum_up(failed: dict[str, str]) -> None:
            done = task.sources(files, dataset.root)
            for name, path in done.items():
                if not path.exists():
                    failed[name] = f"{path} was surveyed before, and cannot be found now."
                    log.error("%s", failed[name])
            sound = {name: path for name, path in done.items() if name not in failed}
            watched = _watched(task, sound, predictor.classes)
            encoder = used.spec, variables["params"]["encoder"]
            survey_results.write_results(
                settings, workdir, wishes, watched, failed, predictor.classes, encoder
            )

        task.run(files, sum_up)
