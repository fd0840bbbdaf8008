"""The quick half of a survey: tables, exports and the report, made again at every run."""

from collections.abc import Collection
from typing import NamedTuple

from fishjax.media.discovery import is_video
from fishjax.media.tables import write_table
from fishjax.models.encoders import Encoder
from fishjax.models.variables import Variables
from fishjax.progress import log
from fishjax.stages.job import Job
from fishjax.survey import counting, manual, naming
from fishjax.survey.deployments import Deployment, read_deployments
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
    manual: list[manual.Manual]


def read_wishes(job: Job, files: Collection[str]) -> Wishes:
    tables = job.tables
    plans = read_deployments(tables["deployments"], files) if "deployments" in tables else []
    names = naming.read_names(tables["names"]) if "names" in tables else {}
    counts = manual.read_manual(tables["manual"], files, plans) if "manual" in tables else []
    return Wishes(plans, names, counts)


def write_results(
    job: Job,
    wishes: Wishes,
    files: dict[str, Watched],
    failed: dict[str, str],
    classes: tuple[str, ...],
    encoder: tuple[Encoder, Variables],
) -> None:
    """Adds to `failed` each deployment that could not be counted."""
    config, workdir, threshold = job.config, job.workdir, job.config.model.threshold
    # A model that knows species is only corrected. One that does not learns them from the names.
    naming.name_tracks(list(files.values()), wishes.names, encoder if len(classes) == 1 else None)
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
    named = set(wishes.names.values()) - {naming.NOT_A_FISH}
    labels = [*classes, *sorted(named - set(classes))]
    compared = manual.compare(wishes.manual, summaries, labels)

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
