"""Stage 1, then stage 2. No training mask is opened."""

from fishjax.stages import stage1, stage2
from fishjax.stages.job import Job
from fishjax.stages.trainer import training


def run(job: Job) -> None:
    with training(job) as trainer:
        stage1.train(trainer)
        stage2.train(trainer)
