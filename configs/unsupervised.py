"""Stage 1, then stage 2: the best label-free recipe that a laptop can run."""

from ml_collections import ConfigDict

from fishjax.config.defaults import default_config


def get_config() -> ConfigDict:
    return default_config("unsupervised")
