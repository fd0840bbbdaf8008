"""What every kind of training shares: its first weights, its phases, and its record, `run.json`.

That file holds each setting as it ran, and the optimiser settings of each phase under `phases`.
Under `requested` it holds the inputs and the settings from before they were fitted to the footage.
A run can only be resumed with the same ones.
"""

import dataclasses
import json
import math
import zlib
from pathlib import Path
from typing import Any

from fishjax.config.settings import Settings
from fishjax.errors import InputError
from fishjax.inference import model_folder, weights
from fishjax.media.files import digest, read_json, write_json
from fishjax.media.workdir import refuse_changes
from fishjax.models.encoders import ENCODERS, EncoderNetwork
from fishjax.models.variables import Variables, initialise, variable_shapes
from fishjax.progress import log
from fishjax.training import hosts
from fishjax.training.loop import Phase

# These may change when a run is resumed, as they do not change its result.
_FREE = (
    *("train.log_every", "train.checkpoint_seconds", "data.tfds", "model.weights"),
    *("student.weights", "model.variant", "generate.", "enhance.", "video.", "survey."),
)


def initial_variables(settings: Settings, network: EncoderNetwork, source: str) -> Variables:
    """Returns random variables, with a pretrained encoder unless `model.pretrained` is False.

    `source` is the folder or Hugging Face name of its weights, or empty for the encoder's own.
    """
    encoder = None
    if settings.model.pretrained:
        source = source or network.spec.weights
        shapes = variable_shapes(network)["params"]["encoder"]
        tensors = weights.read_weights(source)
        encoder = weights.import_encoder(network.spec.module, shapes, tensors, source)
    return initialise(network, settings.seed, encoder)


def count_steps(settings: Settings, frames: int, epochs: int | None) -> int:
    """Returns enough steps for `epochs` over `frames`, or `train.steps` if that was given."""
    train = settings.train
    if epochs and "train.steps" in settings.auto:
        return math.ceil(epochs * frames / (train.batch_size * train.accumulate))
    return train.steps


def make_phase(
    settings: Settings, name: str, steps: int, rate: float, encoder: str, frozen: bool
) -> Phase:
    """Returns a phase that updates a network with this encoder `steps` times."""
    train, spec = settings.train, ENCODERS[encoder]
    multipliers: tuple[tuple[str, float], ...]
    if frozen:
        multipliers = (("encoder/", 0.0),)
    elif train.encoder_pace is not None:
        multipliers = (("encoder/", train.encoder_pace),)
    elif settings.model.pretrained:
        multipliers = (
            (f"encoder/({spec.frozen_params or '$'})", 0.0),
            ("encoder/", spec.lr_multiplier),
        )
    else:
        multipliers = (("encoder/", 1.0),)
    return Phase(
        name=name,
        steps=steps * train.accumulate,
        batch_size=train.batch_size,
        learning_rate=rate,
        weight_decay=train.weight_decay,
        seed=zlib.crc32(f"{settings.seed} {name}".encode()) >> 1,
        log_every=train.log_every,
        checkpoint_seconds=train.checkpoint_seconds,
        accumulate=train.accumulate,
        rule=train.optimiser,
        lr_multipliers=multipliers,
    )


def read_request(workdir: Path) -> dict[str, Any]:
    """Returns what the run in `workdir` was asked to do, or nothing if there is none."""
    record = read_json(workdir / "run.json") if (workdir / "run.json").exists() else {}
    return record.get("requested", record)


def is_from_version_0_3(request: dict[str, Any]) -> bool:
    """Returns whether fishjax 0.3 wrote it, with each `Auto` as null or as its starting value."""
    return bool(request) and "format_version" not in request


def check_request(
    workdir: Path, settings: Settings, unused: tuple[str, ...], inputs: dict[str, Any]
) -> dict[str, Any]:
    """Returns the request of this run, after checking that any earlier one here was the same.

    Args:
        workdir: the folder of `run.json`.
        settings: the run's settings.
        unused: the beginnings of the names of the settings that this kind of run does not use.
        inputs: the digest of each input, by the name that a message should call it.
    """
    request = inputs | {
        k: v for k, v in settings.flat().items() if not k.startswith(_FREE + unused)
    }
    before = read_request(workdir)
    for name in request.keys() & settings.auto.keys():
        start = json.dumps(settings.auto[name])
        request[name] = f"Auto({start})"
        if is_from_version_0_3(before) and json.dumps(before.get(name)) in ("null", start):
            before[name] = request[name]
    refuse_changes(workdir, before, request)
    return read_request(workdir) or request | {"format_version": 2}


def start_run(
    workdir: Path,
    settings: Settings,
    unused: tuple[str, ...],
    inputs: dict[str, Any],
    model: Path | None = None,
) -> None:
    """Writes `run.json`, once `check_request` allows it. `model` is the one to start from."""
    if model and workdir.resolve() in (model.resolve(), model.resolve().parent):
        raise InputError(
            f"Training in {workdir} would overwrite the --model. Use another --workdir."
        )
    inputs = inputs | {"--model": model and model_folder.weights_digest(model)}
    request = check_request(workdir, settings, unused, inputs)
    used = {k: v for k, v in settings.flat().items() if not k.startswith(_FREE + unused)}
    if settings.train.epochs and "train.steps" in settings.auto:
        del used["train.steps"]  # Each phase counts its own.
    hosts.require_same("their settings or data", digest(json.dumps(inputs | used)))
    write_json(workdir / "run.json", inputs | used | {"phases": {}, "requested": request})
    _log_auto(settings, tuple(name for name in used if name.startswith(("model.", "train."))))
    if settings.train.step_factor < 1 and "train.step_factor" in settings.auto:
        log.info(
            "Training is scaled by %g, as suits a few short clips. "
            "--config.train.step_factor=1 trains in full.",
            settings.train.step_factor,
        )


def _log_auto(settings: Settings, prefixes: tuple[str, ...]) -> None:
    values = settings.flat()
    if chosen := [f"{k}={values[k]}" for k in settings.auto if k.startswith(prefixes)]:
        log.info("Chosen automatically: %s", ", ".join(chosen))


def record_phase(workdir: Path, settings: Settings, phase: Phase, **details: Any) -> None:
    """Logs a phase, and adds it to `run.json` with `details` and its section of the settings."""
    section = f"{phase.name.partition('_')[0]}."
    log.info("%s: %d steps", phase.name, phase.steps // phase.accumulate)
    _log_auto(settings, (section,))
    record = read_json(workdir / "run.json")
    record |= {k: v for k, v in settings.flat().items() if k.startswith(section)}
    record["phases"][phase.name] = dataclasses.asdict(phase) | details
    write_json(workdir / "run.json", record)
