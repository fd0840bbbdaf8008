import numpy as np
import pytest

import tests.tiny  # noqa: F401 (It registers the encoders of MODEL.)
from fishjax.inference.segmenter import ProbabilityMaps, SegmenterPredictor
from fishjax.media import images
from tests.helpers import ROOT, record, run
from tests.survey.scenes import ODD, RATE, WATER, dive, scene

MODEL = ROOT / "tests/golden/format_2"


@pytest.fixture
def predictions(monkeypatch):
    """Makes the model call whatever is red a fish, and lists the frames that it is given."""
    seen = []

    def probability_maps(self, image, plate=None):
        seen.append(image.shape)
        fish = np.float32(image[..., 0] > 125) * np.float32(
            image[..., 0].max(1, keepdims=True) / 255
        )
        return ProbabilityMaps(fish, np.zeros_like(fish))

    monkeypatch.setattr(SegmenterPredictor, "probability_maps", probability_maps)
    return seen


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data" / ODD).parent.mkdir(parents=True)
    record(tmp_path / "data/a.mp4", dive(), RATE)
    record(tmp_path / "data" / ODD, [WATER] * 30, RATE)
    images.write_image(tmp_path / "data/still.png", scene((10, 10, 250), (90, 50, 250)))
    return tmp_path / "data"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def survey(data, out, predictions):
    def again(*settings, **flags):
        usual = {"config": "survey", "model": MODEL, "data": data, "workdir": out}
        return run("survey.export_frames=10", *settings, **usual | flags)

    return again
