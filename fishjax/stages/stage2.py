"""Stage 2: rounds of learning from pseudo-labelled real frames with synthetic fish added."""

from fishjax.data.frames import Frame
from fishjax.progress import log
from fishjax.sequences import evenly_spaced
from fishjax.stages import distil
from fishjax.stages.job import Job
from fishjax.stages.trainer import Trainer, training
from fishjax.training.batches.segmenter import TrainingFrame, labelled_frame
from fishjax.training.pseudo_labels import agreement, fish_of, pseudo_label

_SHARE = 0.7  # Of the steps and the pool of stage 1, for each round.


def train(trainer: Trainer) -> None:
    """Rounds for the teacher, and then the student."""
    job, config = trainer.job, trainer.job.config.stage2
    labelled = [labelled_frame(frame) for frame in trainer.masked]
    with_mask = {one.frame.name for one in trainer.masked}
    rest = [frame for frame in trainer.frames if frame.name not in with_mask]
    known = labelled + [
        TrainingFrame(f) for f in evenly_spaced([f for f in rest if f.empty], config.frames)
    ]
    unknown = evenly_spaced([frame for frame in rest if not frame.empty], config.frames)

    def guess(name: str, frames: list[Frame]) -> list[TrainingFrame]:
        guessed = pseudo_label(trainer.model(), frames, job.workdir / "pseudo_labels" / name)
        trainer.measure(map(fish_of, evenly_spaced(labelled + guessed, config.frames)))
        return guessed

    # A frozen teacher sees only a pool of views, so more labels would go unused.
    share = _SHARE if job.frozen and not (config.epochs or job.config.train.steps) else 1
    taught = evenly_spaced(unknown, max(job.budget("pool") // 4, 1)) if share < 1 else unknown
    previous: list[TrainingFrame] = []
    for number in range(1, config.rounds + 1):
        guessed = guess(name := f"stage2_round{number}", taught)
        if previous:
            same = agreement(previous, guessed)
            log.info("The new pseudo-labels have an IoU of %.1f with the last.", 100 * same)
            if same >= config.settled:
                break
        lesson = trainer.lesson(known + guessed, "stage2", config.doubt)
        trainer.train(name, lesson, config.epochs, config.rate_factor, share)
        previous = guessed
    if job.student:
        distil.train(trainer, known + guess("student", unknown))


def run(job: Job) -> None:
    """Human masks stand where they exist, but only for a model that has learned from some."""
    with training(job, "some" if job.model_settings.supervised else "none") as trainer:
        train(trainer)
