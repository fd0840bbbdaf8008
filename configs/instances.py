"""The model that a survey fits, without the survey: an instance segmenter, with no labels."""

from ml_collections import ConfigDict

from fishjax.config.loading import load_config


def get_config() -> ConfigDict:
    config = load_config("survey")
    config.stage = "unsupervised"
    config.instances.enabled = True
    return config
