"""Turning flags into the arguments of a stage's `run` function, and calling it."""

import importlib
import inspect
import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fishjax.config.defaults import default_config
from fishjax.config.loading import load_config, override, to_settings, unknown
from fishjax.config.models import model_settings, take_from_model
from fishjax.config.settings import Settings
from fishjax.data import caches
from fishjax.data.datasets import DATASETS, Dataset
from fishjax.errors import InputError
from fishjax.formats.splits import SPLITS
from fishjax.training import hosts

_SHARED_INPUTS = ("data", "model", "cutouts", "empty")
_NOT_INPUT_PATHS = ("config", "stage", "dataset", "workdir", "split", "shard", "coordinator")


def _path(name: str, text: str) -> Path:
    path = Path(text).expanduser()
    may_be_missing = name == "workdir" or (text == "none" and name not in _SHARED_INPUTS)
    if not text or not (may_be_missing or path.exists()):
        raise InputError(f"--{name}={text} does not exist.")
    return path


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard={text} must be I/N, with I from 0 to N - 1.")
    return int(match[1]), int(match[2])


def _dataset(settings: Settings, root: Path | None, workdir: Path) -> Dataset:
    name = settings.data.dataset
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS)
    if name == "demo" and root:
        raise InputError("The demo is built in, and takes no --data.")
    if name != "demo" and not root:
        raise InputError(f"The {name} dataset needs --data=PATH.")
    if root and root.is_file() and name != "footage":
        raise InputError(f"--data={root} is a file. Name the dataset's folder.")
    if root and root.resolve() == workdir.resolve():
        raise InputError("--workdir is the --data folder. Name a folder inside or beside it.")
    return Dataset(name, root or Path(), settings.data.tfds, settings.data.protocol)


def _settings(flags: dict[str, Any], overrides: dict[str, str]) -> Settings:
    """Returns each setting from its flag, or else from the `--model`, or else from the config."""
    stage = flags.get("stage", "")
    config = load_config(flags["config"]) if flags.get("config") else default_config(stage)
    if "model" in flags:
        take_from_model(config, flags["model"])
    override(config, overrides)
    config.stage = stage or config.stage
    usual_dataset = "footage" if "data" in flags else "demo"
    config.data.dataset = flags.get("dataset") or config.data.dataset or usual_dataset
    settings = to_settings(config)
    model_settings(settings, flags.get("model"))  # This checks the `model` section.
    return settings


def run_stage(texts: dict[str, str], overrides: dict[str, str], stages: Collection[str]) -> None:
    """Checks the flags against what the stage needs, and runs it.

    Args:
        texts: the flags that were given.
        overrides: the `--config.NAME` flags, by NAME.
        stages: the names of all stages.
    """
    paths = {k: _path(k, text) for k, text in texts.items() if k not in _NOT_INPUT_PATHS}
    flags: dict[str, Any] = texts | paths
    settings = _settings(flags, overrides)
    name = settings.stage
    if not name:
        raise InputError("Give a --config, such as --config=stage1, or a --stage. See --help.")
    if name not in stages:
        raise unknown("stage", name, stages)
    stage = importlib.import_module(f"fishjax.stages.{name}")
    parameters = inspect.signature(stage.run).parameters

    usable = {"config", "stage", *parameters}
    usable |= {"data"} if "dataset" in parameters else set()
    usable |= {"coordinator", "shard"} if getattr(stage, "MULTI_HOST", False) else set()
    for flag in sorted(flags.keys() - usable):
        raise InputError(f"The {name} stage has no use for --{flag}.")
    if flags.get("split", "train") not in SPLITS:
        raise unknown("split", flags["split"], SPLITS)
    flags["settings"] = settings
    flags["is_default_workdir"] = "workdir" not in flags
    flags["workdir"] = _path("workdir", flags.get("workdir", f"runs/{name}"))
    if "dataset" in parameters:
        flags["dataset"] = _dataset(settings, flags.get("data"), flags["workdir"])
    for flag, parameter in parameters.items():
        if flag not in flags and parameter.default is parameter.empty:
            raise InputError(f"The {name} stage needs --{flag}=PATH. See --help.")

    if "shard" in flags:
        flags["shard"] = _shard(flags["shard"])
    if "coordinator" in flags:
        hosts.join(flags["coordinator"], flags.get("shard"))
    elif "shard" in flags and "shard" not in parameters:
        raise InputError(f"In the {name} stage, --shard needs --coordinator=HOST:PORT.")

    caches.keep_compiled_code()
    arguments = {flag: value for flag, value in flags.items() if flag in parameters}
    if hosts.is_first():
        stage.run(**arguments)
        return
    with tempfile.TemporaryDirectory(prefix="fishjax-") as scratch:  # Only one host keeps files.
        stage.run(**arguments | {"workdir": Path(scratch)})
