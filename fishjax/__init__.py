"""Find and outline fish in underwater video without labelling a frame.

`fishjax.load(folder)` opens a trained model, and `fishjax.ops` holds the image operations. Both
import JAX only when they are first used, which keeps the command's `--help` quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fishjax.errors import InputError

if TYPE_CHECKING:
    from fishjax import ops
    from fishjax.inference.loading import load

__all__ = ["InputError", "load", "ops"]


def __getattr__(name: str) -> Any:
    if name == "load":
        return importlib.import_module("fishjax.inference.loading").load
    if name == "ops":
        return importlib.import_module("fishjax.ops")
    raise AttributeError(f"module 'fishjax' has no attribute {name!r}")
