"""Plots of automatic counts against manual ones, as PNG."""

import collections
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_TEAL, _RED, _GREY = "#0b7285", "#c92a2a", "#8a9aa3"


def _axes() -> Any:
    from matplotlib.figure import Figure  # Slow to import, and most reports have no plot.

    axes = Figure((4.6, 3.8), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return axes


def _png(axes: Any) -> bytes:
    content = io.BytesIO()
    axes.figure.savefig(content, format="png", dpi=150)
    return content.getvalue()


def plot_counts(pairs: Iterable[tuple[int, int]]) -> bytes:
    """A dot for each (manual, automatic) pair, whose area grows with how often the pair occurs."""
    repeats = collections.Counter(pairs)
    manual, automatic = np.array(list(repeats)).T
    top = max(manual.max(), automatic.max(), 1)
    limits = -0.06 * top, 1.06 * top
    sizes = np.array(list(repeats.values()))
    axes = _axes()
    axes.plot(limits, limits, "--", color=_GREY, linewidth=1)
    areas = np.maximum(sizes * min(30, 500 / sizes.max()), 8)
    axes.scatter(manual, automatic, areas, color=_TEAL, alpha=0.65, linewidths=0)
    axes.set(xlabel="Your count", ylabel="fishjax's count", xlim=limits, ylim=limits)
    axes.locator_params(integer=True)
    return _png(axes)


def plot_errors(
    thresholds: Sequence[float], errors: Sequence[float], biases: Sequence[float], chosen: float
) -> bytes:
    """The mean absolute error and the bias at each threshold, with a line at the `chosen` one."""
    axes = _axes()
    axes.axhline(0, color=_GREY, linewidth=1)
    axes.axvline(chosen, color=_GREY, linewidth=1, linestyle="--", label="This survey")
    axes.plot(thresholds, errors, "o-", color=_TEAL, markersize=4, label="Mean error")
    axes.plot(thresholds, biases, "s-", color=_RED, markersize=4, label="Bias")
    axes.set(xlabel="Threshold", ylabel="Fish", xlim=(0, 1))
    axes.legend(frameon=False)
    return _png(axes)
