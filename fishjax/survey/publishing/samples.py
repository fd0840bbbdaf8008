"""A survey's recordings as the samples that archives take."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fishjax.formats.samples import Count, Length, Sample
from fishjax.formats.species_list import SpeciesList, Taxon
from fishjax.survey.counting import Survey
from fishjax.survey.naming import UNNAMED
from fishjax.survey.publishing.peaks import TaxonPeak, counted_seconds, taxon_of, taxon_peaks
from fishjax.survey.recordings import Recording
from fishjax.survey.stereo.lengths import FishLength


class Published(NamedTuple):
    """A recording, its sample, and the frames and fish behind the sample's counts and lengths."""

    recording: Recording
    sample: Sample
    peaks: list[TaxonPeak]
    lengths: list[tuple[Taxon, FishLength]]


def _name(label: str, species: SpeciesList) -> str:
    taxon = taxon_of(label, species)
    if not taxon.name:
        return UNNAMED
    return taxon.name if species.find(label) else label


def _count(survey: Survey, recording: Recording, peak: TaxonPeak, species: SpeciesList) -> Count:
    fish = peak.frame.instances
    count = Count(peak.taxon, _name(peak.labels[0], species), len(fish))
    if len(peak.labels) == 1 and (verified := recording.verified.get(peak.labels[0])):
        return count._replace(identified_by=verified.author, verified_by=verified.author)
    assert fish.track_ids is not None
    names = [survey.corrections.names.get(track) for track in fish.track_ids.tolist()]
    if not all(names) or (survey.tracks.labels[fish.track_ids] != fish.labels).any():
        return count
    return count._replace(identified_by=" | ".join(sorted({x.author for x in names if x})))


def _absences(recording: Recording, present: set[Taxon], species: SpeciesList) -> Iterator[Count]:
    """The species that a person has verified to be absent."""
    for label, verified in recording.verified.items():
        taxon = taxon_of(label, species)
        if taxon.name and taxon not in present:
            present = present | {taxon}
            yield Count(taxon, _name(label, species), 0, verified.author, verified.author)


def _lengths_at(peak: TaxonPeak, measured: Sequence[FishLength]) -> list[FishLength]:
    """The lengths of the fish in a MaxN frame. Those of other tracks may be the same fish again.

    A fish that only a person measured stands in for one of that frame that has no length.
    """
    tracks = peak.frame.instances.track_ids
    assert tracks is not None
    own = [fish for fish in measured if fish.label in peak.labels]
    tracked = [fish for fish in own if fish.track is not None and fish.track in tracks]
    time = peak.counted.offset + peak.frame.time
    untracked = [fish for fish in own if fish.track is None]
    untracked.sort(key=lambda fish: abs(fish.counted.offset + fish.time - time))
    return (tracked + untracked)[: len(tracks)]


def publish_recording(
    survey: Survey,
    recording: Recording,
    species: SpeciesList,
    measured: Sequence[FishLength] | None,
    software: str,
) -> Published:
    """What is published of a recording.

    Args:
        survey: the survey that counted it.
        recording: one whose metadata says that its count was not successful gets no counts.
        species: gives each label its family, genus and species.
        measured: the recording's lengths, or None if it has no right camera.
        software: the name and version of fishjax.
    """
    metadata = recording.deployment.metadata.standard
    sample = Sample(recording.deployment.name, metadata, None, software=software)
    if metadata.get("successful_count") == "No":
        return Published(recording, sample, [], [])
    peaks = taxon_peaks(survey, recording, species)
    counts = [_count(survey, recording, peak, species) for peak in peaks]
    counts += _absences(recording, {peak.taxon for peak in peaks}, species)
    sample = sample._replace(counts=counts, seconds=counted_seconds(recording))
    if measured is None or metadata.get("successful_length") == "No":
        return Published(recording, sample, peaks, [])
    chosen = [(peak.taxon, fish) for peak in peaks for fish in _lengths_at(peak, measured)]
    lengths = [
        Length(taxon, fish.length_mm, fish.range_mm, fish.residual_mm, fish.precision_mm)
        for taxon, fish in chosen
    ]
    return Published(recording, sample._replace(lengths=lengths), peaks, chosen)
