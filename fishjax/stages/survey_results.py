"""The quick half of a survey: tables, exports and the report, made again at every run."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.config.settings import Settings
from fishjax.errors import InputError
from fishjax.inference.embedding import embed_crops
from fishjax.media.discovery import is_video
from fishjax.media.files import read_limited
from fishjax.media.images import decode_image
from fishjax.media.tables import write_table
from fishjax.models.encoders import Encoder
from fishjax.models.variables import Variables
from fishjax.progress import log
from fishjax.survey import counting, manual, naming
from fishjax.survey.deployments import Deployment, parse_deployments
from fishjax.survey.label_exports import export_dataset
from fishjax.survey.ledger import Ledger
from fishjax.survey.overlay import write_overlay
from fishjax.survey.report import write_report
from fishjax.survey.tables import write_tables
from fishjax.survey.track_exports import export_tracks
from fishjax.survey.tracks import Watched


class Wishes(NamedTuple):
    """The user's own tables."""

    plans: list[Deployment]
    names: dict[int, str]
    manual: list[manual.ManualCount]


def read_wishes(paths: dict[str, Path], files: Collection[str]) -> Wishes:
    tables = {flag: (read_limited(path), str(path)) for flag, path in paths.items()}
    plans = parse_deployments(*tables["deployments"], files) if "deployments" in tables else []
    names = naming.parse_names(*tables["names"]) if "names" in tables else {}
    counts = manual.parse_manual(*tables["manual"], files, plans) if "manual" in tables else []
    return Wishes(plans, names, counts)


def _name_tracks(
    files: Collection[Watched],
    given: dict[int, str],
    classes: tuple[str, ...],
    encoder: tuple[Encoder, Variables],
) -> set[str]:
    """Sets the tracks' labels, and returns the species that were named."""
    tracks = {track.number: (file, track) for file in files for track in file.tracks.values()}
    if lost := sorted(given.keys() - tracks.keys()):
        raise InputError(f"--names lists track {lost[0]}, which this survey does not have.")
    embeddings = {}
    for number, (file, track) in tracks.items() if given else ():
        if crops := [decode_image(jpeg, "a crop") for jpeg in file.portraits(track)]:
            embeddings[number] = embed_crops(*encoder, crops).mean(0)
    names = naming.name_tracks(given, embeddings, classes)
    for number, name in names.items():
        track = tracks[number][1]
        track.label, track.named_by = name.label or track.label, name.named_by
    return {name.label for name in names.values() if name.label} - {naming.NOT_A_FISH}


def _file_counts(recording: counting.Recording, file: Watched) -> manual.FileCounts:
    moments = [moment for _, moment in recording.counted(file)]
    counts = [counting.count(moment) for moment in moments]
    return manual.FileCounts(
        np.array([moment.frame for moment in moments]),
        np.array([moment.time for moment in moments]),
        {label: np.array([count[label] for count in counts]) for label in set().union(*counts)},
        sum(before.seconds for before in recording.files[: recording.files.index(file)]),
    )


def write_results(
    config: Settings,
    workdir: Path,
    wishes: Wishes,
    files: dict[str, Watched],
    failed: dict[str, str],
    classes: tuple[str, ...],
    encoder: tuple[Encoder, Variables],
) -> None:
    """Adds to `failed` each deployment that could not be counted."""
    threshold = config.model.threshold
    named = _name_tracks(files.values(), wishes.names, classes, encoder)
    for plan in wishes.plans:
        if lost := [name for name in plan.files if name not in files]:
            for name in plan.files:
                failed.setdefault(name, f"{lost[0]}, of the same deployment, failed.")
    summaries = []
    for recording in counting.recordings(files, wishes.plans, threshold):
        if (summary := counting.summarise(recording)).frames:
            summaries.append(summary)
        else:
            failed[recording.plan.name] = "No frame lies between its start and its end."
            log.error("%s: %s", recording.plan.name, failed[recording.plan.name])
    labels = [*classes, *sorted(named - set(classes))]
    wanted = {name for row in wishes.manual for name in row.sample.files}
    counts = {
        file.name: _file_counts(summary.recording, file)
        for summary in summaries
        for file in summary.recording.files
        if file.name in wanted
    }
    compared = manual.compare(wishes.manual, counts, labels)

    write_tables(workdir, list(files.values()), summaries, labels, bool(wishes.plans))
    if compared:
        write_table(workdir / "comparison.csv", [manual.Compared._fields, *compared])
        error = sum(abs(row.difference) for row in compared) / len(compared)
        log.info("Over %d manual counts, the mean error is %.2f", len(compared), error)
    else:
        (workdir / "comparison.csv").unlink(missing_ok=True)
    write_report(workdir / "report.html", summaries, failed, compared, wishes.names, threshold)

    ledger, recordings = Ledger(workdir), [summary.recording for summary in summaries]
    export_tracks(ledger, recordings, config.video.fps)
    export_dataset(ledger, summaries, labels, config.survey.export_frames)
    ledger.close()
    for recording in recordings if config.survey.overlay else ():
        for file in recording.files:
            if is_video(file.source):
                write_overlay(workdir, recording, file)
    log.info("Open %s. The tables are beside it.", workdir / "report.html")
