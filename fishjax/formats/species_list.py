"""Species lists, and the family, genus and species that a label stands for."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, Self

from fishjax.errors import InputError
from fishjax.formats.metadata import MISSING
from fishjax.media.user_tables import Row, parse_table

UNKNOWN = "Unknown"  # CheckEM's word for a family or a genus that is not known.
ANY_SPECIES = "spp"  # And for a species.

_CODES = "code", "caab_code", "caab", "species_code"
_COMMON_NAMES = "label", "name", "common_name", "australian_common_name", "vernacularname"
_SCIENTIFIC_NAMES = "scientific_name", "scientificname"
_WORMS_IDS = "aphiaid", "aphia_id", "scientificnameid"
_OPEN_SPECIES = re.compile(r"spp?\.?|sp\.? ?\d+")  # Told apart from others, but not named.
_BINOMIAL = re.compile(r"([A-Z][a-z]+) ([A-Za-z][a-z-]+\.?|sp\.? ?\d+)")


class Taxon(NamedTuple):
    """A species, or a higher group, as GlobalArchive writes it.

    Attributes:
        code: the list's own, such as a CAAB code.
        aphia_id: its number in the World Register of Marine Species.
    """

    family: str = UNKNOWN
    genus: str = UNKNOWN
    species: str = ANY_SPECIES
    code: str = ""
    aphia_id: str = ""

    @property
    def name(self) -> str:
        """`Genus species`, or else the family. It is empty if nothing is known."""
        if self.genus != UNKNOWN:
            return f"{self.genus} {self.species}"
        return " ".join(x for x in (self.family, self.species) if x not in (UNKNOWN, ANY_SPECIES))

    @property
    def is_species(self) -> bool:
        return self.genus != UNKNOWN and not _OPEN_SPECIES.fullmatch(self.species)


def _key(name: str) -> str:
    """What spellings of one name have in common."""
    return " ".join(re.split(r"[\s_.]+", unicodedata.normalize("NFC", name).casefold())).strip()


def _cell(row: Row, *columns: str) -> str:
    """The first of these cells that says something."""
    texts = (" ".join(row.text(column).split()) for column in columns)
    return next((text for text in texts if text not in MISSING and text.lower() != "unknown"), "")


def _code(row: Row, *columns: str) -> str:
    """A cell without the `.0` that pandas gives to whole numbers in a column with gaps."""
    return _cell(row, *columns).removesuffix(".0")


def read_taxon(row: Row) -> Taxon:
    """The taxon in a row's columns `family`, `genus` and `species`, in CheckEM's letter case."""
    genus = _cell(row, "genus").capitalize()
    species = _cell(row, "species", "specificepithet", *_SCIENTIFIC_NAMES)
    if genus:
        species = species.lower().removeprefix(f"{genus.lower()} ")
    elif match := _BINOMIAL.fullmatch(species):
        genus, species = match[1], match[2].lower()
    worms_id = re.search(r"\d+$", _code(row, *_WORMS_IDS))
    return Taxon(
        _cell(row, "family").capitalize() or UNKNOWN,
        genus or UNKNOWN,
        species or ANY_SPECIES,
        _code(row, *_CODES),
        worms_id[0] if worms_id else "",
    )


class SpeciesList:
    """Taxa, which are found by scientific name, common name or code, in any letter case."""

    def __init__(self, entries: Iterable[tuple[Taxon, Iterable[str]]] = ()) -> None:
        """Each entry is a taxon and its other names. A name that two taxa share finds neither."""
        self._entries = [(taxon, list(names)) for taxon, names in entries if taxon.name]
        self._taxa: dict[str, Taxon] = {}
        self._families: dict[str, str] = {}
        aliases: dict[str, set[str]] = {}
        for taxon, names in self._entries:
            self._taxa.setdefault(_key(taxon.name), taxon)
            if UNKNOWN not in (taxon.family, taxon.genus):
                self._families.setdefault(taxon.genus, taxon.family)
            for name in filter(None, (taxon.code, " ".join(taxon[:3]), *names)):
                aliases.setdefault(_key(name), set()).add(_key(taxon.name))
        unique = {alias: self._taxa[min(keys)] for alias, keys in aliases.items() if len(keys) == 1}
        self._taxa = unique | self._taxa

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def names(self) -> list[str]:
        """The scientific names, in the list's order."""
        return list(dict.fromkeys(taxon.name for taxon, _ in self._entries))

    def extended(self, taxa: Iterable[Taxon]) -> Self:
        """A list that also has those of `taxa` that this one lacks."""
        return type(self)([*self._entries, *((taxon, []) for taxon in taxa)])

    def find(self, label: str) -> Taxon | None:
        """The taxon of a label. A listed genus or family is found too, alone or with `spp`."""
        if taxon := self._taxa.get(_key(label)):
            return taxon
        group, _, species = _key(label).capitalize().partition(" ")
        if species and not _OPEN_SPECIES.fullmatch(species):
            return None
        species = species.replace(" ", "") or ANY_SPECIES
        if group in self._families:
            return Taxon(self._families[group], group, species)
        return Taxon(group, UNKNOWN, species) if group in self._families.values() else None

    def taxon(self, label: str) -> Taxon:
        """What `find` gives, or else the label itself, split if it has the form `Genus species`."""
        if taxon := self.find(label):
            return taxon
        if match := _BINOMIAL.fullmatch(label):
            return Taxon(self._families.get(match[1], UNKNOWN), match[1], match[2].lower())
        is_family = re.fullmatch(r"[A-Z][a-z]+idae", label)
        return Taxon(label) if is_family else Taxon(species=label or ANY_SPECIES)

    def nearest(self, label: str) -> str | None:
        """The listed name that a label may be a misspelling of."""
        keys = difflib.get_close_matches(_key(label), self._taxa, n=1, cutoff=0.8)
        return self._taxa[keys[0]].name if keys else None


def parse_species_list(content: bytes, source: str) -> SpeciesList:
    """The list in a table of `family,genus,species,code`, such as EventMeasure's species file."""
    headers = [("genus", "species"), ("family", "species"), *((x,) for x in _SCIENTIFIC_NAMES)]
    entries = []
    seen: dict[str, tuple[Taxon, str]] = {}
    for row in parse_table(content, source, *headers):
        taxon = read_taxon(row)
        first, where = seen.setdefault(taxon.name, (taxon, row.where))
        if taxon.name and first.family != taxon.family:
            raise InputError(
                f"{row.where} puts {taxon.name} in {taxon.family}, but {where} in {first.family}."
            )
        entries.append((taxon, [_cell(row, column) for column in _COMMON_NAMES]))
    if not (species := SpeciesList(entries)):
        raise InputError(f"{source} lists no species.")
    return species
