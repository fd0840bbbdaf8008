"""Learn to find and name species from boxes, on a laptop."""

from ml_collections import ConfigDict

from fishjax.config.defaults import default_config


def get_config() -> ConfigDict:
    return default_config("detector")
