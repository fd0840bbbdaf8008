"""Find and outline fish in underwater video without labelling a frame.

`fishjax.run(*flags)` is the command, `fishjax.load(folder)` opens a trained model, and
`fishjax.ops` holds the image operations. They import JAX when first used, to keep `--help` quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fishjax.errors import InputError

if TYPE_CHECKING:
    from fishjax import ops
    from fishjax.inference.loading import load
    from fishjax.main import run

__all__ = ["InputError", "load", "ops", "run"]


def __getattr__(name: str) -> Any:
    if module := {"load": "fishjax.inference.loading", "run": "fishjax.main"}.get(name):
        return getattr(importlib.import_module(module), name)
    if name == "ops":
        return importlib.import_module("fishjax.ops")
    raise AttributeError(f"module 'fishjax' has no attribute {name!r}")
