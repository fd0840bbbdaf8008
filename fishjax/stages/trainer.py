"""What the stages that train a segmenter share: the start, each phase, and the finish."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fishjax.config.defaults import default_config
from fishjax.data.datasets import Masks
from fishjax.data.frames import Frame, MaskedFrame, Split
from fishjax.inference import model_folder
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media.images import Mask
from fishjax.models.variables import Variables
from fishjax.progress import log
from fishjax.stages import evaluate, runs
from fishjax.stages.job import Job
from fishjax.synth.compositor import FishBank
from fishjax.synth.settings import PasteSettings
from fishjax.training import fitting
from fishjax.training.batches.segmenter import CropSettings, TrainingFrame
from fishjax.training.objectives.segmentation import TrainingSet, train_segmenter

_FEW_VIEWS = 4
SEGMENTER_UNUSED = "detector.", "features."


class Trainer:
    """A run in progress.

    Attributes:
        variables: the teacher's, after its latest phase.
        student: those that the student starts from.
        extras: a trained `student` and its `plates`, which `settings` then names; or nothing.
        shoal: the latest measure of the footage's fish.
    """

    def __init__(self, job: Job, frames: list[Frame], masked: Sequence[MaskedFrame] = ()) -> None:
        self.masked = masked
        self.job, self.frames, self.settings = job, frames, job.model_settings
        self.variables = (
            model_folder.read_variables(job.model) if job.model else runs.first_variables(job)
        )
        self.extras = {
            k: self.variables.pop(k) for k in ("student", "plates") if k in self.variables
        }
        self.student: Variables = {}
        self.shoal: fitting.FishStatistics | None = None
        if job.student:
            kept = self.settings.student and self.settings.student.encoder == job.student.encoder
            self.student = self.extras["student"] if kept else runs.first_student(job)

    @functools.cached_property
    def bank(self) -> FishBank:
        steps = max(self.job.budget("steps"), self.job.student_steps if self.job.student else 0)
        return self.job.bank(
            min(self.job.budget("fish"), 4 * steps * self.job.config.train.batch_size)
        )

    @functools.cached_property
    def effort(self) -> float:
        """The share of the default budget that is spent: half, on a few short clips."""
        train, plates = self.job.config.train, [frame.read_plate for frame in self.frames]
        given = train.steps or train.epochs or train.pool or self.job.config.student.steps
        if given or self.job.dataset.name == "demo":
            return 1
        return 0.5 if len(set(plates)) <= _FEW_VIEWS and plates.count(None) < len(plates) / 5 else 1

    def model(self) -> SegmenterPredictor:
        return SegmenterPredictor(self.settings, self.variables | self.extras)

    def forget_student(self) -> None:
        """For when the teacher has learned what the student has not."""
        self.extras, self.settings = {}, dataclasses.replace(self.settings, student=None)

    @functools.cached_property
    def _quality(self) -> dict[str, Any]:
        quality = fitting.picture_quality(self.frames)
        log.info(
            "The footage has a softness of %(softness)g and a compression of %(compression)g.",
            quality,
        )
        return quality

    def measure(self, masks: Iterable[Mask]) -> None:
        """Notes the sizes and numbers of the fish in some rough masks."""
        if self.job.config.train.adapt and (shoal := fitting.measure_fish(masks)):
            self.shoal = shoal
            log.info("Fish are %.2f to %.2f of the picture long.", shoal.short, shoal.long)

    def recipe(self, stage: str) -> PasteSettings:
        """That of the config. What it leaves at the default is fitted to the footage."""
        given, usual = self.job.recipe(stage), default_config()[stage]
        if not self.job.config.train.adapt:
            return given
        fitted = dict(self._quality)
        if self.shoal:
            fitted |= {"size": self.shoal.size(), "counts": self.shoal.counts(given.counts)}
        free = {
            name: value for name, value in fitted.items() if getattr(given, name) == usual[name]
        }
        return dataclasses.replace(given, **free)

    def save(self) -> None:
        folder = self.job.workdir / "model"
        model_folder.save_model(folder, self.settings, self.variables | self.extras)
        log.info("The model is in %s", folder)

    def lesson(
        self, scenes: list[TrainingFrame], stage: str | None = None, doubt: float = 0.5
    ) -> TrainingSet:
        """The scenes as they are, or with fish pasted as the config's `stage` section says."""
        config = self.job.config
        plain = TrainingSet(
            scenes, CropSettings(self.job.model_settings.size, config.train.crop_zoom), doubt=doubt
        )
        if stage is None:
            return plain
        weighted = dataclasses.replace(plain, fish_weight=config[stage].fish_weight)
        if not config[stage].get("paste", True):
            return weighted
        return dataclasses.replace(weighted, paste=self.recipe(stage), bank=self.bank)

    def train(
        self,
        name: str,
        lesson: TrainingSet,
        epochs: int | None,
        rate_factor: float = 1,
        share: float = 1,
    ) -> None:
        """Runs, or resumes, the phase called `name`, on a `share` of the usual steps and pool."""
        job, train = self.job, self.job.config.train
        share *= self.effort
        steps = math.ceil(share * job.steps(len(lesson.frames), epochs, job.budget("steps")))
        rate = train.learning_rate or (3e-3 if job.frozen else 1e-3)
        log.info("%s: %d steps on %d frames", name, steps, len(lesson.frames))
        phase = runs.phase(job, name, steps, rate * rate_factor)
        pool = math.ceil(share * job.budget("pool")) if job.frozen else None
        self.variables = train_segmenter(
            job.model_settings.segmenter, self.variables, lesson, phase, pool, job.workdir
        )
        self.forget_student()


@contextlib.contextmanager
def training(job: Job, masks: Masks = "none") -> Iterator[Trainer]:
    """Checks every input, hands over a trainer, then saves its model and scores it.

    `masks` says which training masks may be opened. Validation masks are used only for the score.
    """
    masked: list[MaskedFrame] = []
    if masks == "none":
        train = job.dataset.open_frames("train", job.config.stage2.frames)
    else:
        masked, unlabelled, content = job.dataset.open_masks("train", masks)
        train = Split([one.frame for one in masked] + unlabelled, content)
    train = job.with_empty(train)
    val = job.dataset.open_masks("val", "all_or_none") if "val" in job.dataset.splits() else None
    trainer = Trainer(job, train.frames, masked)
    with runs.recorded(job, train.digest, SEGMENTER_UNUSED) as workdir:
        yield trainer
        trainer.save()
        if val and val.masked:
            evaluate.score(trainer.model(), val.masked, "val", workdir, job.config.model.variant)
        else:
            log.info("There are no validation masks, so there are no scores.")
            evaluate.show(trainer.model(), val.unlabelled if val else train.frames, workdir)
