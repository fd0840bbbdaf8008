"""Stage 1: learn from synthetic fish pasted into empty habitats."""

from fishjax.data.demo import demo_split
from fishjax.data.frames import evenly
from fishjax.progress import log
from fishjax.stages.job import Job
from fishjax.stages.trainer import Trainer, training
from fishjax.training.pseudo_labels import emptiest_half, pseudo_label
from fishjax.training.scenes import Scene

_SUSPECT = 0.1  # In a frame not known to be empty, the loss leaves out pixels likelier to be fish.


def _scout(trainer: Trainer) -> list[Scene]:
    """Finds habitats with a first model that learns on procedural ones."""
    log.info("No frame is in a folder called `empty`, so a first model will pick habitats.")
    job = trainer.job
    drawn = [Scene(frame) for frame in demo_split("train", labelled=False).frames if frame.empty]
    trainer.train("scout", trainer.lesson(drawn, "stage1"), job.config.train.epochs, share=0.3)
    frames = evenly(trainer.frames, job.config.stage2.frames)
    return emptiest_half(
        pseudo_label(trainer.model(), frames, job.workdir / "pseudo_labels" / "scout")
    )


def train(trainer: Trainer) -> None:
    habitats = [Scene(frame) for frame in trainer.frames if frame.empty] or _scout(trainer)
    trainer.train(
        "stage1", trainer.lesson(habitats, "stage1", _SUSPECT), trainer.job.config.train.epochs
    )


def run(job: Job) -> None:
    with training(job) as trainer:
        train(trainer)
