"""Improve a --model on real frames, with synthetic fish pasted among the real ones."""

from ml_collections import ConfigDict

from fishjax.config.defaults import default_config


def get_config() -> ConfigDict:
    return default_config("stage2")
