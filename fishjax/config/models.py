"""Joining the `model` settings with those that a saved model keeps."""

import dataclasses
from pathlib import Path

from ml_collections import ConfigDict

from fishjax.config.resolve import trains_instances
from fishjax.config.settings import Auto, Settings
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.instance_decoding import DecodeSettings
from fishjax.inference.loading import make_predictor
from fishjax.inference.model_folder import ModelSettings
from fishjax.inference.predictor import Predictor

_SAVED = ("encoder", "height", "width", "threshold", "zoom", "enhance")


def take_from_model(config: ConfigDict, folder: Path) -> None:
    """Copies into the config what the model in `folder` keeps. What was `Auto` stays so."""
    saved = model_folder.read_settings(folder)
    config.instances.enabled = saved.instances is not None
    for section, source in ((config.model, saved), (config.student, saved.student)):
        for name in _SAVED:
            if hasattr(source, name):
                value = getattr(source, name)
                section[name] = Auto(value) if isinstance(section[name], Auto) else value


def model_settings(settings: Settings, folder: Path | None) -> ModelSettings:
    """Returns the settings of a new model, or of the one in `folder` under any overrides."""
    given = {name: getattr(settings.model, name) for name in _SAVED}
    if settings.model.weights and (folder or not settings.model.pretrained):
        raise InputError("model.weights has no use with --model, or with model.pretrained=False.")
    if folder is None:
        new = ModelSettings(**given)  # It refuses an unknown encoder before that is looked up.
        decoding = DecodeSettings() if trains_instances(settings) else None
        return dataclasses.replace(new, instances=decoding)
    saved = model_folder.read_settings(folder)
    if saved.encoder != settings.model.encoder:
        raise InputError(f"{folder} has a {saved.encoder} encoder, not {settings.model.encoder}.")
    return dataclasses.replace(saved, **given)


def load_predictor(settings: Settings, folder: Path) -> Predictor:
    """Returns the model in `folder`, under any settings that were overridden."""
    return make_predictor(model_settings(settings, folder), model_folder.read_variables(folder))
