"""From a folder of raw footage to fish counts, with no labels.

`Auto(x)` starts from x and is fitted to the footage. A plain value is never changed.
"""

from ml_collections import ConfigDict

from fishjax.config.defaults import Auto, default_config


def get_config() -> ConfigDict:
    config = default_config("survey")
    config.video.fps = 5.0
    config.survey.update(export_frames=100, overlay=False)

    # An instance segmenter. Any stage1 or stage2 setting selects the paper's segmenter instead.
    config.instances.enabled = Auto(True)
    config.train.update(batch_size=8, fish=Auto(600), crop_zoom=3.0, weight_decay=0.05)
    config.train.step_factor = Auto(0.5)  # On the Auto steps and pool, for a few short clips only.
    config.instances.update(largest_shoal=100, clutter=3.0)

    # The teacher. A pretrained DINOv2 is frozen, which triples an Auto learning rate.
    config.model.update(encoder="dinov2_small", height=252, width=448, threshold=0.5)
    config.train.learning_rate = Auto(1e-3)
    config.instances.update(pool=Auto(560), steps=Auto(250), rounds=1, windows=Auto(1))
    config.instances.update(suspect=0.25, doubt=0.2, confident=0.4, certain=0.65)

    # The fast student.
    config.student.update(encoder="mobilenet_v3", height=Auto(288), width=Auto(512))
    config.student.learning_rate = 2e-3
    config.instances.student_steps = Auto(1400)
    return config
