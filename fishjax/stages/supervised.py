"""Learn from human masks."""

from fishjax.stages import distil
from fishjax.stages.job import Job
from fishjax.stages.trainer import training
from fishjax.training.scenes import human_scene


def run(job: Job) -> None:
    with training(job, "all") as trainer:
        scenes = [human_scene(frame) for frame in trainer.frames]
        trainer.train("supervised", trainer.lesson(scenes), job.config.train.epochs)
        distil.train(trainer, scenes)
