"""The species detector on LifeCLEF, as in Chen 2022. Sized for an accelerator."""

from ml_collections import ConfigDict

from fishjax.config.defaults import default_config


def get_config() -> ConfigDict:
    config = default_config("detector")
    config.data.update(dataset="lifeclef", protocol="mixed")
    config.model.enhance = "retina"
    config.train.update(steps=140_000, batch_size=4, accumulate=4, learning_rate=1e-3)
    config.detector.update(dae=True, cluster=True, parts=True, layout=True, upend=0.5)
    config.detector.update(plates=False, paste=0, relight=0.0, balance=0.0)

    # The paper leaves these open.
    config.model.update(height=480, width=640)
    config.train.update(optimiser="sgd", weight_decay=5e-4, encoder_pace=1.0)
    config.detector.update(crop=0.75, regions=128)
    config.features.crops = 4096
    return config
