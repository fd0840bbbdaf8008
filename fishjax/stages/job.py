"""Flags and a config, checked and joined into one job."""

import dataclasses
import importlib
import re
import tempfile
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from fishjax import runtime
from fishjax.config import settings
from fishjax.config.defaults import BUDGET, DEMO_BUDGET, default_config
from fishjax.data import caches
from fishjax.data.cutouts import read_cutouts
from fishjax.data.datasets import DATASETS, Dataset
from fishjax.data.frames import Split
from fishjax.errors import InputError
from fishjax.formats.splits import SPLITS
from fishjax.inference import model_folder
from fishjax.inference.loading import make_predictor
from fishjax.inference.model_folder import ModelSettings, StudentSettings
from fishjax.inference.predictor import Predictor
from fishjax.media.files import digest
from fishjax.synth.compositor import FishBank
from fishjax.synth.fish import fish_bank
from fishjax.synth.settings import PasteSettings
from fishjax.training import hosts

_TOGETHER = "model", "coordinator", "shard"
# The stages, with the flags that each can use besides the data and the workdir.
STAGES = {
    "survey": ("cutouts", "empty", "model", "deployments", "names", "manual", "shard"),
    "stage1": ("cutouts", "empty", *_TOGETHER),
    "stage2": ("cutouts", "empty", *_TOGETHER),
    "unsupervised": ("cutouts", "empty", *_TOGETHER),
    "supervised": _TOGETHER,
    "detector": _TOGETHER,
    "evaluate": ("split", *_TOGETHER),
    "predict": ("model", "split", "shard"),
    "enhance": ("split", "shard"),
    "generate": ("cutouts",),
}
_TABLES = ("deployments", "names", "manual")
_NEED_A_MODEL = ("stage2", "evaluate", "predict")
_DISTIL = ("stage2", "unsupervised", "supervised")
_TRAIN_A_SEGMENTER = ("stage1", *_DISTIL)
_SHAPING = ("encoder", "height", "width", "threshold", "zoom", "enhance")  # A model keeps these.


