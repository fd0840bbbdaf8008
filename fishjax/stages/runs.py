"""What every kind of training shares: its first variables, its phases, and its record."""

import dataclasses
import zlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import flax.linen as nn

from fishjax.config import settings
from fishjax.errors import InputError
from fishjax.inference import model_folder, weights
from fishjax.media.files import digest
from fishjax.models.encoders import ENCODERS, Encoder
from fishjax.models.variables import Variables, initialise, variable_shapes
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed
from fishjax.training.loop import Phase

# These may change between the parts of a run, as they do not change its result.
_FREE = (
    *("train.log_every", "train.checkpoint_seconds", "data.tfds", "model.weights"),
    *("student.weights", "model.variant", "generate.", "enhance.", "video.", "survey."),
)


def _fresh(job: Job, network: nn.Module, source: str) -> Variables:
    """Random variables, under an encoder that is pretrained if the config says so."""
    encoder, source = None, source or network.spec.weights
    if job.config.model.pretrained:
        shapes, tensors = (
            variable_shapes(network)["params"]["encoder"],
            weights.read_weights(source),
        )
        encoder = weights.import_encoder(network.spec.module, shapes, tensors, source)
    return initialise(network, job.config.seed, encoder)


def first_variables(job: Job) -> Variables:
    """Random ones, but for the encoder: that of the `--model`, or else a pretrained one."""
    network = job.model_settings.network
    if not job.model:
        return _fresh(job, network, job.config.model.weights)
    encoder = model_folder.read_variables(job.model)["params"]["encoder"]
    return initialise(network, job.config.seed, encoder)


def first_student(job: Job) -> Variables:
    settings = dataclasses.replace(job.model_settings, student=job.student)
    return _fresh(job, settings.fast_network, job.config.student.weights)


def _paces(job: Job, spec: Encoder, frozen: bool) -> tuple[tuple[str, float], ...]:
    pace = job.config.train.encoder_pace
    if frozen or pace is not None or not job.config.model.pretrained:
        return (("encoder/", 0.0 if frozen else 1.0 if pace is None else pace),)
    return (f"encoder/({spec.frozen_params or '$'})", 0.0), ("encoder/", spec.lr_multiplier)


def phase(job: Job, name: str, steps: int, rate: float) -> Phase:
    """A phase in which the weights change `steps` times."""
    train = job.config.train
    return Phase(
        name=name,
        steps=steps * train.accumulate,
        batch_size=train.batch_size,
        learning_rate=rate,
        weight_decay=train.weight_decay,
        seed=zlib.crc32(f"{job.config.seed} {name}".encode()) >> 1,
        log_every=train.log_every,
        checkpoint_seconds=train.checkpoint_seconds,
        accumulate=train.accumulate,
        sgd=train.optimiser == "sgd",
        lr_multipliers=_paces(job, job.model_settings.spec, job.frozen),
    )


def student_phase(job: Job, steps: int) -> Phase:
    config = job.config.student
    paces = _paces(job, ENCODERS[config.encoder], frozen=False)
    return dataclasses.replace(
        phase(job, "student", steps, config.learning_rate), lr_multipliers=paces
    )


def used_settings(job: Job, unused: tuple[str, ...]) -> dict[str, Any]:
    named = settings.flatten(job.config)
    return {name: value for name, value in named.items() if not name.startswith(_FREE + unused)}


def facts(job: Job, data: str, unused: tuple[str, ...]) -> dict[str, Any]:
    """All that decides the result, given the digest of the training data."""
    inputs = {
        "the training data": data,
        "--cutouts": None if job.cutouts is None else digest(job.cutouts.tobytes()),
        "--model": job.model and model_folder.weights_digest(job.model),
    }
    return inputs | used_settings(job, unused)


def recorded(job: Job, data: str, unused: tuple[str, ...]) -> AbstractContextManager[Path]:
    """Claims the workdir for these settings and the training data of this digest."""
    if job.model and job.workdir.resolve() in (job.model.resolve(), job.model.resolve().parent):
        raise InputError(
            f"Training in {job.workdir} would overwrite the --model. Use another --workdir."
        )
    return claimed(job, "run.json", facts(job, data, unused))
