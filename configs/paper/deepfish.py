"""SegFormer-B4 on DeepFish, as in Jelea 2024. Sized for an accelerator."""

from ml_collections import ConfigDict

from fishjax.config.paper import paper_config


def get_config() -> ConfigDict:
    return paper_config(
        "deepfish", size=(1 / 10, 1 / 3), stage1=(0, *[1 / 3] * 3), stage2=(0.2, 0.8)
    )