@dataclasses.dataclass(frozen=True)
class Job:
    config: ConfigDict
    dataset: Dataset
    workdir: Path
    model_settings: ModelSettings
    model: Path | None
    cutouts: FishBank | None
    split: str | None
    empty: Path | None
    tables: dict[str, Path]
    shard: tuple[int, int] | None = None  # (i, n): it takes every nth file.

    def run(self) -> None:
        caches.keep_compiled_code()
        stage_name = self.config.stage
        if stage_name in (*_TRAIN_A_SEGMENTER, "detector") or (
            stage_name == "survey" and not self.model
        ):
            runtime.reuse_memory()
        stage = importlib.import_module(f"fishjax.stages.{stage_name}")
        if hosts.is_first():
            return stage.run(self)
        with tempfile.TemporaryDirectory(prefix="fishjax-") as scratch:
            return stage.run(dataclasses.replace(self, workdir=Path(scratch)))

    def load_model(self) -> Predictor:
        """The `--model`, under any settings that were overridden."""
        assert self.model
        return make_predictor(self.model_settings, model_folder.read_variables(self.model))

    @property
    def frozen(self) -> bool:
        """Whether the encoder stays as it is."""
        model = self.config.model
        return (
            self.model_settings.spec.frozen_by_default and model.pretrained
            if model.freeze is None
            else model.freeze
        )

    @property
    def student_steps(self) -> int:
        given = self.config.student.steps
        return self.config.train.steps or self._usual["student"] if given is None else given

    @property
    def _usual(self) -> dict[str, int]:
        return DEMO_BUDGET if self.dataset.name == "demo" else BUDGET

    @property
    def student(self) -> StudentSettings | None:
        """The fast model that this job trains, if any."""
        config = self.config.student
        wanted = self.config.stage in (*_DISTIL, "survey") and self.student_steps
        return StudentSettings(config.encoder, config.height, config.width) if wanted else None

    def with_empty(self, split: Split) -> Split:
        """The training frames, and those of `--empty`."""
        if not self.empty:
            return split
        added = Dataset("footage", self.empty).open_frames("train", self.config.stage2.frames)
        frames = [
            dataclasses.replace(f, name=f"--empty/{f.name}", empty=True) for f in added.frames
        ]
        return Split(split.frames + frames, digest(split.digest, added.digest))

    def budget(self, name: str) -> int:
        """One of the `train` settings whose default depends on the dataset."""
        return self.config.train[name] or self._usual[name]

    def steps(self, frames: int, epochs: int | None, usual: int) -> int:
        """`train.steps` if given; else enough for `epochs` over `frames`; else the `usual`."""
        train = self.config.train
        passes = epochs and -(-epochs * frames // (train.batch_size * train.accumulate))
        return train.steps or passes or usual

    def recipe(self, stage: str) -> PasteSettings:
        return PasteSettings(
            **{
                field.name: self.config[stage][field.name]
                for field in dataclasses.fields(PasteSettings)
            }
        )

    def bank(self, count: int) -> FishBank:
        """The `--cutouts`, or else `count` procedural fish."""
        return (
            fish_bank(jax.random.key(self.config.seed), count)
            if self.cutouts is None
            else self.cutouts
        )


def _path(flags: dict[str, Any], name: str) -> Path | None:
    if flags[name] is None:
        return None
    path = Path(flags[name]).expanduser()
    if not flags[name] or (name != "workdir" and not path.exists()):
        raise InputError(f"--{name}={flags[name]} does not exist.")
    return path


def _shard(flags: dict[str, Any], stage: str) -> tuple[int, int] | None:
    """This process's share of the files. Hosts that work on one model join up instead."""
    place = None
    if flags["shard"] is not None:
        given = re.fullmatch(r"(\d{1,6})/(\d{1,6})", flags["shard"])
        if not given or (place := (int(given[1]), int(given[2])))[0] >= place[1]:
            raise InputError(f"--shard={flags['shard']} must be I/N, with I from 0 to N - 1.")
    if flags["coordinator"]:
        hosts.join(flags["coordinator"], place)
        return None
    if place and "coordinator" in STAGES[stage]:
        raise InputError(f"In the {stage} stage, --shard needs --coordinator=HOST:PORT.")
    if place and stage == "survey" and not flags["model"]:
        raise InputError("A survey in shards needs a --model. Fit one with --config=unsupervised.")
    return place


def _dataset(name: str, root: Path | None, data: ConfigDict) -> Dataset:
    name = name or ("footage" if root else "demo")
    if name not in DATASETS:
        raise settings.unknown("dataset", name, DATASETS)
    if name == "demo" and root:
        raise InputError("The demo is built in, and takes no --data.")
    if name != "demo" and not root:
        raise InputError(f"The {name} dataset needs --data=PATH.")
    if root and root.is_file() and name != "footage":
        raise InputError(f"--data={root} is a file. Name the dataset's folder.")
    return Dataset(name, root or Path(), data.tfds, data.protocol)


def make_job(flags: dict[str, Any], overrides: dict[str, str]) -> Job:
    """A setting comes from `overrides`, else from the `--model` if it keeps it, else the config."""
    config = (
        settings.load_config(flags["config"])
        if flags["config"]
        else default_config(flags["stage"] or "")
    )
    model, cutouts = _path(flags, "model"), _path(flags, "cutouts")
    saved = model_folder.read_settings(model) if model else None
    if saved:
        config.model.update({name: getattr(saved, name) for name in _SHAPING})
        config.student.update(dataclasses.asdict(saved.student) if saved.student else {})
    settings.override(config, overrides)
    settings.check(config)

    stage = config.stage = flags["stage"] or config.stage
    if not stage:
        raise InputError("Give a --config, such as --config=stage1, or a --stage. See --help.")
    if stage not in STAGES:
        raise settings.unknown("stage", stage, STAGES)
    for name in ("cutouts", "empty", "split", *_TOGETHER, *_TABLES):
        if flags[name] and name not in STAGES[stage]:
            raise InputError(f"The {stage} stage has no use for --{name}.")
    if stage == "survey" and model and (cutouts or flags["empty"]):
        raise InputError(
            "With --model a survey does not train, and has no use for --cutouts or --empty."
        )
    if flags["split"] not in (None, *SPLITS):
        raise settings.unknown("split", flags["split"], SPLITS)
    if stage in _NEED_A_MODEL and not model:
        raise InputError(f"The {stage} stage needs --model=DIR, a trained model.")
    if saved and saved.encoder != config.model.encoder:
        raise InputError(f"{model} has a {saved.encoder} encoder, not {config.model.encoder}.")
    if config.model.weights and (saved or not config.model.pretrained):
        raise InputError("model.weights has no use with --model, or with model.pretrained=False.")
    if saved and saved.head and stage in _TRAIN_A_SEGMENTER:
        raise InputError(f"{model} is a detector, and the {stage} stage trains a segmenter.")
    if saved and saved.supervised and stage == "unsupervised":
        raise InputError(f"{model} learned from human masks. Carry it on with --stage=stage2.")

    dataset = _dataset(flags["dataset"] or config.data.dataset, _path(flags, "data"), config.data)
    config.data.dataset = dataset.name
    shaping = {name: config.model[name] for name in _SHAPING}
    kept = dataclasses.replace(saved, **shaping) if saved else ModelSettings(**shaping)
    supervised = kept.supervised or stage in ("supervised", "detector")
    return Job(
        config=config,
        dataset=dataset,
        workdir=_path(flags, "workdir") or Path("runs", stage),
        model_settings=dataclasses.replace(kept, supervised=supervised),
        model=model,
        cutouts=read_cutouts(cutouts) if cutouts else None,
        split=flags["split"],
        empty=_path(flags, "empty"),
        tables={name: path for name in _TABLES if (path := _path(flags, name))},
        shard=_shard(flags, stage),
    )
