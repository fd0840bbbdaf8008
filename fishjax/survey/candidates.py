"""The few frames that could hold a species' MaxN, and whether any could beat a confirmed count.

Each detection is that species with some chance, so a frame's true count has a mean and a variance.
A confirmed frame shows by how much the mean is off, and frames close to it in time share that
error. The next frame to check is the one that is likeliest to beat the best confirmed count.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, ndtr

from fishjax.survey import naming
from fishjax.survey.counting import Survey
from fishjax.survey.recordings import CountedFile, Peak, Recording
from fishjax.survey.tracks import REJECTED
from fishjax.survey.verification import confirmed_peaks

MAX_CANDIDATES = 5
_LIKELY = 0.2  # Under this chance, that any candidate beats a count, none is likely to.
_SCORE_SCALE = 0.15  # A score this far over the threshold is a fish 73% of the time.
_MISSED_VARIANCE = 0.03, 0.12  # From fish that the model misses: in any frame, and for each fish.
_MEMORY_SHARE, _MEMORY_RANGE = 1 / 20, (0.3, 3.0)  # Seconds for which errors last, by length.


class Timeline(NamedTuple):
    """One label in each counted frame of a recording. `times` are from its first file's start."""

    files: Int[np.ndarray, " n"]  # Indices into `Recording.files`.
    frames: Int[np.ndarray, " n"]
    times: Float[np.ndarray, " n"]
    counts: Int[np.ndarray, " n"]
    means: Float[np.ndarray, " n"]
    variances: Float[np.ndarray, " n"]


class Candidate(NamedTuple):
    """A frame, at a `position` in the timeline, and its `chance` to beat the confirmed count."""

    position: int
    chance: float


class Plan(NamedTuple):
    """What is left to do for one label of a recording. Frames are indices into `timeline`."""

    timeline: Timeline
    confirmed: list[int]  # Highest count first.
    candidates: list[Candidate]  # Best first.

    @property
    def is_settled(self) -> bool:
        """Whether a count is confirmed, and no other frame is likely to beat it."""
        chance = 1 - math.prod(1 - one.chance for one in self.candidates)
        return bool(self.confirmed) and chance < _LIKELY


def chances(survey: Survey, detections: np.ndarray, label: int | None) -> Float[np.ndarray, " n"]:
    """For each of `Survey.detections`, the chance that it is a fish of this label.

    None stands for a species that no track has yet.
    """
    tracks, numbers, labels = survey.tracks, detections["track"], detections["label"]
    is_fish = expit((detections["score"] - survey.threshold) / _SCORE_SCALE) * (labels != REJECTED)
    if label == tracks.index(naming.UNNAMED) == 0:
        return is_fish * (labels == label)
    suggestions, sure = tracks.suggestions[numbers], 0.3 + 0.7 * tracks.chances[numbers]
    others = max(len(tracks.classes) - 2, 2)
    if_suggested = np.where(suggestions == label, sure, (1 - sure) / others)
    is_unnamed = (labels == 0) & (tracks.classes[0] == naming.UNNAMED)
    if_unknown = np.where(is_unnamed, 1 / (2 * others), labels == label)
    return is_fish * np.where(suggestions >= 0, if_suggested, if_unknown)


def _file_timeline(survey: Survey, index: int, counted: CountedFile, label: str) -> Timeline:
    detections, length = survey.detections(counted), len(counted.frames)
    label_index = survey.tracks.index(label)
    own = chances(survey, detections, label_index)
    places = np.searchsorted(counted.frames, detections["frame"])
    means = np.bincount(places, own, length)
    variances = np.bincount(places, own * (1 - own), length)
    variances = variances + _MISSED_VARIANCE[0] + _MISSED_VARIANCE[1] * means
    counts = counted.counts.get(label, np.zeros(length, int))
    times = counted.offset + counted.times
    return Timeline(np.full(length, index), counted.frames, times, counts, means, variances)


def timeline_index(recording: Recording, timeline: Timeline, peak: Peak) -> int:
    file = recording.deployment.files.index(peak.counted.file.name)
    return int(np.flatnonzero((timeline.files == file) & (timeline.frames == peak.frame))[0])


def _candidates(timeline: Timeline, confirmed: list[int]) -> list[Candidate]:
    times, means, variances = timeline.times, timeline.means.copy(), timeline.variances.copy()
    memory = np.clip(np.ptp(times) * _MEMORY_SHARE, *_MEMORY_RANGE)
    is_open = np.ones(len(times), bool)

    def observe(index: int, count: float) -> None:
        # Stills all have the time 0, but share no fish.
        shared = np.exp(-np.abs(times - times[index]) / memory) * (np.ptp(times) > 0)
        means[:] += shared * (count - means[index])
        variances[:] *= 1 - shared**2
        is_open[index] = False
        is_open[shared > 0.7] = False

    for index in confirmed:
        observe(index, timeline.counts[index])
    best = timeline.counts[confirmed[0]] if confirmed else np.floor(means.max())
    candidates: list[Candidate] = []
    while len(candidates) < MAX_CANDIDATES and is_open.any():
        margins = (means - best - 0.5) / np.sqrt(variances + 1e-6)
        index = int(np.where(is_open, margins, -np.inf).argmax())
        if not confirmed and not candidates and timeline.counts.max() >= means.max():
            index = int(np.lexsort((means, timeline.counts))[-1])  # The automatic MaxN.
        candidates.append(Candidate(index, float(ndtr(margins[index]))))
        observe(index, means[index])
    return candidates


def plan(survey: Survey, recording: Recording, label: str) -> Plan:
    """The confirmed frames of a label, and the separated frames that are worth checking next."""
    parts = [_file_timeline(survey, i, counted, label) for i, counted in enumerate(recording.files)]
    timeline = Timeline(*map(np.concatenate, zip(*parts, strict=True)))
    peaks = confirmed_peaks(survey.corrections, recording.files, label)
    confirmed = [timeline_index(recording, timeline, peak) for peak in peaks]
    return Plan(timeline, confirmed, _candidates(timeline, confirmed))


def labels_to_verify(survey: Survey, recording: Recording) -> list[str]:
    """The labels that a recording has, or that are suggested for its tracks.

    Once species are named, the fish that are left unnamed need a name and not a MaxN. A recording
    with no species has its first class to verify, even if that is to say that there are no fish.
    """
    numbers = [span.number for counted in recording.files for span in counted.tracks]
    suggested = survey.tracks.suggestions[numbers]
    labels = {*recording.peaks, *recording.verified}
    labels |= {survey.tracks.classes[index] for index in np.unique(suggested[suggested >= 0])}
    return sorted(labels - {naming.UNNAMED, naming.UNIDENTIFIABLE}) or survey.tracks.classes[:1]
