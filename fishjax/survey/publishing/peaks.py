"""A recording's MaxN by taxon, with the fish of that frame, and when each taxon first arrived."""

import collections
from typing import NamedTuple

import numpy as np

from fishjax.formats.species_list import SpeciesList, Taxon
from fishjax.structures import FrameInstances
from fishjax.survey.counting import Survey
from fishjax.survey.naming import UNIDENTIFIABLE, UNNAMED
from fishjax.survey.recordings import CountedFile, Recording

NO_SPECIES = UNNAMED, UNIDENTIFIABLE  # The labels of fish that have no species.


class Arrival(NamedTuple):
    """The first frame with a species. `seconds` is the time since the count began."""

    counted: CountedFile
    frame: int
    seconds: float


class TaxonPeak(NamedTuple):
    """The frame of a taxon's MaxN, with that taxon's fish alone."""

    taxon: Taxon
    labels: list[str]  # Those that stand for the taxon: it may have a common name too.
    counted: CountedFile
    frame: FrameInstances


def start_time(recording: Recording) -> float:
    """When the count begins, in seconds since the start of the first file."""
    if not recording.deployment.periods:
        return recording.deployment.start
    return next(c.offset + float(c.times[0]) for c in recording.files if len(c.frames))


def counted_seconds(recording: Recording) -> float:
    """The length of the video that is counted; 0 for stills."""
    return sum(len(counted.frames) * counted.file.interval for counted in recording.files)


def _totals(counted: CountedFile, labels: list[str]) -> np.ndarray:
    """How many fish of any of the labels each frame has."""
    present = (counted.counts[label] for label in labels if label in counted.counts)
    return sum(present, np.zeros_like(counted.frames))


def first_arrival(recording: Recording, *labels: str) -> Arrival:
    """The first frame with a fish of any of the labels, one of which must occur."""
    counted = next(c for c in recording.files if c.counts.keys() & set(labels))
    index = np.flatnonzero(_totals(counted, list(labels)))[0]
    seconds = counted.offset + float(counted.times[index]) - start_time(recording)
    return Arrival(counted, int(counted.frames[index]), max(seconds, 0))


def taxon_of(label: str, species: SpeciesList) -> Taxon:
    return Taxon() if label.casefold() in NO_SPECIES else species.taxon(label)


def fish_of(survey: Survey, counted: CountedFile, number: int, labels: list[str]) -> FrameInstances:
    """A frame with only the fish that count under one of the labels."""
    frame = survey.counted_frame(counted, number)
    is_own = np.isin(frame.instances.labels, [survey.tracks.classes.index(x) for x in labels])
    return frame._replace(instances=frame.instances.select(is_own))


def taxon_peaks(survey: Survey, recording: Recording, species: SpeciesList) -> list[TaxonPeak]:
    """The MaxN of each taxon. Labels of one taxon are added up frame by frame, not peak by peak."""
    peaks = recording.peaks
    taxa = collections.defaultdict(list)
    for label in peaks:
        taxa[taxon_of(label, species)].append(label)
    found = []
    for taxon, labels in taxa.items():
        _, counted, number = peaks[labels[0]]
        if len(labels) > 1:
            counted = max(recording.files, key=lambda c: _totals(c, labels).max(initial=0))
            number = int(counted.frames[_totals(counted, labels).argmax()])
        found.append(TaxonPeak(taxon, labels, counted, fish_of(survey, counted, number, labels)))
    return found
