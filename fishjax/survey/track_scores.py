"""The final score of each detection, which takes its track and the other tracks into account."""

import numpy as np
from jaxtyping import Float

_SMOOTHING = 0.15  # Seconds: the sigma of a Gaussian mean of the scores along a track.
_TRACK_SHARE = 0.4  # The share of a final score that is its whole track's mean.
_SHORT_TRACK = 0.25  # Seconds. A shorter track loses up to `_SHORT_LOSS` of its score.
_SHORT_LOSS = 0.4
_SPLIT_SECONDS = 1.0  # A shorter track that lies on a longer one loses up to `_SPLIT_LOSS`.
_SPLIT_LOSS = 0.5

type Scores = Float[np.ndarray, " n"]


def blend_with_track(scores: Scores, tracks: np.ndarray, interval: float, seconds: float) -> Scores:
    """The scores blended with their track's mean, and lowered if the track is short.

    `interval` is the time between sampled frames, which is 0 for a still, and `seconds` is the
    length of the file.
    """
    frames = np.bincount(tracks)[tracks]
    means = np.bincount(tracks, scores)[tracks] / frames
    length = np.minimum(frames * interval / min(_SHORT_TRACK, seconds), 1) if interval else 1
    blended = (1 - _TRACK_SHARE) * scores + _TRACK_SHARE * means
    return blended * (1 - _SHORT_LOSS + _SHORT_LOSS * length)


def _smoothed(scores: Scores, tracks: np.ndarray, times: np.ndarray, interval: float) -> Scores:
    order = np.argsort(tracks, kind="stable")
    scores, tracks, times = scores[order], tracks[order], times[order]
    total, weight = scores.copy(), np.ones(len(scores))
    for step in range(1, min(int(3 * _SMOOTHING / interval), 64) + 1):
        gaps = (times[step:] - times[:-step]) / _SMOOTHING
        kernel = (tracks[step:] == tracks[:-step]) * np.exp(-(gaps**2) / 2)
        for own, other in (np.s_[step:], np.s_[:-step]), (np.s_[:-step], np.s_[step:]):
            total[own] += kernel * scores[other]
            weight[own] += kernel
    return (total / weight)[np.argsort(order)]


def _split_losses(detections: np.ndarray, scores: Scores, interval: float) -> Scores:
    """How much each detection looks like a piece of a fish that has been followed for longer."""
    frames, tracks, boxes = detections["frame"], detections["track"], detections["box"]
    durations = (np.bincount(tracks)[tracks] - 1) * interval
    losses = _SPLIT_LOSS * np.maximum(1 - durations / _SPLIT_SECONDS, 0)
    starts = np.flatnonzero(np.diff(frames, prepend=-1, append=-1))
    for own in map(slice, starts, starts[1:]):
        young = np.flatnonzero(losses[own]) + own.start
        if not len(young):
            continue
        first, second = boxes[young, None], boxes[own]
        ends = np.minimum(first[..., :2] + first[..., 2:], second[:, :2] + second[:, 2:])
        shared = (ends - np.maximum(first[..., :2], second[:, :2])).clip(0).prod(-1)
        smaller = np.minimum(first[..., 2:].prod(-1), second[:, 2:].prod(-1)).clip(1)
        is_older = (durations[own] > durations[young, None]) & (scores[own] > 0.5)
        losses[young] *= np.minimum(2 * is_older * shared / smaller, 1).max(1)
    return losses


def final_scores(
    detections: np.ndarray, times: np.ndarray, interval: float, seconds: float
) -> Scores:
    """The scores of a file's detections, as `results.read_boxes` gives them, at these `times`.

    Neither one frame's doubt nor its false split of a fish should change a count.
    """
    scores, tracks = detections["model_score"], detections["track"]
    if not interval:
        return scores
    scores = blend_with_track(_smoothed(scores, tracks, times, interval), tracks, interval, seconds)
    return scores * (1 - _split_losses(detections, scores, interval))
