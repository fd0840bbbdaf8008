"""Learn from human masks, on a laptop.

`Auto(x)` starts from x and is fitted to the footage. A plain value is never changed.
"""

from ml_collections import ConfigDict

from fishjax.config.defaults import Auto, default_config


def get_config() -> ConfigDict:
    config = default_config("supervised")
    # The teacher. A pretrained DINOv2 is frozen, which triples an Auto learning rate.
    config.model.update(encoder="dinov2_small", height=252, width=448, threshold=0.5, zoom=True)
    config.train.update(steps=Auto(500), batch_size=8, learning_rate=Auto(1e-3), weight_decay=0.05)
    config.train.update(pool=Auto(600), fish=Auto(600), crop_zoom=3.0)
    config.train.step_factor = Auto(0.5)  # On the Auto steps and pool, for a few short clips only.

    # The fast student.
    config.student.update(encoder="mobilenet_v3", height=Auto(288), width=Auto(512))
    config.student.update(steps=Auto(2000), learning_rate=2e-3)
    return config
