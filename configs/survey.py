"""From a folder of raw footage to fish counts, with no labels."""

from ml_collections import ConfigDict

from fishjax.config.defaults import default_config


def get_config() -> ConfigDict:
    return default_config("survey")
