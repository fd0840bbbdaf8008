"""Opening a saved model of either kind."""

import os
from pathlib import Path

from fishjax.data import saved_model
from fishjax.inference.detector import SpeciesModel
from fishjax.inference.model import Model
from fishjax.models.variables import Variables

AnyModel = Model | SpeciesModel


def at_work(settings: saved_model.ModelSettings, variables: Variables) -> AnyModel:
    return (SpeciesModel if settings.head else Model)(settings, variables)


def variant(model: AnyModel, name: str, video: bool = False) -> AnyModel:
    """`auto` is `fast` for video, where the model has it. A detector has one variant alone."""
    if name == "auto":
        name = "fast" if video and model.settings.student else "accurate"
    return model.using(name) if isinstance(model, Model) else model


def load(folder: str | os.PathLike[str]) -> AnyModel:
    """Opens a model folder, or the workdir that holds one. It never uses the network."""
    path = Path(folder).expanduser()
    return at_work(saved_model.read_settings(path), saved_model.read_variables(path))
