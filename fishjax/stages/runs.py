"""What every kind of training shares: its first variables, its phases, and its record."""

import zlib
from contextlib import AbstractContextManager
from pathlib import Path

from fishjax.data import saved_model, weights
from fishjax.data.files import digest
from fishjax.errors import InputError
from fishjax.models.variables import Variables, initialise, variable_shapes
from fishjax.stages import settings
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed
from fishjax.training.loop import Phase

# These may change between the parts of a run, as they do not change its result.
_FREE = (
    *("train.log_every", "train.checkpoint_seconds", "data.tfds", "model.weights"),
    *("generate.", "enhance.", "video."),
)


def first_variables(job: Job) -> Variables:
    """Random ones, but for the encoder: that of the `--model`, or else a pretrained one."""
    network, spec, encoder = job.model_settings.network, job.model_settings.spec, None
    if job.model:
        encoder = saved_model.read_variables(job.model)["params"]["encoder"]
    elif job.config.model.pretrained:
        source = job.config.model.weights or spec.weights
        shapes = variable_shapes(network)["params"]["encoder"]
        encoder = weights.import_encoder(spec.module, shapes, weights.read_weights(source), source)
    return initialise(network, job.config.seed, encoder)


def _paces(job: Job) -> tuple[tuple[str, float], ...]:
    spec, pace = job.model_settings.spec, job.config.train.encoder_pace
    if job.frozen or pace is not None or not job.config.model.pretrained:
        return (("encoder/", 0.0 if job.frozen else 1.0 if pace is None else pace),)
    return (f"encoder/({spec.fixed or '$'})", 0.0), ("encoder/", spec.pace)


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
        paces=_paces(job),
    )


def recorded(job: Job, data: str, unused: tuple[str, ...]) -> AbstractContextManager[Path]:
    """Claims the workdir for these settings and the training data of this digest."""
    if job.model and job.workdir.resolve() in (job.model.resolve(), job.model.resolve().parent):
        raise InputError(
            f"Training in {job.workdir} would overwrite the --model. Use another --workdir."
        )
    used = {
        k: v for k, v in settings.flatten(job.config).items() if not k.startswith(_FREE + unused)
    }
    inputs = {
        "the training data": data,
        "--cutouts": None if job.cutouts is None else digest(job.cutouts.tobytes()),
        "--model": job.model and saved_model.weights_digest(job.model),
    }
    return claimed(job, "run.json", inputs | used)
