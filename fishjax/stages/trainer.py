"""What the training stages share: the start, each phase, and the finish."""

import contextlib
import dataclasses
import functools
import math
import zlib
from collections.abc import Iterator

from fishjax.data import saved_model, weights
from fishjax.data.datasets import Masks
from fishjax.data.files import digest
from fishjax.data.frames import Frame
from fishjax.errors import InputError
from fishjax.inference.model import Model
from fishjax.models.segmenter import Variables, initialise, variable_shapes
from fishjax.progress import log
from fishjax.stages import evaluate, settings
from fishjax.stages.defaults import BUDGET, DEMO_BUDGET
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed
from fishjax.synth.compositor import Bank
from fishjax.training.loop import Phase
from fishjax.training.scenes import Scene, Views
from fishjax.training.segmentation import Lesson, train_segmenter

# These may change between the parts of a run, as they do not change its result.
_FREE = ("train.log_every", "train.checkpoint_seconds", "data.tfds", "model.weights", "generate.")


@dataclasses.dataclass
class Trainer:
    """A run in progress. `variables` are those of its latest phase."""

    job: Job
    frames: list[Frame]
    variables: Variables

    def _budget(self, name: str) -> int:
        budget = DEMO_BUDGET if self.job.dataset.name == "demo" else BUDGET
        return self.job.config.train[name] or budget[name]

    @functools.cached_property
    def _bank(self) -> Bank:
        most_pasted = 4 * self._budget("steps") * self.job.config.train.batch_size
        return self.job.bank(min(self._budget("fish"), most_pasted))

    def model(self) -> Model:
        return Model(self.job.model_settings, self.variables)

    def lesson(self, scenes: list[Scene], stage: str | None = None, doubt: float = 0.5) -> Lesson:
        """The scenes as they are, or with fish pasted as the config's `stage` section says."""
        config = self.job.config
        plain = Lesson(
            scenes, Views(self.job.model_settings.size, config.train.crop_zoom), doubt=doubt
        )
        if stage is None:
            return plain
        weighted = dataclasses.replace(plain, fish_weight=config[stage].fish_weight)
        if not config[stage].get("paste", True):
            return weighted
        return dataclasses.replace(weighted, recipe=self.job.recipe(stage), bank=self._bank)

    def train(
        self,
        name: str,
        lesson: Lesson,
        epochs: int | None,
        rate_factor: float = 1,
        share: float = 1,
    ) -> None:
        """Runs, or resumes, the phase called `name`, on a `share` of the usual steps and pool."""
        config, model = self.job.config, self.job.model_settings
        train, frozen = config.train, config.model.freeze
        if frozen is None:
            frozen = model.network.spec.general and config.model.pretrained
        steps = self._budget("steps")
        if epochs and not train.steps:
            steps = -(-epochs * len(lesson.scenes) // train.batch_size)
        steps = math.ceil(share * steps)
        rate = train.learning_rate or (
            3e-3 if frozen else 1e-4 if config.model.pretrained else 1e-3
        )
        phase = Phase(
            name=name,
            steps=steps,
            batch_size=train.batch_size,
            learning_rate=rate * rate_factor,
            weight_decay=train.weight_decay,
            seed=zlib.crc32(f"{config.seed} {name}".encode()) >> 1,
            log_every=train.log_every,
            checkpoint_seconds=train.checkpoint_seconds,
        )
        log.info("%s: %d steps on %d frames", name, steps, len(lesson.scenes))
        pool = math.ceil(share * self._budget("pool")) if frozen else None
        self.variables = train_segmenter(
            model.network, self.variables, lesson, phase, pool, self.job.workdir
        )


def _first_variables(job: Job) -> Variables:
    if job.model:
        return saved_model.read_variables(job.model)
    network, encoder = job.model_settings.network, None
    if job.config.model.pretrained:
        source = job.config.model.weights or network.spec.weights
        shapes = variable_shapes(network)["params"]["encoder"]
        encoder = weights.import_encoder(
            network.spec.module, shapes, weights.read_weights(source), source
        )
    return initialise(network, job.config.seed, encoder)


@contextlib.contextmanager
def training(job: Job, masks: Masks = "none") -> Iterator[Trainer]:
    """Checks every input, hands over a trainer, then saves its model and scores it.

    `masks` says which training masks may be opened. Validation masks are used only for the score.
    """
    if job.model and job.workdir.resolve() in (job.model.resolve(), job.model.resolve().parent):
        raise InputError(
            f"Training in {job.workdir} would overwrite the --model. Use another --workdir."
        )
    train = job.dataset.open("train", masks)
    val = job.dataset.open("val", "all_or_none") if "val" in job.dataset.splits() else None
    trainer = Trainer(job, train.frames, _first_variables(job))
    facts = {
        "the training data": train.digest,
        "--cutouts": None if job.cutouts is None else digest(job.cutouts.tobytes()),
        "--model": job.model and saved_model.weights_digest(job.model),
        **{k: v for k, v in settings.flatten(job.config).items() if not k.startswith(_FREE)},
    }
    with claimed(job, "run.json", facts) as workdir:
        yield trainer
        saved_model.save_model(workdir / "model", job.model_settings, trainer.variables)
        log.info("The model is in %s", workdir / "model")
        if val and val.labelled:
            evaluate.score(trainer.model(), val.frames, "val", workdir)
        else:
            log.info("There are no validation masks, so there are no scores.")
            evaluate.show(trainer.model(), (val or train).frames, workdir)
