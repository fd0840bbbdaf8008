"""A first run of a few minutes, on built-in pictures and clips.

Any config that runs with no --data takes these values for the settings that it leaves `Auto`.
"""

from ml_collections import ConfigDict

from fishjax.config.defaults import Auto, default_config


def get_config(stage: str = "stage1") -> ConfigDict:
    config = default_config(stage)
    config.data.dataset = "demo"
    config.train.update(steps=Auto(300 if stage == "detector" else 120), step_factor=1.0)
    config.train.update(pool=Auto(96), fish=Auto(96))
    config.student.steps = Auto(400)
    config.segformer.steps = Auto(600)
    config.instances.update(pool=Auto(120), steps=Auto(100), student_steps=Auto(300))
    config.survey.frames = 36
    return config
