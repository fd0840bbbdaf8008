"""Darwin Core events and occurrences, as OBIS and GBIF take them."""

import json
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote
from xml.etree import ElementTree

from fishjax.formats.samples import Count, Rows, Sample
from fishjax.formats.species_list import ANY_SPECIES, UNKNOWN, Taxon

EVENTS, OCCURRENCES = "event.csv", "occurrence.csv"

_TERMS = "http://rs.tdwg.org/dwc/terms/"
_EVENT_TERMS = (
    *("eventID", "eventDate", "decimalLatitude", "decimalLongitude", "geodeticDatum"),
    *("minimumDepthInMeters", "maximumDepthInMeters", "locationID", "locality"),
    *("samplingProtocol", "sampleSizeValue", "sampleSizeUnit", "dynamicProperties"),
)
_OCCURRENCE_TERMS = (
    *("eventID", "occurrenceID", "basisOfRecord", "occurrenceStatus", "individualCount"),
    *("organismQuantity", "organismQuantityType", "occurrenceRemarks", "scientificName"),
    *("scientificNameID", "taxonRank", "kingdom", "family", "genus", "specificEpithet"),
    *("identificationQualifier", "verbatimIdentification", "identifiedBy"),
    *("identificationVerificationStatus", "identificationReferences"),
)


def _identifier(*parts: str) -> str:
    """An identifier that is the same at every run, and differs for any other parts."""
    return ":".join(quote(part, safe="", errors="surrogateescape") for part in parts)


def _event(sample: Sample) -> dict[str, object]:
    others = {column: text for column, text in sample.metadata.items() if text}
    depth = others.pop("depth_m") if re.fullmatch(r"[\d.]+", others.get("depth_m", "")) else None
    return {
        "eventID": _identifier(sample.campaign, sample.name),
        "eventDate": others.pop("date_time", None),
        "geodeticDatum": "EPSG:4326" if "latitude_dd" in others else None,
        "decimalLatitude": others.pop("latitude_dd", None),
        "decimalLongitude": others.pop("longitude_dd", None),
        "minimumDepthInMeters": depth,
        "maximumDepthInMeters": depth,
        "locationID": others.pop("site", None),
        "locality": others.pop("location", None),
        "samplingProtocol": others.pop("method", "underwater camera; MaxN"),
        "sampleSizeValue": round(sample.seconds / 60, 3) if sample.seconds else None,
        "sampleSizeUnit": "minute" if sample.seconds else None,
        "dynamicProperties": json.dumps(others, ensure_ascii=False) if others else None,
    }


def _classification(taxon: Taxon) -> dict[str, object]:
    """The lowest rank that is known. A word such as `spp` must not be in a scientific name."""
    if taxon.family == taxon.genus:  # Both are unknown, or a placeholder such as `Baitfish`.
        return {"scientificName": "Animalia", "taxonRank": "kingdom"}
    terms: dict[str, object] = {
        "family": None if taxon.family == UNKNOWN else taxon.family,
        "genus": None if taxon.genus == UNKNOWN else taxon.genus,
        "scientificNameID": taxon.aphia_id
        and f"urn:lsid:marinespecies.org:taxname:{taxon.aphia_id}",
    }
    if taxon.is_species:
        name = {"scientificName": taxon.name, "specificEpithet": taxon.species}
        return terms | name | {"taxonRank": "species"}
    rank = "genus" if terms["genus"] else "family"
    qualifier = "spp." if taxon.species == ANY_SPECIES else taxon.species
    name = {"scientificName": getattr(taxon, rank), "identificationQualifier": qualifier}
    return terms | name | {"taxonRank": rank}


def _occurrence(sample: Sample, count: Count) -> dict[str, object]:
    if not sample.software:
        remark = "MaxN counted by a person."
    elif count.verified_by:
        remark = f"MaxN verified by {count.verified_by}."
    else:
        remark = "MaxN counted by a machine, and not verified."
    is_validated = count.identified_by or not sample.software
    return _classification(count.taxon) | {
        "eventID": _identifier(sample.campaign, sample.name),
        "occurrenceID": _identifier(sample.campaign, sample.name, count.name.replace(" ", "_")),
        "basisOfRecord": "MachineObservation",  # A camera made the record, whoever named the fish.
        "occurrenceStatus": "present" if count.maxn else "absent",
        "individualCount": count.maxn,
        "organismQuantity": count.maxn,
        "organismQuantityType": "MaxN",
        "occurrenceRemarks": remark,
        "kingdom": "Animalia",
        "verbatimIdentification": count.name,
        "identifiedBy": count.identified_by,
        "identificationVerificationStatus": (
            "ValidatedByHuman" if is_validated else "PredictedByMachine"
        ),
        "identificationReferences": sample.software,
    }


def _rows(terms: Sequence[str], records: Iterable[dict[str, object]]) -> Rows:
    yield terms
    for record in records:
        yield [record.get(term) for term in terms]


def event_rows(samples: Sequence[Sample]) -> Rows:
    """An event for each sample that was counted."""
    return _rows(_EVENT_TERMS, (_event(one) for one in samples if one.counts is not None))


def occurrence_rows(samples: Sequence[Sample]) -> Rows:
    records = (_occurrence(sample, count) for sample in samples for count in sample.counts or ())
    return _rows(_OCCURRENCE_TERMS, records)


def metafile() -> bytes:
    """`meta.xml`, which says that the occurrences extend the events, and names their columns."""
    archive = ElementTree.Element("archive", xmlns="http://rs.tdwg.org/dwc/text/")
    layout = {
        "encoding": "UTF-8",
        "fieldsTerminatedBy": ",",
        "linesTerminatedBy": r"\r\n",
        "fieldsEnclosedBy": '"',
        "ignoreHeaderLines": "1",
    }
    for tag, key, row_type, file, terms in (
        ("core", "id", "Event", EVENTS, _EVENT_TERMS),
        ("extension", "coreid", "Occurrence", OCCURRENCES, _OCCURRENCE_TERMS),
    ):
        table = ElementTree.SubElement(archive, tag, layout, rowType=_TERMS + row_type)
        ElementTree.SubElement(ElementTree.SubElement(table, "files"), "location").text = file
        ElementTree.SubElement(table, key, index="0")
        for index, term in enumerate(terms):
            ElementTree.SubElement(table, "field", index=str(index), term=_TERMS + term)
    ElementTree.indent(archive)
    return ElementTree.tostring(archive, "utf-8", xml_declaration=True)
