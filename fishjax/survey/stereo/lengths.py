"""The length of each fish that counts, derived from the stored measurements and edits."""

import collections
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from fishjax.ops.boxes import box_iou
from fishjax.survey.counting import Survey
from fishjax.survey.recordings import CountedFile
from fishjax.survey.stereo import records
from fishjax.survey.stereo.records import Measurement, StereoPair
from fishjax.survey.store.edits import Edit
from fishjax.survey.tracks import REJECTED

LENGTH_PROPERTY = "stereo_length"  # The store's property that holds the setting `stereo.length`.

_ENDS = {"fork": [0, 2], "standard": [0, 1]}  # Indices into a measurement's points.
_MAX_DEVIATION = 0.1  # A frame whose length is this far from the median is left out of the mean.
_MIN_IOU = 0.5  # For a fish that a person measured to be one that the model found.


class FishLength(NamedTuple):
    """A measured fish: a track, or a fish that only a person found.

    The length is a robust mean over `frames` frames. The box, the points and the range are those of
    `frame`, whose own length is nearest to that mean. Points are the snout, then the tail fork,
    or the tail's base if `stereo.length` is `standard`.

    Attributes:
        counted: the left file, with its deployment.
        time: seconds since the start of that file.
        track: its number in `tracks.csv`; None for a fish that only a person found.
        box: x, y, width and height in the left picture.
        left, right: x and y in each picture.
        points: x, y and z in millimetres from midway between the cameras. x points to the right
            camera, y down and z ahead.
        range_mm: from midway between the cameras to the middle of the fish.
        residual_mm: by how much the two cameras' rays miss each other; EventMeasure's RMS.
        precision_mm: the standard error of one frame's length, if each point is off by a pixel.
        measured_by: `model` or `user`.
        fork_length_mm, standard_length_mm: both lengths. A person measures only one of them.
        edit: the person's first edit of this fish, by which later edits name it.
    """

    counted: CountedFile
    frame: int
    time: float
    track: int | None
    label: str
    box: tuple[float, ...]
    right_file: str
    right_frame: int
    left: Float[np.ndarray, "2 2"]
    right: Float[np.ndarray, "2 2"]
    points: Float[np.ndarray, "2 3"]
    length_mm: float
    range_mm: float
    residual_mm: float
    precision_mm: float
    frames: int
    measured_by: str
    fork_length_mm: float | None = None
    standard_length_mm: float | None = None
    edit: int | None = None


class Unmeasured(NamedTuple):
    """A track that counts but has no length, with its best frame and the `reason` in words."""

    counted: CountedFile
    frame: int
    track: int | None
    label: str
    box: tuple[float, ...]
    reason: str


class Lengths(NamedTuple):
    """The fish of all files that have a right camera. Both lists are empty without stereo."""

    measured: list[FishLength]
    unmeasured: list[Unmeasured]


def length_kind(survey: Survey) -> str:
    """What `length_mm` is in this survey: `fork` or `standard`."""
    return survey.store.get(LENGTH_PROPERTY, "fork")


def agreeing(lengths: np.ndarray) -> np.ndarray:
    """The indices of the lengths that are near their median; none, unless most of them are."""
    near = np.flatnonzero(np.abs(lengths / np.median(lengths) - 1) <= _MAX_DEVIATION)
    return near if 2 * len(near) > len(lengths) else near[:0]


