"""SegFormer-B4 on DeepFish, as in Jelea 2024. Sized for an accelerator."""

from ml_collections import ConfigDict

from fishjax.config.defaults import default_config


def get_config() -> ConfigDict:
    config = default_config("unsupervised")
    # Section 4.1.
    config.data.dataset = "deepfish"
    config.model.update(encoder="mit_b4", zoom=False)
    config.train.update(epochs=50, learning_rate=1e-4, encoder_pace=1.0, fish=100, crop_zoom=1.0)
    for stage in (config.stage1, config.stage2):
        stage.update(size=(1 / 10, 1 / 3), bend=0.2, matched=1.0, min_area=0.01, fish_weight=1.0)
        stage.update(lighting=False, upright=0.0, blur=0.0, softness=0.0, compression=0.0)
    config.stage1.update(counts=(0, 1 / 3, 1 / 3, 1 / 3), match="background")
    config.stage2.update(counts=(0.2, 0.8), match="confident")
    config.stage2.update(epochs=5, rate_factor=0.7, doubt=0.5, frames=1_000_000)

    # The paper leaves these open.
    config.model.update(height=480, width=864)
    config.train.update(batch_size=4, weight_decay=0.01, adapt=False)
    config.stage2.rounds = 10
    config.student.steps = 0
    return config
