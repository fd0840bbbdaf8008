"""Counts for each frame, and MaxN for each recording: a deployment, or a file that is in none."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fishjax.structures import FrameInstances
from fishjax.survey.deployments import Deployment
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile
from fishjax.survey.tracks import REJECTED, TrackLabels

DOUBT_MARGIN = 0.25  # A score this close to the threshold is in doubt.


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


class Peak(NamedTuple):
    """MaxN, and the first frame that has it."""

    maxn: int
    counted: CountedFile
    frame: int


class Recording(NamedTuple):
    deployment: Deployment
    files: list[CountedFile]

    @property
    def frame_count(self) -> int:
        return sum(len(counted.frames) for counted in self.files)

    @property
    def peaks(self) -> dict[str, Peak]:
        """By label, in alphabetical order, for the labels that occur."""
        peaks: dict[str, Peak] = {}
        for counted in self.files:
            for label, counts in counted.counts.items():
                if label not in peaks or counts.max() > peaks[label].maxn:
                    frame = int(counted.frames[counts.argmax()])
                    peaks[label] = Peak(int(counts.max()), counted, frame)
        return dict(sorted(peaks.items()))

    def mean_count(self, label: str) -> float:
        total = sum(int(np.sum(counted.counts.get(label, 0))) for counted in self.files)
        return total / self.frame_count


def _outside_ignored(deployment: Deployment, boxes: np.ndarray) -> Bool[np.ndarray, " n"]:
    if not deployment.ignored:
        return np.ones(len(boxes), bool)
    return np.array([not deployment.hides(box) for box in boxes], bool)


def _spans(detections: np.ndarray, times: np.ndarray, is_over: np.ndarray) -> list[TrackSpan]:
    """The tracks that are ever over the threshold. `detections` are in the order of time."""
    tracks = detections["track"]
    numbers, first, index = np.unique(tracks, return_index=True, return_inverse=True)
    last = len(tracks) - 1 - np.unique(tracks[::-1], return_index=True)[1]
    frames = np.bincount(index[is_over], minlength=len(numbers))
    means = np.bincount(index, detections["model_score"]) / np.bincount(index)
    columns = (
        column[frames > 0].tolist()
        for column in (numbers, times[first], times[last], frames, means)
    )
    return list(map(TrackSpan, *columns))


@dataclasses.dataclass(frozen=True)
class Survey:
    """A store, read with certain track labels and a threshold that a fish's score must be over."""

    store: Store
    tracks: TrackLabels
    threshold: float

    def read_frames(
        self, file: SurveyFile, min_score: float, *span: int, outlines: bool = True
    ) -> Iterator[FrameInstances]:
        """Frames with track numbers and labels, and without rejected tracks.

        `span` is the first and the last frame, by default those of the file.
        """
        frames = results.read_frames(self.store, file.content, min_score, outlines, *span)
        for frame in frames:
            assert frame.instances.track_ids is not None
            numbers = frame.instances.track_ids + file.first_track
            labels = self.tracks.labels[numbers]
            fish = dataclasses.replace(frame.instances, labels=labels, track_ids=numbers)
            if REJECTED in labels:
                fish = fish.select(labels != REJECTED)
            yield frame._replace(instances=fish)

    def counted_frames(
        self, counted: CountedFile, outlines: bool = True
    ) -> Iterator[FrameInstances]:
        """The frames of a file that are counted, with the fish that count."""
        numbers = set(counted.frames.tolist())
        for frame in self.read_frames(counted.file, self.threshold, outlines=outlines):
            if frame.number in numbers:
                yield _without_ignored(counted.deployment, frame)

    def counted_frame(self, counted: CountedFile, number: int, margin: float = 0) -> FrameInstances:
        """One frame, with the fish that count or that miss the threshold by under `margin`."""
        (frame,) = self.read_frames(counted.file, self.threshold - margin, number, number)
        return _without_ignored(counted.deployment, frame)

    def _count_file(self, file: SurveyFile, deployment: Deployment, offset: float) -> CountedFile:
        frames = results.read_frame_times(self.store, file.content)
        is_counted = [
            deployment.includes(file.name, number, round(offset + time, 6))
            for number, time in frames.tolist()
        ]
        numbers, times = frames["frame"][is_counted], frames["time"][is_counted]
        detections = results.read_boxes(self.store, file.content)
        detections = detections[np.isin(detections["frame"], numbers)]
        detections = detections[_outside_ignored(deployment, detections["box"])]
        detections["track"] += file.first_track

        index = np.searchsorted(numbers, detections["frame"])
        labels = self.tracks.labels[detections["track"]]
        is_over = detections["score"] > self.threshold
        counts = {
            self.tracks.classes[label]: np.bincount(
                index[is_over & (labels == label)], minlength=len(numbers)
            ).astype(np.int16)
            for label in np.unique(labels[is_over & (labels != REJECTED)])
        }
        doubt = np.maximum(DOUBT_MARGIN - np.abs(detections["score"] - self.threshold), 0)
        doubts = np.bincount(index, doubt * (labels != REJECTED), len(numbers))
        spans = _spans(detections, times[index], is_over)
        return CountedFile(file, deployment, offset, numbers, times, counts, doubts, spans)

    def count(self, deployment: Deployment, files: dict[str, SurveyFile]) -> Recording:
        """The counts of a deployment. `files` holds its files, by name."""
        counted, offset = [], 0.0
        for name in deployment.files:
            counted.append(self._count_file(files[name], deployment, offset))
            offset += files[name].seconds
        return Recording(deployment, counted)


def _without_ignored(deployment: Deployment, frame: FrameInstances) -> FrameInstances:
    if not deployment.ignored:
        return frame
    fish = frame.instances
    return frame._replace(instances=fish.select(_outside_ignored(deployment, fish.boxes)))
