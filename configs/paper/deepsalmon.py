"""SegFormer-B4 on DeepSalmon, as in Jelea 2024. Sized for an accelerator."""

from ml_collections import ConfigDict

from fishjax.config.paper import paper_config


def get_config() -> ConfigDict:
    return paper_config(
        "deepsalmon", size=(1 / 5, 2 / 3), stage1=(0, *[1 / 6] * 6), stage2=(0.2, 0.4, 0.4)
    )