class _FileLengths:
    """The lengths of one file, from its stereo pair, its measurements and its `measure` edits."""

    def __init__(self, survey: Survey, counted: CountedFile, pair: StereoPair) -> None:
        self._survey, self._counted, self._pair = survey, counted, pair
        self._kind = length_kind(survey)
        self._detections = survey.detections(counted)
        self._fish = self._detections[self._detections["label"] != REJECTED]
        self._counting = self._fish[self._fish["score"] > survey.threshold]

    def _describe(self, detection: np.void) -> tuple[int, int, str, tuple[float, ...]]:
        """The frame, the track, the label and the box."""
        label = self._survey.tracks.classes[detection["label"]]
        box = tuple(detection["box"].tolist())
        return int(detection["frame"]), int(detection["track"]), label, box

    def _length(
        self, fish: tuple, right_file: str, right_frame: int, ends: np.ndarray, by: str
    ) -> FishLength:
        frame, *identity = fish
        time = float(self._counted.times[np.searchsorted(self._counted.frames, frame)])
        views = right_file, right_frame, *ends
        segment = self._pair.rig.measure(*ends)
        return FishLength._make(
            (self._counted, frame, time, *identity, *views, *segment, 1, by, None, None, None)
        )

    def _by_model(self, own: np.ndarray, stored: Sequence[Measurement]) -> FishLength | Unmeasured:
        """The length of the track whose detections are `own`."""
        by_frame = dict(zip(own["frame"].tolist(), own, strict=True))
        usable = [one for one in stored if one.frame in by_frame and one.points is not None]
        best = self._describe(own[own["score"].argmax()])
        if not usable:
            reasons = collections.Counter(one.reason for one in stored if one.reason)
            fallback = self._pair.problem or "the model saw it too faintly in the frames that count"
            return Unmeasured(
                self._counted,
                *best,
                os.fsdecode(max(reasons, key=reasons.__getitem__, default=fallback)),
            )
        points = np.array([one.points for one in usable])
        space, _ = self._pair.rig.triangulate(points[:, 0], points[:, 1])
        lengths = {
            k: np.linalg.norm(space[:, a] - space[:, b], axis=1) for k, (a, b) in _ENDS.items()
        }
        kept = agreeing(lengths[self._kind])
        if not len(kept):
            return Unmeasured(self._counted, *best, "its length differs from frame to frame")
        means = {kind: float(own[kept].mean()) for kind, own in lengths.items()}
        index = kept[np.abs(lengths[self._kind][kept] - means[self._kind]).argmin()]
        frame, _, chapter, right_frame, *_ = usable[index]
        assert chapter is not None and right_frame is not None
        fish, right_file = self._describe(by_frame[frame]), self._pair.chapters[chapter].name
        ends = points[index][:, _ENDS[self._kind]]
        return self._length(fish, right_file, right_frame, ends, "model")._replace(
            length_mm=means[self._kind],
            frames=len(kept),
            fork_length_mm=means["fork"],
            standard_length_mm=means["standard"],
        )

    def _track_of(self, edit: Edit) -> int | None:
        """The counted track that a person measured, even if the model has changed since."""
        if edit.track in self._counting["track"]:
            return edit.track
        here = self._counting[self._counting["frame"] == edit.frame]
        overlaps = box_iou(np.array([edit.box]), here["box"])[0]
        return int(here["track"][overlaps.argmax()]) if overlaps.max(initial=0) > _MIN_IOU else None

    def _is_withdrawn(self, edit: Edit) -> bool:
        """Whether the measured fish has since been rejected or deleted, or does not count."""
        corrected = self._survey.corrections.of_file(self._counted.file).get(edit.frame)
        marked = corrected.marked.get(edit.track or 0) if corrected else None
        own = self._detections[self._detections["track"] == edit.track]
        is_rejected = len(own) > 0 and bool((own["label"] == REJECTED).all())
        is_outside = edit.frame not in self._counted.frames
        is_outside |= self._counted.deployment.hides(list(edit.box or ()))
        return is_rejected or is_outside or bool(marked and marked.is_deleted)

    def _by_user(
        self, edit: Edit, track: int | None, before: FishLength | Unmeasured | None
    ) -> FishLength | Unmeasured | None:
        """What an edit makes of a fish that the model measured as `before`, or missed."""
        own = self._fish[self._fish["track"] == (track or edit.track)]
        label = edit.species or ""
        if len(own) and (edit.track or track in self._survey.tracks.given):
            label = self._describe(own[np.abs(own["frame"] - edit.frame).argmin()])[2]
        fish, details = (edit.frame, track, label, edit.box or ()), edit.details
        if "points" not in details:
            return before and Unmeasured(self._counted, *fish, "a person removed its length")
        right = details["right_file"], details["right_frame"]
        found = self._length(fish, *right, np.array(details["points"]), "user")
        column: dict[str, Any] = {f"{details['length']}_length_mm": found.length_mm}
        if details["length"] == self._kind:
            return found._replace(edit=details.get("replaces") or edit.id, **column)
        if isinstance(before, FishLength):
            return before._replace(**column)
        reason = f"a person measured its {details['length']} length only"
        return Unmeasured(self._counted, *fish, reason)

    def __iter__(self) -> Iterator[FishLength | Unmeasured]:
        file = self._counted.file
        stored = collections.defaultdict(list)
        for one in records.read_measurements(self._survey.store, file.content):
            stored[one.track + file.first_track].append(one)
        fish = self._fish[np.isin(self._fish["track"], self._counting["track"])]
        fish = fish[fish["track"].argsort(kind="stable")]
        numbers, starts = np.unique(fish["track"], return_index=True)
        found = {
            track: self._by_model(own, stored[track])
            for track, own in zip(numbers.tolist(), np.split(fish, starts[1:]), strict=False)
        }
        # Of each fish's edits the newest holds. A missed fish is known by its first edit.
        edits = self._survey.corrections.measurements.get(file.content, ())
        newest = {edit.details.get("replaces") or edit.id: edit for edit in edits}
        edited = {}
        for first, edit in sorted(newest.items(), key=lambda item: item[1].id):
            if not self._is_withdrawn(edit):
                track = self._track_of(edit)
                edited[track or -first] = self._by_user(edit, track, found.get(track))
        yield from filter(None, (found | edited).values())


def read_lengths(survey: Survey, files: Iterable[CountedFile]) -> Lengths:
    """The lengths at the survey's threshold and names, by file and track. It decodes no video."""
    lengths = Lengths([], [])
    for counted in files:
        if pair := records.read_pair(survey.store, counted.file.content):
            for fish in _FileLengths(survey, counted, pair):
                if isinstance(fish, FishLength):
                    lengths.measured.append(fish)
                else:
                    lengths.unmeasured.append(fish)
    return lengths
