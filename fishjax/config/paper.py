"""The recipe of Jelea, Belbachir and Leordeanu 2024, for another dataset."""

from ml_collections import ConfigDict

from fishjax.config.loading import load_config


def paper_config(
    dataset: str, size: tuple[float, float], stage1: tuple[float, ...], stage2: tuple[float, ...]
) -> ConfigDict:
    """Returns `paper/deepfish` with another range of fish `size`, and each stage's `counts`."""
    config = load_config("paper/deepfish")
    config.data.dataset = dataset
    config.stage1.update(size=size, counts=stage1)
    config.stage2.update(size=size, counts=stage2)
    return config
