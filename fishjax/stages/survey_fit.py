"""Fitting a survey's model to its footage, once."""

import dataclasses
from pathlib import Path

from fishjax.config.defaults import default_config
from fishjax.data import sampling
from fishjax.errors import InputError
from fishjax.media.files import WORKDIR_MARK, read_json, write_json
from fishjax.stages import runs, stage1, stage2
from fishjax.stages.job import Job
from fishjax.stages.trainer import SEGMENTER_UNUSED, Trainer
from fishjax.stages.workdir import remember

_DEMO_FRAMES = 36


def fitted(job: Job, files: dict[str, Path]) -> Path:
    """The model's folder. Files that are added later are surveyed, but not learned from."""
    folder, chosen = job.workdir / "model", job.workdir / WORKDIR_MARK / "fitted_to.json"
    unused = *SEGMENTER_UNUSED, "model.threshold"
    if (folder / "model.json").exists():
        remember(job.workdir / "run.json", runs.used_settings(job, unused))
        return folder
    if (job.workdir / "survey.json").exists():
        raise InputError(
            f"{job.workdir} holds a survey by another --model. Give that, or use another --workdir."
        )
    if chosen.exists():
        files = {name: files[name] for name in read_json(chosen) if name in files}
    most = _DEMO_FRAMES if job.dataset.name == "demo" else job.config.stage2.frames
    split = job.with_empty(sampling.sample(files, most, tolerant=True))
    usual = dataclasses.replace(job.model_settings, threshold=default_config().model.threshold)
    trainer = Trainer(dataclasses.replace(job, model_settings=usual), split.frames)
    remember(job.workdir / "run.json", runs.facts(job, split.digest, unused))
    write_json(chosen, list(files))
    stage1.train(trainer)
    stage2.train(trainer)
    trainer.save()
    return folder
