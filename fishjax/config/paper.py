"""The recipe of Jelea, Belbachir and Leordeanu 2024, for the files in configs/paper."""

import dataclasses

from ml_collections import ConfigDict

from fishjax.config.defaults import default_config
from fishjax.synth.settings import PasteSettings


def paper_config(
    dataset: str, size: tuple[float, float], stage1: tuple[float, ...], stage2: tuple[float, ...]
) -> ConfigDict:
    """Section 4.1, given what differs by dataset: fish `size`, and fish counts in each stage."""
    config = default_config("unsupervised")
    config.data.dataset = dataset
    config.model.update(encoder="mit_b4", zoom=False)
    config.train.update(epochs=50, learning_rate=1e-4, encoder_pace=1.0, fish=100, crop_zoom=1.0)
    config.stage1.update(dataclasses.asdict(PasteSettings(stage1, size)), fish_weight=1.0)
    config.stage2.update(
        dataclasses.asdict(PasteSettings(stage2, size, match="confident")), fish_weight=1.0
    )
    config.stage2.update(epochs=5, rate_factor=0.7, doubt=0.5, frames=1_000_000)

    # The paper leaves these open.
    config.model.update(height=480, width=864)
    config.train.update(batch_size=4, weight_decay=0.01)
    config.stage2.rounds = 10
    config.student.steps = 0
    config.train.adapt = False
    return config
