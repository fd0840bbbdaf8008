"""The quick half of a survey: tables, exports and the report, derived from the store."""

from collections.abc import Collection, Sequence

from fishjax.config.settings import Settings
from fishjax.media.tables import write_table
from fishjax.progress import log
from fishjax.survey import pictures, tables
from fishjax.survey.agreement import measure_agreement
from fishjax.survey.counting import Survey, read_survey
from fishjax.survey.deployments import Deployment, right_cameras
from fishjax.survey.label_exports import export_dataset
from fishjax.survey.manual import Compared
from fishjax.survey.publishing.outputs import publish
from fishjax.survey.recordings import Recording
from fishjax.survey.report import render_report
from fishjax.survey.stereo.lengths import read_lengths
from fishjax.survey.stereo.tables import write_length_tables
from fishjax.survey.store import edits, results, user_tables
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile, read_files
from fishjax.survey.store.outputs import Outputs
from fishjax.survey.track_exports import export_tracks
from fishjax.survey.tracks import Embed


def list_recordings(
    files: Collection[str], deployments: Sequence[Deployment]
) -> tuple[list[Deployment], dict[str, str]]:
    """The deployments, with one for each file that is in none, and why any file is left out.

    A deployment that lacks a file is left out whole, as its MaxN could be too low.
    """
    deployed = {name for deployment in deployments for name in deployment.files}
    deployed |= right_cameras(deployments, files)
    singles = [Deployment(name, (name,)) for name in files if name not in deployed]
    whole = []
    failed: dict[str, str] = {}
    for deployment in sorted([*deployments, *singles], key=lambda deployment: deployment.files):
        if lost := [name for name in deployment.files if name not in files]:
            cause = f"{lost[0]}, of the same deployment, has failed or has been removed."
            failed |= {name: cause for name in deployment.files if name in files}
        else:
            whole.append(deployment)
    return whole, failed


def count_recordings(
    survey: Survey, files: dict[str, SurveyFile], deployments: Sequence[Deployment]
) -> tuple[list[Recording], dict[str, str]]:
    """The counts of each deployment and of each file that is in none, and why any has none."""
    whole, failed = list_recordings(files, deployments)
    recordings = []
    for deployment in whole:
        if (recording := survey.count(deployment, files)).frame_count:
            recordings.append(recording)
        else:
            failed[deployment.name] = "No frame lies between its start and its end."
    return recordings, failed


def recount(
    store: Store,
    settings: Settings,
    given: user_tables.GivenTables,
    embed: Embed,
    failed: dict[str, str],
    left_out: dict[str, str],
) -> dict[str, str]:
    """Writes every output, and returns `failed` with the files that could not be counted added.

    Args:
        store: the survey.
        settings: for the threshold and the `survey` section.
        given: the user's new tables. They are remembered once they prove to fit the survey.
        embed: is called only if tracks are named, and only once for each track of a survey.
        failed: why each file with no result has none.
        left_out: why each file that is not footage was passed over.
    """
    last_run = {"settings": settings.flat(), "failed": failed, "left_out": left_out}
    files = {name: file for name, file in read_files(store).items() if name not in failed}
    own = user_tables.load(store, given)
    last_edit = edits.last_id(store)
    all_edits = own.names.applied_to(edits.read(store))
    survey = read_survey(store, files.values(), all_edits, settings.model.threshold, embed)
    recordings, uncounted = count_recordings(survey, files, own.deployments)
    failed = dict(sorted((uncounted | failed).items()))
    for name, cause in failed.items():
        log.error("%s is not counted: %s", name, cause)
    counted_files = [counted for recording in recordings for counted in recording.files]
    agreement = measure_agreement(survey, recordings, own.manual)
    lengths = read_lengths(survey, counted_files)
    with store.transaction():
        has_all_edits = last_edit == edits.last_id(store)  # The review app may be open.
        own.remember(store)
        last_edit = edits.last_id(store) if has_all_edits else last_edit

    outputs = Outputs(store)
    for name, rows in {
        "maxn.csv": tables.maxn_rows(survey, recordings, bool(own.deployments)),
        "counts.csv": tables.count_rows(survey, recordings),
        "tracks.csv": tables.track_rows(survey, counted_files),
        "detections.csv": tables.detection_rows(survey, files.values()),
        "individuals.csv": tables.individual_rows(survey, counted_files),
    }.items():
        write_table(outputs.stage(name), rows)
    write_length_tables(outputs, survey, lengths)
    if compared := agreement.compared:
        write_table(outputs.stage("comparison.csv"), [Compared._fields, *compared])
        error = agreement.by_abundance["all"].mean_error
        log.info("Over %d manual counts, the mean error is %.2f", len(compared), error)
    publication = publish(outputs, survey, recordings, own, lengths, compared)
    sections = {"failed": failed, "left_out": left_out, "publication": publication}
    page = render_report(survey, recordings, agreement, lengths, **sections)
    outputs.stage("report.html").write_bytes(page)
    for file in files.values():
        if mask := results.read_mask(store, file.content):
            outputs.write(f"masks/{file.name}.png", mask)
    export_tracks(survey, counted_files, outputs)
    export_dataset(survey, counted_files, outputs, settings.survey.export_frames)
    for counted in (c for c in counted_files if c.file.is_video and len(c.frames)):
        outputs.keep(name := f"overlays/{counted.file.name}.mp4")
        if settings.survey.overlay:
            pictures.write_overlay(survey, counted, outputs, name)
    outputs.set_on_commit("last_run", last_run)
    outputs.set_on_commit("written", [last_edit, store.get("settings")["--model"]])
    outputs.commit()
    log.info("Open %s. The tables are beside it.", outputs.workdir / "report.html")
    return failed
