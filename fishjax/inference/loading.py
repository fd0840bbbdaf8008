"""Opening a saved model of any kind."""

import os
from pathlib import Path

from fishjax.inference import model_folder
from fishjax.inference.detector import DetectorPredictor
from fishjax.inference.instance_segmenter import InstancePredictor
from fishjax.inference.model_folder import ModelSettings
from fishjax.inference.predictor import Predictor
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.models.variables import Variables


def make_segmenter(settings: ModelSettings, variables: Variables) -> SegmenterPredictor:
    return (InstancePredictor if settings.instances else SegmenterPredictor)(settings, variables)


def make_predictor(settings: ModelSettings, variables: Variables) -> Predictor:
    return (DetectorPredictor if settings.head else make_segmenter)(settings, variables)


def load(folder: str | os.PathLike[str]) -> Predictor:
    """Opens a model folder, or the workdir that holds one. It never uses the network."""
    path = Path(folder).expanduser()
    return make_predictor(model_folder.read_settings(path), model_folder.read_variables(path))
