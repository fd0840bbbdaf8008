"""A config that shrinks the real one to a smoke run, on the tiny encoders of tests/golden."""

from fishjax.config.defaults import default_config
from fishjax.models.encoders import ENCODERS
from tests.parity import TINY

ENCODERS.update(TINY)


def get_config():
    config = default_config("stage1")
    config.model.update(encoder="tiny_dinov2", height=56, width=84)
    config.train.update(steps=150, batch_size=6, pool=48, fish=8, learning_rate=0.01, log_every=1)
    for stage in (config.stage1, config.stage2):
        stage.update(counts=(0, 0.5, 0.5), size=(0.3, 0.6), matched=0.0, lighting=False)
    config.train.adapt = False
    config.student.update(steps=0, encoder="tiny_mobilenet", height=64, width=96)
    config.generate.update(count=6, height=56, width=84)
    return config
