import cv2
import numpy as np
import pytest

from fishjax.config.defaults import default_config
from fishjax.config.loading import to_settings
from fishjax.config.resolve import FootageStatistics, resolve
from fishjax.data.frames import Frame
from fishjax.media.images import encode_image
from fishjax.training import fitting
from fishjax.training.batches.segmenter import TrainingFrame
from fishjax.training.pseudo_labels import as_background
from tests.helpers import picture


def test_synthetic_fish_follow_the_footage():
    crowd = np.zeros((240, 320), bool)
    for n in range(30):
        crowd[n // 6 * 40 : n // 6 * 40 + 8, n % 6 * 50 : n % 6 * 50 + 16] = True
    statistics = FootageStatistics(fish=fitting.measure_fish([crowd]))
    fitted = resolve(to_settings(default_config()), statistics).stage2
    assert fitted.size == (0.05, 0.2)
    assert len(fitted.counts) == 6 and sum(fitted.counts) == pytest.approx(1)
    assert fitting.measure_fish([crowd & False]) is None

    def quality(sigma, jpeg):
        blurred = cv2.GaussianBlur(
            np.uint8(picture(0, (60, 80, 3)) > 127).repeat(8, 0).repeat(8, 1) * 200, (0, 0), sigma
        )
        return fitting.picture_quality([Frame("a", lambda: encode_image(blurred, ".jpg", jpeg))])

    assert quality(2.5, 95)["softness"] > 1.5 * quality(0.5, 95)["softness"]
    assert quality(2.5, 10)["compression"] > quality(2.5, 95)["compression"] + 10


def test_a_background_ignores_only_its_sure_fish():
    confidence = np.zeros((80, 120), np.uint8)
    confidence[10:30, 10:40], confidence[50:70, 70:110] = 235, 170
    hidden = as_background(TrainingFrame(None, lambda: confidence)).confidence()
    assert (hidden[10:30, 10:40] == 127).all() and not hidden[40:].any()
