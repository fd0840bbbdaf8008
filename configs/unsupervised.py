"""Stage 1, stage 2 and a fast student, on a laptop and with no labels.

`Auto(x)` starts from x and is fitted to the footage. A plain value is never changed.
"""

from ml_collections import ConfigDict

from fishjax.config.defaults import Auto, default_config


def get_config() -> ConfigDict:
    config = default_config("unsupervised")
    # The teacher. A pretrained DINOv2 is frozen, which triples an Auto learning rate.
    config.model.update(encoder="dinov2_small", height=252, width=448, threshold=0.5, zoom=True)
    config.train.update(steps=Auto(500), batch_size=8, learning_rate=Auto(1e-3), weight_decay=0.05)
    config.train.update(pool=Auto(600), fish=Auto(600), crop_zoom=3.0)
    config.train.step_factor = Auto(0.5)  # On the Auto steps and pool, for a few short clips only.

    # Stage 1: fish pasted on backgrounds.
    config.stage1.update(counts=Auto((0.0, 0.1, 0.25, 0.3, 0.35)), size=Auto((0.07, 0.55)))
    config.stage1.update(bend=0.1, matched=0.5, lighting=True, upright=0.75, blur=0.007)
    config.stage1.update(softness=Auto(0.0), compression=Auto(0.0), fish_weight=5.0)

    # Stage 2: pseudo-labelled frames, with more fish pasted on them.
    config.stage2.update(rounds=1, frames=300, step_factor=Auto(0.7), rate_factor=0.7, doubt=0.05)
    config.stage2.update(counts=Auto((0.2, 0.4, 0.4)), size=Auto((0.07, 0.55)), match="confident")
    config.stage2.update(bend=0.1, matched=0.5, lighting=True, upright=0.75, blur=0.007)
    config.stage2.update(softness=Auto(0.0), compression=Auto(0.0), fish_weight=2.0)

    # The fast student.
    config.student.update(encoder="mobilenet_v3", height=Auto(288), width=Auto(512))
    config.student.update(steps=Auto(2000), learning_rate=2e-3)
    return config
