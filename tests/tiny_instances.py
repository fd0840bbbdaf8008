"""A smoke run of the survey's recipe, on the tiny encoders of tests/golden."""

import tests.tiny  # noqa: F401 (It registers the tiny encoders.)
from fishjax.config.loading import load_config


def get_config():
    config = load_config("survey")
    config.model.update(encoder="tiny_dinov2", height=56, width=84)
    config.train.update(batch_size=6, fish=8, learning_rate=0.01, crop_zoom=1.3)
    config.instances.update(pool=120, steps=100, student_steps=200, rounds=1, clutter=0.0)
    config.instances.update(largest_shoal=4, suspect=0.1)
    config.student.update(encoder="tiny_mobilenet", height=64, width=96, learning_rate=0.01)
    return config
