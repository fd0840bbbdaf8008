"""A survey's CSV files. Each function yields the header and the rows of one, for all files."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fishjax.formats import detections
from fishjax.formats.samples import all_columns
from fishjax.structures import MIN_SCORE
from fishjax.survey.counting import Survey
from fishjax.survey.publishing.peaks import first_arrival
from fishjax.survey.recordings import CountedFile, Recording
from fishjax.survey.store.decisions import survey_key
from fishjax.survey.store.files import SurveyFile

type Rows = Iterator[Sequence[object]]


def detection_rows(survey: Survey, files: Iterable[SurveyFile]) -> Rows:
    yield detections.COLUMNS
    for file in files:
        for frame in survey.read_frames(file, np.nextafter(MIN_SCORE, 0), outlines=False):
            yield from detections.rows(file.name, frame, survey.tracks.classes)


def individual_rows(survey: Survey, files: Iterable[CountedFile]) -> Rows:
    yield detections.OUTLINE_COLUMNS
    for counted in files:
        for frame in survey.counted_frames(counted):
            yield from detections.rows(counted.file.name, frame, survey.tracks.classes, True)


def count_rows(survey: Survey, recordings: Iterable[Recording]) -> Rows:
    yield "file", "frame", "time_s", "label", "count"
    for recording in recordings:
        labels = list(recording.peaks) or survey.tracks.classes[:1]
        for counted in recording.files:
            zeros = np.zeros_like(counted.frames)
            columns = [
                counted.frames,
                counted.times,
                *(counted.counts.get(x, zeros) for x in labels),
            ]
            for frame, time, *counts in zip(*(column.tolist() for column in columns), strict=True):
                for label, count in zip(labels, counts, strict=True):
                    yield counted.file.name, frame, round(time, 4), label, count


def maxn_rows(survey: Survey, recordings: Sequence[Recording], has_deployments: bool) -> Rows:
    extra = ("deployment", "site") if has_deployments else ()
    header = (
        *("file", "label", "maxn", "frame", "time_s", "mean_count", *extra, "guessed"),
        *("maxn_auto", "verified", "verified_by", "first_arrival_s"),
    )
    columns = all_columns(recording.deployment.metadata.columns for recording in recordings)
    carried = [column for column in columns if column != "site"]
    yield *header, *(f"deployment_{name}" if name in header else name for name in carried)
    for recording in recordings:
        deployment, peaks = recording.deployment, recording.peaks
        extra = (deployment.name, deployment.site) if has_deployments else ()
        metadata = [deployment.metadata.columns.get(column) for column in carried]
        for index, label in enumerate(survey.tracks.classes):
            verified = recording.verified.get(label)
            status = ("true", verified.author) if verified else ("false", "")
            arrival = round(first_arrival(recording, label).seconds, 4) if label in peaks else None
            rest = recording.auto_maxn(label), *status, arrival, *metadata
            if label not in peaks:
                yield deployment.files[0], label, 0, None, None, 0.0, *extra, 0, *rest
                continue
            maxn, counted, number = peaks[label]
            _, time, _, fish = survey.counted_frame(counted, number)
            is_guessed = survey.tracks.guessed[fish.track_ids] & (fish.labels == index)
            mean = round(recording.mean_count(label), 4)
            yield (
                *(counted.file.name, label, maxn, number, round(time, 4), mean, *extra),
                *(0 if verified else is_guessed.sum(), *rest),
            )


def track_rows(survey: Survey, files: Iterable[CountedFile]) -> Rows:
    yield (
        *("file", "track", "label", "named_by", "start_s", "end_s", "frames", "mean_score"),
        *("suggestion", "suggestion_score", "survey_key"),
    )
    for counted in files:
        key = survey_key(survey.store, counted.file)
        for number, start, end, frames, mean_score in counted.tracks:
            name = survey.tracks.name(number)
            yield (
                *(counted.file.name, number, survey.tracks.text(number), name.named_by),
                *(round(start, 4), round(end, 4), frames, round(mean_score, 4)),
                *(name.suggestion, name.suggestion_score, key),
            )
