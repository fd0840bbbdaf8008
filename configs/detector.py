"""Learn to find and name species from boxes, on a laptop.

`Auto(x)` starts from x and is fitted to the footage. A plain value is never changed.
"""

from ml_collections import ConfigDict

from fishjax.config.defaults import Auto, default_config


def get_config() -> ConfigDict:
    config = default_config("detector")
    config.model.update(encoder="mobilenet_v3", height=Auto(240), width=Auto(320), threshold=0.5)
    config.train.update(steps=Auto(3000), batch_size=8, learning_rate=Auto(1e-3), weight_decay=0.05)
    config.detector.update(plates=True, fish_size=30, regions=48)

    # Augmentation.
    config.detector.update(crop=0.55, zoom=(0.8, 2.0), turn=20.0, relight=1.0, paste=4, balance=0.5)

    # The modules of Chen 2022, which paper/lifeclef turns on.
    config.detector.update(dae=False, cluster=False, parts=False, layout=False)
    return config
