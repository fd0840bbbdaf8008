"""Precision-recall and miss-rate curves, as PNG files."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fishjax.media.files import write_file

type Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]  # The x and y of each, by name.
_MAX_LEGEND_ENTRIES = 20

warnings.filterwarnings("ignore", "Glyph .* missing from font")  # Tables show such names in full.


def _write(path: Path, curves: Curves, **style: Any) -> None:
    from matplotlib.figure import Figure  # Slow to import, and only scoring needs it.

    has_legend = 1 < len(curves) <= _MAX_LEGEND_ENTRIES
    figure = Figure((4.5 + 3 * has_legend, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = [axes.plot(*xy, "--" if i > 9 else "-")[0] for i, xy in enumerate(curves.values())]
    axes.set(ylim=(0, 101), **style)
    axes.grid(alpha=0.3)
    if has_legend:
        names = [name.replace("$", r"\$") for name in curves]  # "$" would start a formula.
        figure.legend(lines, names, loc="outside right center", fontsize=8, frameon=False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=120)
    write_file(path, png.getvalue())


def write_pr_curves(path: Path, curves: Curves, title: str) -> None:
    """Plots curves that are each (precision, recall), from 0 to 1."""
    points = {name: (100 * recall, 100 * precision) for name, (precision, recall) in curves.items()}
    _write(path, points, xlabel="Recall (%)", ylabel="Precision (%)", xlim=(0, 101), title=title)


def write_miss_curves(path: Path, curves: Curves, title: str) -> None:
    """Plots curves that are each (false positives per image, miss rate), extended to both edges."""
    points = {}
    for name, (false_positives, miss_rate) in curves.items():
        x = np.r_[1e-9, np.maximum(false_positives, 1e-9), 1e9]
        points[name] = x, 100 * np.pad(np.r_[1, miss_rate], (0, 1), "edge")
    labels = {"xlabel": "False positives per image", "ylabel": "Miss rate (%)", "title": title}
    _write(path, points, xscale="log", xlim=(1e-3, 10), **labels)
