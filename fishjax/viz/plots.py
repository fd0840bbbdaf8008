"""Curves, as PNG files."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fishjax.media.files import write_file

Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]  # The x and y of each, by name.
_MOST_NAMED = 20

warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The tables have the whole name.


def _write(path: Path, curves: Curves, **style: Any) -> None:
    from matplotlib.figure import Figure  # Slow to import, and only scoring needs it.

    named = 1 < len(curves) <= _MOST_NAMED
    figure = Figure((4.5 + 3 * named, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = [axes.plot(*xy, "--" if i > 9 else "-")[0] for i, xy in enumerate(curves.values())]
    axes.set(ylim=(0, 101), **style)
    axes.grid(alpha=0.3)
    if named:
        names = [name.replace("$", r"\$") for name in curves]  # Or it would start a formula.
        figure.legend(lines, names, loc="outside right center", fontsize=8, frameon=False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=120)
    write_file(path, png.getvalue())


def write_pr_curves(path: Path, curves: Curves, title: str) -> None:
    """Each curve is a precision and a recall, from 0 to 1."""
    percent = {
        name: (100 * recall, 100 * precision) for name, (precision, recall) in curves.items()
    }
    _write(path, percent, xlabel="Recall (%)", ylabel="Precision (%)", xlim=(0, 101), title=title)


def write_miss_curves(path: Path, curves: Curves, title: str) -> None:
    """Each curve is false positives per image, and a miss rate from 0 to 1."""
    held = {
        name: (
            np.r_[1e-9, np.maximum(false, 1e-9), 1e9],
            100 * np.pad(np.r_[1, missed], (0, 1), "edge"),
        )
        for name, (false, missed) in curves.items()
    }
    labels = {"xlabel": "False positives per image", "ylabel": "Miss rate (%)", "title": title}
    _write(path, held, xscale="log", xlim=(1e-3, 10), **labels)
