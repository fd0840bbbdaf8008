"""A true SegFormer-B0, on a laptop, with no labels and no pretrained weights of its own."""

from ml_collections import ConfigDict

from fishjax.config.defaults import Auto
from fishjax.config.loading import load_config


def get_config() -> ConfigDict:
    config = load_config("unsupervised")  # The teacher, which goes through stages 1 and 2.
    config.student.steps = 0
    config.segformer.update(encoder="mit_b0", steps=Auto(6000), feature_weight=1.0)
    config.segformer.update(optimiser="muon", learning_rate=1.5e-3)
    return config
