"""GlobalArchive's metadata, count and length tables, and the rules that CheckEM holds them to."""

import re
from collections.abc import Iterator, Sequence

from fishjax.formats.samples import Rows, Sample, all_columns
from fishjax.formats.species_list import UNKNOWN, Taxon

_METADATA_COLUMNS = (
    *("campaignid", "sample", "opcode", "latitude_dd", "longitude_dd", "date_time", "site"),
    *("location", "status", "depth_m", "successful_count", "successful_length", "observer_count"),
    *("observer_length", "inclusion_probability", "visibility_m"),
)
# CheckEM takes these for old names of its own columns, so a spare one needs another name.
_OLD_NAMES = "date", "time", "latitude", "longitude", "depth", "visibility", "observer"
_NUMBER = r"-?\d+\.?\d*"
_RULES = {  # What each column must match, and that in words.
    "latitude_dd": (_NUMBER, "a latitude"),
    "longitude_dd": (_NUMBER, "a longitude"),
    "date_time": (r".+T.+[+-]\d\d:\d\d", "a date with a time and its offset from UTC"),
    "depth_m": (_NUMBER, "a depth that is one number"),
    "status": ("Fished|No-take", "a status of Fished or No-take"),
}
_MAX_RMS, _MAX_RANGE = 20, 10_000  # Millimetres. These three are CheckEM's default limits.
_MAX_PRECISION = 0.1  # Of the length.


def _metadata(sample: Sample) -> dict[str, str]:
    own = {f"note_{k}" if k in _OLD_NAMES else k: text for k, text in sample.metadata.items()}
    for column in ("sample", "opcode"):  # CheckEM joins its tables on either.
        if own.get(column, "") not in ("", sample.name):
            own[f"note_{column}"] = own[column]
        own[column] = sample.name
    own["campaignid"] = sample.campaign
    verifiers = sorted({count.verified_by for count in sample.counts or ()} - {""})
    for task, results, observers in (
        ("count", sample.counts, [sample.software, *verifiers]),
        ("length", sample.lengths, [sample.software]),
    ):
        own[f"successful_{task}"] = "No" if results is None else "Yes"
        if results is not None and not own.get(f"observer_{task}"):
            own[f"observer_{task}"] = "; ".join(filter(None, observers))
    return own | ({"counted_with": sample.software} if sample.software else {})


def metadata_rows(samples: Sequence[Sample]) -> Rows:
    """GlobalArchive's columns, and then the user's other ones."""
    rows = [_metadata(sample) for sample in samples]
    columns = all_columns([dict.fromkeys(_METADATA_COLUMNS, ""), *rows])
    yield columns
    for row in rows:
        yield [row.get(column) for column in columns]


def count_rows(samples: Sequence[Sample]) -> Rows:
    """The MaxN of each taxon that was seen. CheckEM adds the zeros."""
    yield "campaignid", "opcode", "family", "genus", "species", "count"
    for sample in samples:
        for count in sorted(count for count in sample.counts or () if count.maxn):
            yield sample.campaign, sample.name, *count.taxon[:3], count.maxn


def length_rows(samples: Sequence[Sample]) -> Rows:
    yield (
        *("campaignid", "opcode", "family", "genus", "species"),
        *("length_mm", "number", "range", "rms", "precision", "code"),
    )
    for sample in samples:
        for fish in sample.lengths or ():
            errors = (
                x if x is None else round(x, 2) for x in (fish.range, fish.rms, fish.precision)
            )
            yield (
                *(sample.campaign, sample.name, *fish.taxon[:3]),
                *(round(fish.length, 2), fish.number, *errors, fish.taxon.code),
            )


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more


def problems(samples: Sequence[Sample]) -> Iterator[str]:
    """What CheckEM or GlobalArchive would object to in the tables of these samples."""
    counted = [sample for sample in samples if sample.counts is not None]
    for column, (pattern, wanted) in _RULES.items():
        lacking = [s.name for s in counted if not re.fullmatch(pattern, s.metadata.get(column, ""))]
        if lacking:
            yield f"Give {wanted}, in a column {column}, for {_some(lacking)}."
    if lacking := [sample.name for sample in counted if not _metadata(sample)["observer_count"]]:
        yield f"Give the observer, in a column observer_count, for {_some(lacking)}."
    taxa = {count.taxon for sample in counted for count in sample.counts or () if count.maxn}
    if Taxon() in taxa:
        yield "Some fish have no species, so the MaxN of a species may be too low."
    if names := sorted({taxon.name for taxon in taxa if taxon.family == UNKNOWN} - {""}):
        yield f"Give a family, in a --species list, for {_some(names)}. CheckEM leaves them out."
    imprecise = sum(
        (fish.rms or 0) > _MAX_RMS
        or (fish.range or 0) > _MAX_RANGE
        or (fish.precision or 0) > _MAX_PRECISION * fish.length
        for sample in samples
        for fish in sample.lengths or ()
    )
    if imprecise:
        yield (
            f"Lengths over CheckEM's limits of {_MAX_RMS} mm RMS, {_MAX_RANGE // 1000} m range or "
            f"{_MAX_PRECISION:.0%} precision: {imprecise}."
        )
