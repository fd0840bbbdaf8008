"""Fit a model to footage, unless given a --model; then track, count and report.

--deployments  a CSV of files, site, start, end and ignore
--periods      EventMeasure's Period table: the part of each deployment that counts
--metadata     GlobalArchive's metadata: the place, date and depth of each deployment
--species      a CSV of family, genus, species and code
--names        a CSV of track and species, or EventMeasure's Points
--manual       a CSV of your own counts to compare with
--calibration  the calibration of the stereo rig that --data and --right make
A survey remembers these tables. `--names=none` clears one.
"""

import dataclasses
import functools
import re
from pathlib import Path

from fishjax.config.models import model_settings
from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.loading import make_predictor
from fishjax.inference.predictor import Predictor
from fishjax.media.discovery import find_footage
from fishjax.media.workdir import lock_workdir, turn
from fishjax.progress import log
from fishjax.survey.processing import process_file
from fishjax.survey.recount import recount
from fishjax.survey.reopening import learned_model
from fishjax.survey.stereo import lengths, measuring, records, setup
from fishjax.survey.store import files, shards, user_tables
from fishjax.survey.store.database import Store, remember_settings
from fishjax.survey.store.migration import open_survey


def _load_model(store: Store, settings: Settings, folder: Path, is_given: bool) -> Predictor:
    """The survey's model, which must be the one that made the results in the store."""
    used = model_folder.read_settings(folder)
    if is_given:  # Outlines keep the model's own threshold, so that another needs only a recount.
        used = dataclasses.replace(model_settings(settings, folder), threshold=used.threshold)
    predictor = make_predictor(used, model_folder.read_variables(folder))
    predictor.for_variant(settings.model.variant)  # A variant that it lacks is refused now.
    run_settings = {
        "--model": model_folder.weights_digest(folder),
        "video.fps": settings.video.fps,
        "model.variant": settings.model.variant,
    }
    remember_settings(store, run_settings | dataclasses.asdict(used), predictor.classes)
    store.set("model_folder", str(files.absolute(folder)))
    return predictor


def _plan_stereo(
    store: Store,
    settings: Settings,
    given: user_tables.GivenTables,
    paths: dict[str, Path],
    right: Path | None,
    calibration: Path | None,
) -> tuple[list[setup.StereoRecording], dict[str, Path]]:
    """The stereo recordings, and `paths` without the files of any right camera."""
    if any(path and not path.exists() for path in (right, calibration)):  # It was given as `none`.
        records.forget_pairs(store)
        return [], paths
    deployments = user_tables.read_deployments(store, given, paths)
    rigs, rights = setup.plan_recordings(paths, deployments, right, calibration, settings.stereo)
    return rigs, setup.without_right_cameras(store, paths, rigs, rights)


def _prepare_stereo(store: Store, rigs: list[setup.StereoRecording]) -> dict[str, str]:
    """Why any left file cannot be measured, by name. If none can be, it raises `InputError`."""
    problems = setup.prepare_pairs(store, rigs)
    if rigs and len(problems) == sum(len(rig.left) for rig in rigs):
        raise InputError("{}: {}".format(*min(problems.items())))
    return problems


def _review_command(workdir: Path) -> str:
    is_plain = re.fullmatch(r"[\w./:\\-]+", str(workdir))
    return f"fishjax --stage=review --workdir={workdir if is_plain else f'"{workdir}"'}"


def run(
    settings: Settings,
    dataset: Dataset,
    workdir: Path,
    model: Path | None = None,
    cutouts: Path | None = None,
    empty: Path | None = None,
    deployments: Path | None = None,
    periods: Path | None = None,
    metadata: Path | None = None,
    species: Path | None = None,
    names: Path | None = None,
    manual: Path | None = None,
    right: Path | None = None,
    calibration: Path | None = None,
    shard: tuple[int, int] | None = None,
    is_default_workdir: bool = False,
) -> None:
    if model and (cutouts or empty):
        raise InputError(
            "With --model a survey does not train, and has no use for --cutouts or --empty."
        )
    if shard and not model:
        raise InputError("A survey in shards needs a --model. Fit one with --config=instances.")
    if (workdir / "predict.json").exists():
        raise InputError(f"{workdir} holds the results of predict. Use another --workdir.")
    found, left_out = find_footage(dataset.root) if dataset.name == "footage" else ({}, {})
    found = found or dataset.files(None, videos=True)
    paths = {name: files.absolute(path) for name, path in found.items()}
    tables = {"deployments": deployments, "names": names, "manual": manual}
    tables |= {"periods": periods, "metadata": metadata, "species": species}

    with lock_workdir(workdir, shard), open_survey(workdir, lock := turn(workdir)) as store:
        with lock:
            if is_default_workdir:
                files.refuse_other_footage(store, paths.values())
            files.refuse_name_clashes(store, paths)
            given = user_tables.read_given(store, tables, paths)
            rigs, paths = _plan_stereo(store, settings, given, paths, right, calibration)
            # A wrong calibration is best known before the fit, but shards must not wait for that.
            unmeasured = {} if shard else _prepare_stereo(store, rigs)
            found = {name: found[name] for name in paths}
        if not model and store.get("settings") and not (workdir / "model/model.json").exists():
            raise InputError(
                f"{workdir} holds a survey by another --model. Give that, or use another --workdir."
            )
        if not (folder := model):
            from fishjax.training.survey_model import fit_model_once  # It takes seconds to import.

            folder = fit_model_once(settings, found, workdir, cutouts, empty)
        with lock:
            learned = learned_model(store, folder)
            predictor = _load_model(store, settings, learned or folder, bool(model and not learned))
        process = functools.partial(process_file, predictor, settings)
        failed = shards.process_footage(store, list(paths.values()), process, shard, lock)
        with lock:
            if footage := shards.outcomes(store, paths, wait=bool(shard)):
                failures = files.update_files(store, footage, files.absolute(dataset.root))
                if shard:
                    unmeasured = setup.prepare_pairs(store, rigs)
                unmeasured |= measuring.measure_files(store, files.read_files(store).values())
                store.set(lengths.LENGTH_PROPERTY, settings.stereo.length)
                failed = len(recount(store, settings, given, predictor.embed, failures, left_out))
                log.info("To verify the counts, run: %s", _review_command(workdir))
    for name, problem in unmeasured.items():
        log.error("%s has no lengths: %s", name, problem)
    if failed:
        raise InputError(f"Some files, named above, have no result: {failed} in all.")
    if unmeasured:
        raise InputError(f"Some files, named above, have no lengths: {len(unmeasured)} in all.")
