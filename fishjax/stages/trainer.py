"""What the stages that train a segmenter share: the start, each phase, and the finish."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator

from fishjax.data import saved_model
from fishjax.data.datasets import Masks
from fishjax.data.frames import Frame
from fishjax.inference.model import Model
from fishjax.models.variables import Variables
from fishjax.progress import log
from fishjax.stages import evaluate, runs
from fishjax.stages.job import Job
from fishjax.synth.compositor import Bank
from fishjax.training.scenes import Scene, Views
from fishjax.training.segmentation import Lesson, train_segmenter


@dataclasses.dataclass
class Trainer:
    """A run in progress. `variables` are those of its latest phase."""

    job: Job
    frames: list[Frame]
    variables: Variables

    @functools.cached_property
    def _bank(self) -> Bank:
        most_pasted = 4 * self.job.budget("steps") * self.job.config.train.batch_size
        return self.job.bank(min(self.job.budget("fish"), most_pasted))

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
        job, train = self.job, self.job.config.train
        steps = math.ceil(share * job.steps(len(lesson.scenes), epochs, job.budget("steps")))
        rate = train.learning_rate or (3e-3 if job.frozen else 1e-3)
        log.info("%s: %d steps on %d frames", name, steps, len(lesson.scenes))
        phase = runs.phase(job, name, steps, rate * rate_factor)
        pool = math.ceil(share * job.budget("pool")) if job.frozen else None
        self.variables = train_segmenter(
            job.model_settings.segmenter, self.variables, lesson, phase, pool, job.workdir
        )


@contextlib.contextmanager
def training(job: Job, masks: Masks = "none") -> Iterator[Trainer]:
    """Checks every input, hands over a trainer, then saves its model and scores it.

    `masks` says which training masks may be opened. Validation masks are used only for the score.
    """
    train = job.dataset.open("train", masks)
    val = job.dataset.open("val", "all_or_none") if "val" in job.dataset.splits() else None
    first = saved_model.read_variables(job.model) if job.model else runs.first_variables(job)
    trainer = Trainer(job, train.frames, first)
    with runs.recorded(job, train.digest, unused=("detector.", "features.")) as workdir:
        yield trainer
        saved_model.save_model(workdir / "model", job.model_settings, trainer.variables)
        log.info("The model is in %s", workdir / "model")
        if val and val.labelled:
            evaluate.score(trainer.model(), val.frames, "val", workdir)
        else:
            log.info("There are no validation masks, so there are no scores.")
            evaluate.show(trainer.model(), (val or train).frames, workdir)
