"""Which tracks to ask a person about, so that the fewest names tell the most.

`suggestions` is a regression with a kernel, so it is also a Gaussian process. The next track is the
one whose name would remove most of that process's variance over all tracks (Cohn et al., 1996). So
it is at first the centre of a large group of similar tracks, and later one unlike all named ones.
Large fish and long tracks are preferred, as a person can seldom name the others.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from fishjax.survey.suggestions import kernel, unit_vectors
from fishjax.survey.tracks import TrackLabels

_POOL = 1500  # The most tracks that are compared with each other.
_MAX_NAMED = 1500
_NOISE = 0.3
_MAXN_WEIGHT = 2  # A track that sets a MaxN counts as this many.
_GROUP_SIMILARITY = 0.3
_CLEAR_FRAMES = 8  # A longer track is no easier to identify.


class Question(NamedTuple):
    """A track to name, and about how many unnamed tracks are most like it."""

    track: int
    group_size: int
    sets_maxn: bool


def choose_questions(
    embeddings: Mapping[int, np.ndarray],
    extents: Mapping[int, tuple[int, float]],
    labels: TrackLabels,
    counted: Collection[int],
    at_maxn: Collection[int],
    count: int,
) -> list[Question]:
    """Up to `count` tracks to ask about, most useful first.

    Args:
        embeddings: by track number.
        extents: the number of frames and the largest area of each track.
        labels: for the names that are given, and the chances of the suggestions.
        counted: the tracks that may be asked about.
        at_maxn: those that are in the frame of a MaxN.
        count: how many to return.
    """
    rng = np.random.default_rng(0)
    unnamed = [n for n in counted if n in embeddings and n not in labels.given]
    if not unnamed:
        return []
    shuffled = rng.permutation(sorted(unnamed))
    is_peak = np.isin(shuffled, list(at_maxn))
    peaks = shuffled[is_peak][: _POOL // 2]
    pool = np.concatenate([peaks, shuffled[~is_peak][: _POOL - len(peaks)]])
    named = rng.permutation([n for n in labels.given if n in embeddings])[:_MAX_NAMED]
    units = unit_vectors(np.stack([embeddings[n] for n in (*pool, *named)]))
    own, examples = units[: len(pool)], units[len(pool) :]

    similarity, across = kernel(own, own), kernel(examples, own)
    gram = kernel(examples, examples) + _NOISE * np.eye(len(named), dtype=np.float32)
    covariance = similarity - across.T @ np.linalg.solve(gram, across)
    importance = np.where(np.arange(len(pool)) < len(peaks), _MAXN_WEIGHT, 1)
    frames, areas = np.transpose([extents[number] for number in pool.tolist()])
    clarity = np.minimum(frames / _CLEAR_FRAMES, 1) * np.minimum(
        areas / np.quantile(areas, 0.75), 1
    )
    weights = (importance * clarity * (1.02 - labels.chances[pool])).astype(np.float32)
    chosen: list[int] = []
    for _ in range(min(count, len(pool))):
        variances = covariance.diagonal() + _NOISE
        gains = clarity * (weights @ covariance**2) / variances
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        covariance = covariance - np.outer(covariance[best], covariance[best]) / variances[best]

    nearness = similarity[chosen]
    is_grouped = nearness.max(0) > np.maximum(across.max(0, initial=0), _GROUP_SIMILARITY)
    sizes = np.bincount(nearness.argmax(0)[is_grouped], minlength=len(chosen))
    questions = [
        Question(int(pool[i]), max(round(size * len(unnamed) / len(pool)), 1), i < len(peaks))
        for i, size in zip(chosen, sizes.tolist(), strict=True)
    ]
    return sorted(questions, key=lambda question: not question.sets_maxn)
