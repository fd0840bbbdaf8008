"""A deployment's results, in the terms that archives share, whoever or whatever counted them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fishjax.formats.species_list import Taxon

type Rows = Iterator[Sequence[object]]  # A table's header, and then its rows.


class Count(NamedTuple):
    """The MaxN of a taxon in one deployment. It is 0 only if a person has verified that.

    Attributes:
        name: what tables with one column for a species call it.
        identified_by: the people who named or verified every fish of the MaxN, if any did.
        verified_by: the person who verified the number, if one did.
    """

    taxon: Taxon
    name: str
    maxn: int
    identified_by: str = ""
    verified_by: str = ""


class Length(NamedTuple):
    """The length of `number` fish. All distances are in millimetres."""

    taxon: Taxon
    length: float
    range: float | None
    rms: float | None
    precision: float | None
    number: int = 1


class Sample(NamedTuple):
    """One deployment.

    Attributes:
        metadata: under GlobalArchive's column names.
        counts: None if it was not counted, which is not the same as having no fish.
        lengths: None if it was not measured.
        seconds: the length of video that was counted, if that is known.
        software: the program that found the fish; empty if people did.
    """

    name: str
    metadata: Mapping[str, str]
    counts: Sequence[Count] | None
    lengths: Sequence[Length] | None = None
    seconds: float | None = None
    software: str = ""

    @property
    def campaign(self) -> str:
        return self.metadata.get("campaignid") or "survey"


def all_columns(tables: Iterable[Mapping[str, str]]) -> list[str]:
    """The keys of all the mappings, in the order in which they first occur."""
    return list(dict.fromkeys(column for table in tables for column in table))
