"""People's annotations in EventMeasure as the samples that archives take. No video is needed."""

import collections
from collections.abc import Mapping, Sequence

from fishjax.formats import eventmeasure
from fishjax.formats.samples import Count, Length, Sample
from fishjax.formats.species_list import SpeciesList, read_taxon
from fishjax.media.user_tables import Row
from fishjax.survey.naming import UNNAMED


def _maxn(points: list[Row], species: SpeciesList) -> dict[str, dict[str, int]]:
    """By OpCode and name, CheckEM's MaxN: the highest sum of `Number` in one frame of a file."""
    totals: collections.Counter[tuple[str, ...]] = collections.Counter()
    for row in eventmeasure.read_points(points):
        name = species.taxon(row.text("label")).name
        totals[row.text("opcode"), name, row.text("file"), row.text("frame")] += row.whole("count")
    maxn: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for (opcode, name, _, _), total in totals.items():
        maxn[opcode][name] = max(total, maxn[opcode].get(name, 0))
    return maxn


def _length(row: Row, species: SpeciesList) -> Length:
    errors = (row.number(x) if row.text(x) else None for x in ("range", "rms", "precision"))
    range_mm, rms, precision = errors
    taxon = species.taxon(eventmeasure.species_name(row))
    return Length(taxon, row.number("length"), range_mm, rms, precision, row.whole("number"))


def annotated_samples(
    points: list[Row],
    lengths: Sequence[Row] | None,
    metadata: Mapping[str, Mapping[str, str]],
    species: SpeciesList,
    campaign: str,
) -> list[Sample]:
    """A sample for each deployment of the metadata or of the annotations.

    Args:
        points: the rows of a Points table.
        lengths: those of a Lengths table, if there is one.
        metadata: by OpCode, under GlobalArchive's column names. A deployment with no points has
            no fish if this says that its count was successful, and is otherwise not counted.
        species: comes before the families and codes of the annotations.
        campaign: for the deployments whose metadata names none.
    """
    species = species.extended(map(read_taxon, [*points, *(lengths or ())]))
    maxn = _maxn(points, species)
    measured = collections.defaultdict(list)
    for row in eventmeasure.with_fish(lengths or ()):
        measured[row.text("opcode")].append(_length(row, species))
    samples = []
    for opcode in dict.fromkeys([*metadata, *maxn, *measured]):
        own = {**metadata.get(opcode, {})}
        own["campaignid"] = own.get("campaignid") or campaign
        sample = Sample(opcode, own, None)
        if (own.get("successful_count") or ("Yes" if opcode in maxn else "No")) == "Yes":
            observer = own.get("observer_count", "")
            counts = [
                Count(species.taxon(name), name or UNNAMED, number, observer)
                for name, number in maxn.get(opcode, {}).items()
                if number
            ]
            sample = sample._replace(counts=counts)
        was_measured = own.get("successful_length") or ("Yes" if opcode in measured else "No")
        if lengths is not None and was_measured == "Yes":
            sample = sample._replace(lengths=measured.get(opcode, []))
        samples.append(sample)
    return samples
