"""Finding the time offset between two cameras from what moves in their footage.

A fish, a flash or a jolt changes the same rows of both rectified views at the same moment. So the
motion in each band of rows is cross-correlated over time.
"""

import contextlib
import itertools
from collections.abc import Generator, Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from scipy import ndimage, signal

from fishjax.errors import InputError
from fishjax.media import video
from fishjax.ops.stereo import Rig
from fishjax.survey.stereo.rectification import Rectifier, Side, Size

type Motion = Float[np.ndarray, "frames bands"]

_SIDE = 240
_BANDS = 32
_NOISE = 4  # Grey levels of change that compression alone makes.
_WINDOWS = 10, 20, 40, 80, 160, 320, 640  # Seconds that are read, until the offset is clear.
_TREND_SECONDS = 0.5  # Slower changes are removed, which leaves a sharp peak.
_MIN_OVERLAP = 0.3  # Of the shorter recording.
_MIN_CORRELATION = 0.2
_MIN_LEAD = 2  # The peak must be this many times as high as any other.


def _motion(
    paths: Sequence[Path], longest: int, rectifier: Rectifier | None, side: Side, rate: float
) -> Generator[Float[np.ndarray, " bands"]]:
    """The change in each band of rows, `rate` times a second, through all the chapters."""
    previous, start, tick = None, 0.0, 0
    for path in paths:
        for frame in video.read_frames(path):
            if (due := round((start + frame.time) * rate)) < tick:
                continue
            grey = cv2.cvtColor(frame.image(longest), cv2.COLOR_RGB2GRAY)
            view = rectifier.rectify(side, grey) if rectifier else grey
            change = cv2.absdiff(view, view if previous is None else previous)
            excess = np.maximum(change.astype(np.float32) - _NOISE, 0)
            bands = cv2.resize(excess, (1, _BANDS), interpolation=cv2.INTER_AREA)
            yield from itertools.repeat(np.sqrt(bands.ravel()), due + 1 - tick)
            previous, tick = view, due + 1
        start += video.read_header(path).seconds


def best_lag(left: Motion, right: Motion, rate: float) -> int | None:
    """The frames by which `right` shows each event later than `left`, if one lag stands out."""
    width = 2 * round(_TREND_SECONDS * rate / 2) + 1
    left, right = (x - ndimage.uniform_filter1d(x, width, axis=0) for x in (left, right))

    def correlate(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return signal.fftconvolve(b, a[::-1], axes=0).sum(1)

    left_ones, right_ones = np.ones_like(left), np.ones_like(right)
    overlap = correlate(left_ones, right_ones) / _BANDS / min(len(left), len(right))
    energy = correlate(left**2, right_ones) * correlate(left_ones, right**2)
    # Where the overlap holds little of the motion, any two small events would correlate fully.
    floor = 0.05 * np.sum(left**2) * np.sum(right**2) + 1e-9
    correlation = correlate(left, right) / np.sqrt(np.maximum(energy, floor))
    # Fisher's z, in units of its standard error.
    evidence = np.arctanh(correlation.clip(0, 0.999)) * np.sqrt(overlap * (overlap > _MIN_OVERLAP))
    best = int(evidence.argmax())
    rival = evidence[np.abs(np.arange(len(evidence)) - best) > width // 2].max(initial=0)
    is_clear = correlation[best] > _MIN_CORRELATION and evidence[best] > _MIN_LEAD * rival
    return best - len(left) + 1 if is_clear else None


def find_offset(
    rig: Rig | None, sizes: tuple[Size, Size], left: Sequence[Path], right: Sequence[Path]
) -> float:
    """The seconds to add to a time in the left video for the same moment in the right one.

    `left` and `right` are each camera's chapters. With no `rig`, the pictures' own rows are used.
    It raises `InputError` if nothing shows the offset.
    """
    scale = min(_SIDE / max(sizes[0]), 1)
    rectifier = Rectifier(rig, sizes, scale) if rig else None
    rate = float(video.read_header(left[0]).rate)
    streams = (
        _motion(left, round(scale * max(sizes[0])), rectifier, 0, rate),
        _motion(right, round(scale * max(sizes[1])), rectifier, 1, rate),
    )
    motions: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    with contextlib.closing(streams[0]), contextlib.closing(streams[1]):
        for seconds in _WINDOWS:
            for motion, stream in zip(motions, streams, strict=True):
                motion.extend(itertools.islice(stream, round(seconds * rate) - len(motion)))
            lag = best_lag(np.array(motions[0], float), np.array(motions[1], float), rate)
            if lag is not None:
                return lag / rate
    raise InputError(
        "The time offset between the cameras cannot be found, as they show too little of the same "
        "motion. Check that they filmed together. If so, give the seconds by which the right one "
        "started earlier, as --config.stereo.offset or as a deployment's right_offset."
    )
