"""Counting the fish of each frame, with the corrections that people have made."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
from jaxtyping import Bool

from fishjax.structures import FrameInstances, Instances
from fishjax.survey import naming, tracks
from fishjax.survey.corrections import CorrectedFrame, Corrections, MarkedFish
from fishjax.survey.deployments import Deployment
from fishjax.survey.recordings import CountedFile, Recording, TrackSpan
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.edits import Edit
from fishjax.survey.store.files import SurveyFile
from fishjax.survey.tracks import REJECTED, Embed, TrackLabels
from fishjax.survey.verification import verified_maxn

DOUBT_MARGIN = 0.25  # A score this close to the threshold is in doubt.
_CORRECTED_SCORE = 1.0  # Of every fish in a frame that a person has corrected.
_DETECTION_FIELDS = [
    *(("frame", np.int64), ("track", np.int64), ("score", float), ("model_score", float)),
    *(("box", float, 4), ("label", np.int64)),
]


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


def _frame_counts(index: np.ndarray, labels: np.ndarray, length: int) -> dict[int, np.ndarray]:
    """For each label that occurs, how many fish have each frame `index`."""
    return {
        label: np.bincount(index[labels == label], minlength=length).astype(np.int16)
        for label in np.unique(labels[labels != REJECTED]).tolist()
    }


def _corrected_instances(
    found: Instances, matches: list[tuple[MarkedFish, int | None]], rows: np.ndarray
) -> Instances:
    """The fish of `rows`. One that keeps the box of a `found` fish keeps its outline too."""
    fish = Instances(rows["box"], rows["score"], rows["label"], track_ids=rows["track"])
    if found.outlines is None or found.areas is None or found.lengths is None:
        return fish
    outlines, areas, lengths = [], [], []
    for marked, index in matches:
        if index is not None and np.allclose(found.boxes[index], marked.box):
            outlines.append(found.outlines[index])
            areas.append(found.areas[index])
            lengths.append(found.lengths[index])
        else:
            outlines.append(np.zeros((0, 2)))
            areas.append(np.nan)
            lengths.append(np.nan)
    return dataclasses.replace(
        fish, outlines=outlines, areas=np.array(areas), lengths=np.array(lengths)
    )


@dataclasses.dataclass(frozen=True)
class Survey:
    """A store, read with people's edits and a threshold that a fish's score must be over.

    All counts, tables and exports get their fish from here, so all of them follow the edits.
    """

    store: Store
    tracks: TrackLabels
    threshold: float
    corrections: Corrections
    read_boxes: Callable[[Store, str], np.ndarray] = results.read_boxes  # Or one with a cache.

    def _marked_label(
        self, frame: CorrectedFrame, fish: MarkedFish, track: int, is_matched: bool
    ) -> int:
        if species := self.corrections.species_in_frame(fish, track):
            return self.tracks.index(species) or 0
        label = int(self.tracks.labels[track])
        if not is_matched and track not in self.tracks.given:
            label = self.tracks.index(fish.seen_as) or 0
        if label == REJECTED:
            return REJECTED
        # No guess, and no name that was given in another frame, adds to a confirmed count.
        for choice in (label, self.tracks.index(fish.seen_as) or 0):
            if choice != REJECTED and self.tracks.classes[choice].casefold() not in frame.confirmed:
                return choice
        return 0 if self.tracks.classes[0] == naming.UNNAMED else REJECTED

    def corrected_rows(
        self, number: int, frame: CorrectedFrame, tracks: np.ndarray, boxes: np.ndarray
    ) -> tuple[list[tuple[MarkedFish, int | None]], np.ndarray]:
        """The fish of a corrected frame: as matches to the model's, and as rows of detections."""
        matches, rows = frame.match(tracks, boxes), []
        for fish, index in matches:
            track = fish.track if index is None else int(tracks[index])
            label = self._marked_label(frame, fish, track, index is not None)
            rows.append((number, track, _CORRECTED_SCORE, _CORRECTED_SCORE, fish.box, label))
        return matches, np.array(rows, _DETECTION_FIELDS)

    def _read_corrected(self, file: SurveyFile, number: int, outlines: bool) -> Instances:
        (frame,) = results.read_frames(self.store, file.content, -1, outlines, number, number)
        found, corrected = frame.instances, self.corrections.of_file(file)[number]
        assert found.track_ids is not None
        numbers = found.track_ids + file.first_track
        matches, rows = self.corrected_rows(number, corrected, numbers, found.boxes)
        return _corrected_instances(found, matches, rows)

    def read_frames(
        self, file: SurveyFile, min_score: float, *span: int, outlines: bool = True
    ) -> Iterator[FrameInstances]:
        """Frames with track numbers, labels and corrections, and without rejected tracks.

        `span` is the first and the last frame, by default those of the file.
        """
        frames = results.read_frames(self.store, file.content, min_score, outlines, *span)
        for frame in frames:
            assert frame.instances.track_ids is not None
            numbers = frame.instances.track_ids + file.first_track
            labels = self.tracks.labels[numbers]
            fish = dataclasses.replace(frame.instances, labels=labels, track_ids=numbers)
            if frame.number in self.corrections.of_file(file):
                fish = self._read_corrected(file, frame.number, outlines)
            if REJECTED in fish.labels:
                fish = fish.select(fish.labels != REJECTED)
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

    def _found(self, file: SurveyFile) -> np.ndarray:
        """What the model found in a file, with track numbers and their labels."""
        stored = self.read_boxes(self.store, file.content)
        found = np.zeros(len(stored), _DETECTION_FIELDS)
        found[list(stored.dtype.names or ())] = stored
        found["track"] += file.first_track
        found["label"] = self.tracks.labels[found["track"]]
        return found

    def _corrected(self, file: SurveyFile, found: np.ndarray) -> np.ndarray:
        """`found`, with the fish of each corrected frame in place of the model's."""
        parts, end, frames = [], 0, np.ascontiguousarray(found["frame"])
        for number, frame in sorted(self.corrections.of_file(file).items()):
            start, stop = np.searchsorted(frames, [number, number + 1]).tolist()
            own = found[start:stop]
            _, rows = self.corrected_rows(number, frame, own["track"], own["box"])
            parts += [found[end:start], rows]
            end = stop
        return np.concatenate([*parts, found[end:]])

    def detections(self, counted: CountedFile) -> np.ndarray:
        """The fish of the counted frames at any score, in order, with the corrections.

        It is a structured array of `frame`, `track`, `score`, `model_score`, `box` and `label`.
        """
        detections = self._corrected(counted.file, self._found(counted.file))
        return _counted_part(counted.deployment, counted.frames, detections)

    def _auto_maxn(self, found: np.ndarray, frames: np.ndarray) -> dict[str, int]:
        found = found[found["score"] > self.threshold]
        model_labels = self.tracks.model_labels[found["track"]]
        labels = np.where(found["label"] == REJECTED, model_labels, found["label"])
        counts = _frame_counts(np.searchsorted(frames, found["frame"]), labels, len(frames))
        return {self.tracks.classes[label]: int(own.max()) for label, own in counts.items()}

    def _count_file(self, file: SurveyFile, deployment: Deployment, offset: float) -> CountedFile:
        frames = results.read_frame_times(self.store, file.content)
        seconds = np.round(offset + frames["time"], 6)
        is_counted = (deployment.start <= seconds) & (seconds <= deployment.end)
        if deployment.periods:  # This takes much longer.
            pairs = zip(frames["frame"].tolist(), seconds.tolist(), strict=True)
            is_counted = np.array([deployment.includes(file.name, *pair) for pair in pairs])
        numbers, times = frames["frame"][is_counted], frames["time"][is_counted]
        found = self._found(file)
        auto_maxn = self._auto_maxn(_counted_part(deployment, numbers, found), numbers)
        detections = _counted_part(deployment, numbers, self._corrected(file, found))

        index, labels = np.searchsorted(numbers, detections["frame"]), detections["label"]
        is_over = detections["score"] > self.threshold
        by_label = _frame_counts(index[is_over], labels[is_over], len(numbers))
        counts = {self.tracks.classes[label]: own for label, own in by_label.items()}
        doubt = np.maximum(DOUBT_MARGIN - np.abs(detections["score"] - self.threshold), 0)
        doubt *= (labels != REJECTED) & (detections["score"] < _CORRECTED_SCORE)
        doubts = np.bincount(index, doubt, len(numbers))
        spans = _spans(detections, times[index], is_over)
        return CountedFile(
            file, deployment, offset, numbers, times, counts, doubts, spans, auto_maxn
        )

    def count(self, deployment: Deployment, files: dict[str, SurveyFile]) -> Recording:
        """The counts of a deployment. `files` holds its files, by name."""
        counted, offset = [], 0.0
        for name in deployment.files:
            counted.append(self._count_file(files[name], deployment, offset))
            offset += files[name].seconds
        verified = {
            label: verified_maxn(self.corrections, counted, label) for label in self.tracks.classes
        }
        return Recording(deployment, counted, {k: one for k, one in verified.items() if one})


def read_survey(
    store: Store,
    files: Collection[SurveyFile],
    edits: Iterable[Edit],
    threshold: float,
    embed: Embed,
) -> Survey:
    """The survey of `files` after `edits`. `embed` is called only if there are species to guess."""
    corrections, classes = Corrections(store, files, edits), store.get("classes")
    given = naming.respelt(corrections.given, classes)
    guesses = tracks.guess_species(
        store, files, given, lambda: tracks.read_embeddings(store, files, embed)
    )
    model_labels = tracks.read_model_labels(store, files)
    labels = tracks.label_tracks(classes, model_labels, given, guesses, corrections.frame_species())
    return Survey(store, labels, threshold, corrections)


def _counted_part(deployment: Deployment, frames: np.ndarray, detections: np.ndarray) -> np.ndarray:
    is_counted = np.isin(detections["frame"], frames)
    return detections[is_counted & _outside_ignored(deployment, detections["box"])]


def _without_ignored(deployment: Deployment, frame: FrameInstances) -> FrameInstances:
    if not deployment.ignored:
        return frame
    fish = frame.instances
    return frame._replace(instances=fish.select(_outside_ignored(deployment, fish.boxes)))
