"""A survey's CSV files, each one table for all files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fishjax.formats.detections import COLUMNS as DETECTION_COLUMNS
from fishjax.media.tables import write_table
from fishjax.structures import MIN_SCORE
from fishjax.survey.counting import Summary, count
from fishjax.survey.tracks import Watched

Rows = Iterator[Sequence[object]]


def _detections(files: Sequence[Watched]) -> Rows:
    yield DETECTION_COLUMNS
    for file in files:
        for frame, time, _, fish in file.moments():
            for one in fish:
                if one.score >= MIN_SCORE:
                    yield (
                        file.name,
                        frame,
                        round(time, 4),
                        one.track,
                        one.label,
                        one.score,
                        *one.box,
                    )


def _individuals(summaries: Sequence[Summary]) -> Rows:
    yield *DETECTION_COLUMNS, "area_px", "length_px", "outline"
    for recording in (summary.recording for summary in summaries):
        for file in recording.files:
            for _, (frame, time, _, fish) in recording.counted(file):
                for one in fish:
                    outline = " ".join(
                        f"{value:g}" for point in one.outline or () for value in point
                    )
                    yield (
                        *(file.name, frame, round(time, 4), one.track, one.label, one.score),
                        *(*one.box, one.area, one.length, outline),
                    )


def _counts(summaries: Sequence[Summary], labels: Sequence[str]) -> Rows:
    yield "file", "frame", "time_s", "label", "count"
    for summary in summaries:
        for file in summary.recording.files:
            for _, moment in summary.recording.counted(file):
                counts = count(moment)
                for label in sorted(summary.peaks) or labels[:1]:
                    yield file.name, moment.frame, round(moment.time, 4), label, counts[label]


def _maxn(summaries: Sequence[Summary], labels: Sequence[str], planned: bool) -> Rows:
    yield (
        "file",
        "label",
        "maxn",
        "frame",
        "time_s",
        "mean_count",
        *("deployment", "site") * planned,
    )
    for summary in summaries:
        plan = summary.recording.plan
        for label in labels:
            name, place = plan.files[0], (None, None)
            if label in summary.peaks:
                file, moment = summary.peaks[label][1]
                name, place = file.name, (moment.frame, round(moment.time, 4))  # type: ignore[assignment]
            mean = round(summary.totals[label] / summary.frames, 4)
            yield name, label, summary.maxn(label), *place, mean, *(plan.name, plan.site) * planned


def _tracks(summaries: Sequence[Summary]) -> Rows:
    yield "file", "track", "label", "named_by", "start_s", "end_s", "frames", "mean_score"
    for summary in summaries:
        for file in summary.recording.files:
            for t in file.tracks.values():
                if frames := summary.tracks[t.number]:
                    times, mean = (round(t.start, 4), round(t.end, 4)), round(t.total / t.frames, 4)
                    yield file.name, t.number, t.label, t.named_by, *times, frames, mean


def write_tables(
    workdir: Path,
    files: Sequence[Watched],
    summaries: Sequence[Summary],
    labels: Sequence[str],
    planned: bool,
) -> None:
    """`planned` says whether the user gave deployments."""
    write_table(workdir / "detections.csv", _detections(files))
    write_table(workdir / "individuals.csv", _individuals(summaries))
    write_table(workdir / "counts.csv", _counts(summaries, labels))
    write_table(workdir / "maxn.csv", _maxn(summaries, labels, planned))
    write_table(workdir / "tracks.csv", _tracks(summaries))
