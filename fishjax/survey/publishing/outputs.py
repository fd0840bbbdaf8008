"""Writing all that a survey publishes."""

import importlib.metadata
from collections.abc import Sequence
from typing import NamedTuple

from fishjax.formats import globalarchive
from fishjax.formats.samples import Sample
from fishjax.progress import log
from fishjax.survey.counting import Survey
from fishjax.survey.manual import Compared
from fishjax.survey.publishing.archives import FOLDER, unlisted_names, write_archives
from fishjax.survey.publishing.eventmeasure_tables import write_eventmeasure
from fishjax.survey.publishing.methods import methods_paragraph
from fishjax.survey.publishing.peaks import NO_SPECIES
from fishjax.survey.publishing.samples import publish_recording
from fishjax.survey.recordings import Recording
from fishjax.survey.stereo import records
from fishjax.survey.stereo.lengths import FishLength, Lengths, length_kind
from fishjax.survey.store.outputs import Outputs
from fishjax.survey.store.user_tables import UserTables


class Publication(NamedTuple):
    """What the report says of the published tables: a methods paragraph, and what they lack."""

    methods: str
    problems: list[str]


def _by_deployment(
    survey: Survey, lengths: Lengths, recordings: Sequence[Recording]
) -> dict[str, list[FishLength]]:
    """The measured fish of each deployment that could be measured, even if it had no fish."""
    measured: dict[str, list[FishLength]] = {}
    for recording in recordings:
        pairs = (records.read_pair(survey.store, c.file.content) for c in recording.files)
        if any(pair and not pair.problem for pair in pairs):
            measured[recording.deployment.name] = []
    for fish in lengths.measured:
        measured.setdefault(fish.counted.deployment.name, []).append(fish)
    return measured


def _outside_campaign(recordings: Sequence[Recording], tables: UserTables) -> list[str]:
    """The files that are in no deployment, if the tables list a campaign's samples by opcode.

    They are then footage such as the chapter before a period, which is no sample.
    """
    keys = {"campaignid", "opcode", "sample"}
    if not any(one.periods or keys & one.metadata.standard.keys() for one in tables.deployments):
        return []
    listed = {deployment.name for deployment in tables.deployments}
    return [one.deployment.name for one in recordings if one.deployment.name not in listed]


def publish(
    outputs: Outputs,
    survey: Survey,
    recordings: Sequence[Recording],
    tables: UserTables,
    lengths: Lengths,
    compared: Sequence[Compared],
) -> Publication:
    """Stages the files under `publish/`. A deployment that failed is listed as not counted."""
    software = f"fishjax {importlib.metadata.version('fishjax')}"
    outside = dict.fromkeys(_outside_campaign(recordings, tables))
    recordings = [one for one in recordings if one.deployment.name not in outside]
    species = tables.species.extended(tables.annotated_taxa)
    measured = _by_deployment(survey, lengths, recordings)
    published = [
        publish_recording(survey, one, species, measured.get(one.deployment.name), software)
        for one in recordings
    ]
    samples = [one.sample for one in published]
    counted = {sample.name for sample in samples}
    failed = (one for one in tables.deployments if one.name not in counted)
    samples += [Sample(one.name, one.metadata.standard, None) for one in failed]
    write_archives(outputs, samples)
    write_eventmeasure(outputs, survey, published)
    methods = methods_paragraph(survey, recordings, lengths, compared, software)
    if compared and tables.manual_gave_names:
        methods += " Those counts also named the tracks, so the comparison is not independent."
    outputs.write(f"{FOLDER}/methods.txt", f"{methods}\n".encode(errors="replace"))

    labels = (x for one in recordings for x in one.peaks if x.casefold() not in NO_SPECIES)
    warnings = list(unlisted_names(labels, tables.species))
    if outside:
        warnings.append(f"These are in no deployment, so are not published: {', '.join(outside)}.")
    for message in warnings:
        log.warning("%s", message)
    problems = [*warnings, *globalarchive.problems(samples)]
    if lengths.measured and length_kind(survey) != "fork":
        problems.append(
            f"These are {length_kind(survey)} lengths, but CheckEM expects fork lengths."
        )
    return Publication(methods, problems)
