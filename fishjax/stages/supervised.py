"""Learn from human masks."""

from fishjax.stages import distil
from fishjax.stages.job import Job
from fishjax.stages.trainer import training
from fishjax.training.batches.segmenter import labelled_frame


def run(job: Job) -> None:
    with training(job, "all") as trainer:
        scenes = [labelled_frame(frame) for frame in trainer.masked]
        trainer.train("supervised", trainer.lesson(scenes), job.config.train.epochs)
        distil.train(trainer, scenes)
