"""Shifting an instance segmenter's scores, so that a threshold of 0.5 gives an unbiased count."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from fishjax.inference.instance_decoding import (
    Decoded,
    DecodeSettings,
    blend,
    box_sides,
    decode,
    weigh_by_size,
)
from fishjax.inference.instance_segmenter import magnified, student_maps
from fishjax.inference.model_folder import ModelSettings
from fishjax.models.variables import Variables
from fishjax.synth.scenes import Scene
from fishjax.training.batches.views import View

MAX_MAGNIFICATION = 1.5  # Of the student's input, in the `accurate` variant.
_MAX_VIEWS = 128
_THRESHOLDS = 0.3, 0.55  # The range of raw scores that may become 0.5.
_LEAST_WITH_LIKENESS = 0.2  # The teacher's likeness puts false fish much further down.
_MOST_WITH_LABELS = 0.7  # Only people's counts can show that fish over the range are false.
_MIN_FISH = 10  # With fewer over 0.5 the footage may have none, so its scores are not raised.


class Example(NamedTuple):
    scene: Scene
    teacher_maps: np.ndarray
    width: float  # The scene's, in pixels of its source.


class _Found(NamedTuple):
    fish: Decoded
    cell: float  # The side of a cell, in pixels of the source.


def nearest_in_scale(views: Sequence[View], span: int) -> list[int]:
    """Returns the indices of the views whose fish are as large as in an input of this `span`."""
    order = np.argsort([abs(np.log(view.span / span)) for view in views], kind="stable")
    return order[: min(len(views) // 2 + 1, _MAX_VIEWS)].tolist()


def score_bias(
    scores: np.ndarray, count: float, least: float = _THRESHOLDS[0], most: float = _THRESHOLDS[1]
) -> float:
    """Returns what to add to the logit of each score, so that `count` of them are over 0.5."""
    ranked = np.r_[0.5, np.sort(scores)[::-1], np.zeros(round(count) + 1)]
    threshold = max(ranked[round(count) : round(count) + 2].mean(), ranked[round(count) + 1])
    least = least if np.sum(scores > 0.5) >= _MIN_FISH else 0.5
    return round(-float(logit(np.clip(threshold, least, most))), 3)


def _with_usual_side(settings: DecodeSettings, found: Sequence[_Found]) -> DecodeSettings:
    """Returns the settings that leave the score of a fish of the site's median size as it is."""
    sides = np.concatenate([box_sides(fish, cell)[fish.scores > 0.5] for fish, cell in found])
    if len(sides) < _MIN_FISH:
        return settings
    usual = float(np.clip(np.median(sides), 1, settings.full_side))
    return dataclasses.replace(settings, usual_side=round(usual, 1))


def calibrate(
    model: ModelSettings,
    student: Variables | None,
    examples: Sequence[Example],
    count: float | None,
) -> ModelSettings:
    """Returns the settings with which each variant finds `count` fish in the examples.

    With no `count` it is the sum of the student's scores, which sees smaller fish than the teacher.
    For the `accurate` variant, the student sees the examples at `MAX_MAGNIFICATION` to count them.
    """
    decoding = model.instances
    assert decoding
    maps = {"accurate_bias": [example.teacher_maps for example in examples]}
    counts = dict.fromkeys(("accurate_bias", "fast_bias"), count or 0.0)
    if student is not None:

        @functools.cache
        def student_at(factor: float) -> list[np.ndarray]:
            size = magnified(model.size, factor)
            return [student_maps(model, student, s.image, s.plate, size) for s, *_ in examples]

        pairs = zip(student_at(decoding.magnification), maps["accurate_bias"], strict=True)
        maps["accurate_bias"] = [blend(*pair, model.teacher_weight) for pair in pairs]
        maps["fast_bias"] = student_at(1)
        if count is None:
            for name, factor in ("fast_bias", 1), ("accurate_bias", MAX_MAGNIFICATION):
                counts[name] = sum(decode(x, decoding).scores.sum() for x in student_at(factor))
    found = {
        name: [
            _Found(decode(x, decoding), example.width / x.shape[1])
            for example, x in zip(examples, own, strict=True)
        ]
        for name, own in maps.items()
    }
    settings = _with_usual_side(decoding, found["accurate_bias"])
    most = _MOST_WITH_LABELS if model.supervised else _THRESHOLDS[1]
    least = {"fast_bias": _THRESHOLDS[0], "accurate_bias": _LEAST_WITH_LIKENESS}
    biases: dict[str, Any] = {}
    for name, own in found.items():
        scores = np.concatenate([weigh_by_size(*x, settings) for x in own])
        biases[name] = score_bias(scores, counts[name], least[name], most)
    return dataclasses.replace(model, instances=dataclasses.replace(settings, **biases))
