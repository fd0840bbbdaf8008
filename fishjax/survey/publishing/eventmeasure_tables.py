"""A survey's Period, Points, Lengths and ImagePtPair tables, in EventMeasure's layout."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fishjax.formats import eventmeasure, globalarchive
from fishjax.formats.species_list import Taxon
from fishjax.media.tables import write_table
from fishjax.survey.counting import Survey
from fishjax.survey.publishing.archives import FOLDER, by_campaign
from fishjax.survey.publishing.peaks import first_arrival, fish_of, start_time
from fishjax.survey.publishing.samples import Published
from fishjax.survey.recordings import CountedFile
from fishjax.survey.store.outputs import Outputs

type Records = Iterator[dict[str, object]]  # Rows, by column name.

# EventMeasure's y points up and its z towards the viewer.
_TO_EVENTMEASURE_AXES = np.array([1, -1, -1])


def _file_names(published: Sequence[Published]) -> dict[str, str]:
    """Each file's name without its folders, as EventMeasure has it, unless two would be alike."""
    paths = [name for one in published for name in one.recording.deployment.files]
    names = {path: path.rpartition("/")[2] for path in paths}
    uses = collections.Counter(names.values())
    return {path: name if uses[name] == 1 else path for path, name in names.items()}


def _moment(one: Published, counted: CountedFile, time: float) -> dict[str, object]:
    minutes = (counted.offset + time) / 60
    since_start = max(minutes - start_time(one.recording) / 60, 0.0)
    return {"OpCode": one.sample.name, "Time": minutes, "Period": 1, "PeriodTime": since_start}


def _attributes(taxon: Taxon, comment: str) -> dict[str, object]:
    names = dict(zip(("Family", "Genus", "Species", "Code"), taxon[:4], strict=True))
    return {**names, "Number": 1, "Comment": comment}


def _period(one: Published, names: Mapping[str, str]) -> dict[str, object]:
    """One period, from the first frame that is counted to the last."""
    files = [counted for counted in one.recording.files if len(counted.frames)]
    record: dict[str, object] = {"OpCode": one.sample.name, "PeriodIndex": 0, "Period": 1}
    for end, index in (("Start", 0), ("End", -1)):
        counted = files[index]
        record[f"Filename{end}"] = names[counted.file.name]
        record[f"Frame{end}"] = counted.frames[index]
        record[f"Time{end}"] = (counted.offset + counted.times[index]) / 60
    return record | {"HasEnd": 1}


def _points(survey: Survey, one: Published, names: Mapping[str, str]) -> Records:
    """A point at the centre of each fish of a taxon, where it first arrives and at its MaxN."""
    verifiers = {count.taxon: count.verified_by for count in one.sample.counts or ()}
    frames = []
    for taxon, labels, counted, frame in one.peaks:
        comment = f"verified by {verifiers[taxon]}" if verifiers[taxon] else one.sample.software
        frames.append((counted, frame, taxon, comment))
        first, number, _ = first_arrival(one.recording, *labels)
        arrived = fish_of(survey, first, number, labels)
        # A verified MaxN may be lower than the model's count here, and must stay the highest.
        is_peak = first is counted and number == frame.number
        if not is_peak and len(arrived.instances) <= len(frame.instances):
            frames.append((first, arrived, taxon, one.sample.software))
    frames.sort(key=lambda entry: entry[0].offset + entry[1].time)
    fish = ((entry, box) for entry in frames for box in entry[1].instances.boxes.tolist())
    for index, ((counted, frame, taxon, comment), (x, y, width, height)) in enumerate(fish):
        yield {
            **_moment(one, counted, frame.time),
            **_attributes(taxon, comment),
            "PointIndex": index,
            "Filename": names[counted.file.name],
            "Frame": frame.number,
            "ImageCol": x + width / 2,
            "ImageRow": y + height / 2,
            "RectWidth": 0.0,
            "RectHeight": 0.0,
        }


def _lengths(one: Published, names: Mapping[str, str]) -> Records:
    for index, (taxon, fish) in enumerate(one.lengths):
        x, y, z = fish.points.mean(0) * _TO_EVENTMEASURE_AXES
        comment = "measured by a person" if fish.measured_by == "user" else one.sample.software
        yield {
            **_moment(one, fish.counted, fish.time),
            **_attributes(taxon, comment),
            "ImagePtPair": index,
            "FilenameLeft": names[fish.counted.file.name],
            "FrameLeft": fish.frame,
            "FilenameRight": fish.right_file.rpartition("/")[2],
            "FrameRight": fish.right_frame,
            "Length": fish.length_mm,
            "Precision": fish.precision_mm,
            "RMS": fish.residual_mm,
            "Range": fish.range_mm,
            "Direction": np.degrees(np.arctan2(np.hypot(x, y), -z)),
            **{"MidX": x, "MidY": y, "MidZ": z},
        }


def _point_pairs(one: Published) -> Records:
    for index, (_, fish) in enumerate(one.lengths):
        for end, pixels in enumerate(np.hstack([fish.left, fish.right]).tolist()):
            place = dict(zip(("Lx", "Ly", "Rx", "Ry"), pixels, strict=True))
            yield {"OpCode": one.sample.name, "ImagePtPair": index, "Index": end, **place}


def write_eventmeasure(outputs: Outputs, survey: Survey, published: Sequence[Published]) -> None:
    """Stages each campaign's tables, with its metadata, so that CheckEM can open the folder."""
    names = _file_names(published)
    by_name = {one.sample.name: one for one in published}
    for prefix, samples in by_campaign(one.sample for one in published).items():
        own = [by_name[sample.name] for sample in samples if sample.counts is not None]
        tables = {
            "Period": [_period(one, names) for one in own],
            "Points": [row for one in own for row in _points(survey, one, names)],
        }
        if any(sample.lengths is not None for sample in samples):
            tables["Lengths"] = [row for one in own for row in _lengths(one, names)]
            tables["ImagePtPair"] = [row for one in own for row in _point_pairs(one)]
        stem = f"{FOLDER}/eventmeasure/{prefix}"
        for kind, records in tables.items():
            eventmeasure.write(outputs.stage(f"{stem}_{kind}.txt"), kind, records)
        write_table(outputs.stage(f"{stem}_Metadata.csv"), globalarchive.metadata_rows(samples))
