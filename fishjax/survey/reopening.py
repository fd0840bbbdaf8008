"""Opening a finished survey with no `--data`, and writing its outputs as its last run did."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from fishjax.config.loading import default_settings
from fishjax.config.settings import Settings
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.loading import load
from fishjax.media.workdir import turn
from fishjax.progress import log
from fishjax.survey.recount import recount
from fishjax.survey.stereo.measuring import measure_files
from fishjax.survey.store import edits
from fishjax.survey.store.database import STORE_NAME, Store
from fishjax.survey.store.files import read_files
from fishjax.survey.store.migration import OLD_SETTINGS, open_survey
from fishjax.survey.tracks import Embed


def learned_model(store: Store, folder: Path) -> Path | None:
    """The survey's model, if that was learned from corrections and descends from `folder`."""
    learned = store.get("learned")
    if learned and model_folder.weights_digest(folder) in learned["ancestors"]:
        return store.path.parent / learned["folder"]
    return None


def find_model(store: Store) -> Path:
    """The folder of the model that made the survey's results."""
    workdir = store.path.parent
    recorded = Path(store.get("model_folder", workdir / "model"))
    for folder in (workdir / store.get("learned", {}).get("folder", "model"), recorded):
        with contextlib.suppress(InputError, OSError):
            if model_folder.weights_digest(folder) == store.get("settings")["--model"]:
                return folder
    raise InputError(f"The survey's model is no longer in {recorded}. Give --model=ITS_FOLDER.")


def embed_with_model(store: Store) -> Embed:
    """`Predictor.embed` of the survey's model, which is loaded only when it is first called."""
    predictor = functools.cache(lambda: load(find_model(store)))
    return lambda crops: predictor().embed(crops)


def last_settings(store: Store, given: Settings) -> Settings:
    """The settings of the survey's last run, under those of `given` that are not defaults."""
    defaults, now = default_settings().flat(), given.flat()
    restored = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in store.get("last_run")["settings"].items()
        if name in now and (name in given.auto or now[name] == defaults[name])
    }
    return given.updated(restored | {"video.fps": store.get("settings")["video.fps"]})


def _complete(store: Store, model: Path | None) -> None:
    """Records where the model is, and what a survey of fishjax 0.3 did not keep."""
    if not read_files(store):
        raise InputError(f"The survey in {store.path.parent} has not finished. Run it again.")
    if model and not learned_model(store, model):
        if model_folder.weights_digest(model) != store.get("settings")["--model"]:
            raise InputError(f"--model={model} is not the model that made this survey.")
        store.set("model_folder", os.path.abspath(model))
    if not store.get("classes"):
        store.set("classes", store.get("settings")["classes"])
    if not store.get("last_run"):
        settings = {"model.threshold": store.get("settings")["threshold"]}
        store.set("last_run", {"settings": settings, "failed": {}, "left_out": {}})


@contextlib.contextmanager
def reopen(workdir: Path, model: Path | None = None) -> Iterator[Store]:
    """The store of a survey that has been run. `model` is its model's folder, if that has moved."""
    if not (workdir / STORE_NAME).exists() and not (workdir / OLD_SETTINGS).exists():
        raise InputError(
            f"There is no survey in {workdir}. Give the --workdir of a run of --config=survey."
        )
    with open_survey(workdir, turn(workdir)) as store:
        _complete(store, model)
        yield store


def outputs_are_current(store: Store) -> bool:
    """Whether the tables and exports were written after the last edit, and by today's model."""
    written = store.get("written", [0, store.get("settings")["--model"]])
    return written == [edits.last_id(store), store.get("settings")["--model"]]


def write_outputs(store: Store, given: Settings, embed: Embed) -> None:
    """Writes all tables and exports again. The caller holds the workdir's lock."""
    last_run, settings = store.get("last_run"), last_settings(store, given)
    for name, problem in measure_files(store, read_files(store).values()).items():
        log.error("%s has no lengths: %s", name, problem)
    recount(store, settings, {}, embed, last_run["failed"], last_run["left_out"])
