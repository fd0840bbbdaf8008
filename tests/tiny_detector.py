"""The detector's config, shrunk to a smoke run."""

from fishjax.config.defaults import default_config
from fishjax.models.encoders import ENCODERS
from tests.parity import TINY

ENCODERS.update(TINY)


def get_config():
    config = default_config("detector")
    config.model.update(encoder="tiny_mobilenet", pretrained=False, height=48, width=64)
    config.train.update(steps=200, batch_size=4, learning_rate=2e-3, log_every=1)
    config.detector.update(fish_size=0, crop=1.0, paste=1, regions=16, relight=0.2, zoom=(0.8, 1.2))
    config.features.update(crops=16, epochs=40, batch_size=4)
    return config
