"""The model folder: `model.json` and `weights.safetensors`. Nothing in it can run code."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fishjax.data.files import digest, read_json, write_file, write_json
from fishjax.errors import InputError
from fishjax.models.encoders import ENCODERS
from fishjax.models.segmenter import Segmenter, Variables, variable_shapes

FORMAT_VERSION = 1
MAX_SIDE = 4096
_SETTINGS, _WEIGHTS = "model.json", "weights.safetensors"


@dataclasses.dataclass(frozen=True)
class ModelSettings:
    """All but the weights that it takes to predict.

    Attributes:
        encoder: a key of `ENCODERS`.
        height: with `width`, the size that the network sees.
        threshold: a pixel with a higher probability is fish.
        zoom: whether each fish found gets a second, closer look.
        supervised: whether human masks went into the weights.
    """

    encoder: str
    height: int
    width: int
    threshold: float
    zoom: bool
    supervised: bool = False

    def __post_init__(self) -> None:
        if self.encoder not in ENCODERS:
            raise InputError(
                f"model.encoder is {self.encoder!r}; choose from {', '.join(ENCODERS)}."
            )
        if not (32 <= self.height <= MAX_SIDE and 32 <= self.width <= MAX_SIDE):
            raise InputError(f"model.height and model.width must be from 32 to {MAX_SIDE}.")
        if not 0 < self.threshold < 1:
            raise InputError(f"model.threshold is {self.threshold}; it must be between 0 and 1.")

    @property
    def network(self) -> Segmenter:
        return Segmenter(ENCODERS[self.encoder])

    @property
    def size(self) -> tuple[int, int]:
        """(height, width), rounded to what the encoder can take."""
        step = ENCODERS[self.encoder].multiple
        return round(self.height / step) * step, round(self.width / step) * step


def save_model(folder: Path, settings: ModelSettings, variables: Variables) -> None:
    flat = {name: np.ascontiguousarray(x) for name, x in flatten_dict(variables, sep="/").items()}
    write_file(folder / _WEIGHTS, safetensors.numpy.save(flat))
    about = {"format_version": FORMAT_VERSION, "task": "segmentation", "classes": ["fish"]}
    write_json(folder / _SETTINGS, about | {"settings": dataclasses.asdict(settings)})


def _find(folder: Path) -> Path:
    """The model folder itself, which may have been named by its workdir."""
    for place in (folder, folder / "model"):
        if (place / _SETTINGS).is_file():
            return place
    raise InputError(f"{folder} is not a fishjax model: it has no {_SETTINGS}.")


def read_settings(folder: Path) -> ModelSettings:
    path = _find(folder) / _SETTINGS
    saved = read_json(path)
    try:
        if (version := saved["format_version"]) > FORMAT_VERSION:
            raise InputError(f"its format is version {version}. Upgrade fishjax to open it.")
        return ModelSettings(**saved["settings"])
    except (KeyError, TypeError, InputError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"Cannot use {path}: {cause}") from error


def read_variables(folder: Path) -> Variables:
    path, settings = _find(folder) / _WEIGHTS, read_settings(folder)
    try:
        variables = unflatten_dict(safetensors.numpy.load_file(path), sep="/")
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise InputError(f"Cannot read the weights in {path}: {error}") from error
    found, wanted = (
        jax.tree.map(np.shape, v) for v in (variables, variable_shapes(settings.network))
    )
    if found != wanted:
        raise InputError(f"{path} does not hold the weights of a {settings.encoder} segmenter.")
    return variables


def weights_digest(folder: Path) -> str:
    return digest((_find(folder) / _WEIGHTS).read_bytes())
