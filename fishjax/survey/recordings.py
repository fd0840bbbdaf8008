"""The counts of a recording: a deployment, or a file that is in none."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from fishjax.survey.deployments import Deployment
from fishjax.survey.store.files import SurveyFile


class TrackSpan(NamedTuple):
    """A track within the counted part of its file."""

    number: int
    start: float
    end: float
    frames: int  # In which it scores over the threshold.
    mean_score: float


class CountedFile(NamedTuple):
    """The counts of one file. The arrays have an entry for each frame that is counted."""

    file: SurveyFile
    deployment: Deployment
    offset: float  # The length of the deployment's earlier files, in seconds.
    frames: Int[np.ndarray, " n"]
    times: Float[np.ndarray, " n"]
    counts: dict[str, Int[np.ndarray, " n"]]  # For each label that occurs.
    doubts: Float[np.ndarray, " n"]  # High where many scores are close to the threshold.
    tracks: list[TrackSpan]  # Those that count, and those that would if they were not rejected.
    auto_maxn: dict[str, int]  # By label, with no fish added, deleted or rejected.

    def count_at(self, frame: int, label: str) -> int | None:
        """How many fish of a label a frame has, or None if that frame is not counted."""
        index = np.searchsorted(self.frames, frame)
        if index == len(self.frames) or self.frames[index] != frame:
            return None
        return int(self.counts[label][index]) if label in self.counts else 0


class Peak(NamedTuple):
    """MaxN, and the first frame that has it, or else the frame on which it was verified."""

    maxn: int
    counted: CountedFile
    frame: int


class Verified(NamedTuple):
    """A MaxN that a person has verified, which may be 0. `time` is in UTC, as ISO 8601."""

    peak: Peak
    author: str
    time: str


class Recording(NamedTuple):
    deployment: Deployment
    files: list[CountedFile]
    verified: dict[str, Verified]  # By label.

    @property
    def frame_count(self) -> int:
        return sum(len(counted.frames) for counted in self.files)

    @property
    def peaks(self) -> dict[str, Peak]:
        """By label, in alphabetical order, for the labels whose MaxN is not 0.

        A verified MaxN holds even if the model counts more in a frame that no one has confirmed.
        """
        peaks: dict[str, Peak] = {}
        for counted in self.files:
            for label, counts in counted.counts.items():
                if label not in peaks or counts.max() > peaks[label].maxn:
                    frame = int(counted.frames[counts.argmax()])
                    peaks[label] = Peak(int(counts.max()), counted, frame)
        peaks |= {label: verified.peak for label, verified in self.verified.items()}
        return {label: peaks[label] for label in sorted(peaks) if peaks[label].maxn}

    def auto_maxn(self, label: str) -> int:
        return max(counted.auto_maxn.get(label, 0) for counted in self.files)

    def mean_count(self, label: str) -> float:
        total = sum(int(np.sum(counted.counts.get(label, 0))) for counted in self.files)
        return total / self.frame_count
