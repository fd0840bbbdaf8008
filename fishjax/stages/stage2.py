"""Stage 2: rounds of learning from pseudo-labelled real frames with synthetic fish added."""

from fishjax.data.frames import evenly
from fishjax.progress import log
from fishjax.stages.job import Job
from fishjax.stages.trainer import Trainer, training
from fishjax.training.pseudo_labels import agreement, pseudo_label
from fishjax.training.scenes import Scene, human_scene


def train(trainer: Trainer) -> None:
    job, config = trainer.job, trainer.job.config.stage2
    labelled = [human_scene(frame) for frame in trainer.frames if frame.read_mask]
    rest = [frame for frame in trainer.frames if not frame.read_mask]
    empty = [Scene(frame) for frame in evenly([f for f in rest if f.empty], config.frames)]
    unknown = evenly([frame for frame in rest if not frame.empty], config.frames)

    previous: list[Scene] = []
    for number in range(1, config.rounds + 1):
        name = f"stage2_round{number}"
        guessed = pseudo_label(trainer.model(), unknown, job.workdir / "pseudo_labels" / name)
        if previous:
            same = agreement(previous, guessed)
            log.info("The new pseudo-labels have an IoU of %.1f with the last.", 100 * same)
            if same >= config.settled:
                break
        lesson = trainer.lesson(labelled + empty + guessed, "stage2", config.doubt)
        trainer.train(name, lesson, config.epochs, config.rate_factor)
        previous = guessed


def run(job: Job) -> None:
    """Human masks stand where they exist, but only for a model that has learned from some."""
    with training(job, "some" if job.model_settings.supervised else "none") as trainer:
        train(trainer)
