"""Writing samples in each archive's layout."""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence

from fishjax.formats import community_matrix, darwin_core, globalarchive
from fishjax.formats.samples import Sample
from fishjax.formats.species_list import SpeciesList
from fishjax.media.tables import write_table
from fishjax.survey.store.outputs import Outputs

FOLDER = "publish"


def file_prefix(campaign: str) -> str:
    """The campaign as it begins the names of its files, from which CheckEM reads it."""
    return re.sub(r"[^\w .()+-]", "-", campaign)[:100]


def by_campaign(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """The samples by their `file_prefix`. Some disks take names that differ in case for one."""
    spellings: dict[str, str] = {}
    campaigns = collections.defaultdict(list)
    for sample in samples:
        prefix = file_prefix(sample.campaign)
        campaigns[spellings.setdefault(prefix.casefold(), prefix)].append(sample)
    return campaigns


def write_archives(outputs: Outputs, samples: Sequence[Sample]) -> None:
    """Stages GlobalArchive's tables, the Darwin Core archive, and the community matrix."""
    tables = {
        "maxn_matrix.csv": community_matrix.matrix_rows(samples),
        "deployments.csv": community_matrix.deployment_rows(samples),
        f"darwin_core/{darwin_core.EVENTS}": darwin_core.event_rows(samples),
        f"darwin_core/{darwin_core.OCCURRENCES}": darwin_core.occurrence_rows(samples),
    }
    for prefix, own in by_campaign(samples).items():
        tables[f"globalarchive/{prefix}_metadata.csv"] = globalarchive.metadata_rows(own)
        tables[f"globalarchive/{prefix}_count.csv"] = globalarchive.count_rows(own)
        if any(sample.lengths is not None for sample in own):
            tables[f"globalarchive/{prefix}_length.csv"] = globalarchive.length_rows(own)
    for name, rows in tables.items():
        write_table(outputs.stage(f"{FOLDER}/{name}"), rows)
    outputs.write(f"{FOLDER}/darwin_core/meta.xml", darwin_core.metafile())


def unlisted_names(names: Iterable[str], species: SpeciesList) -> Iterator[str]:
    """A message for each name that a species list lacks. With no list there are none."""
    for name in sorted(set(names)) if species else ():
        if not species.find(name):
            nearest = species.nearest(name)
            hint = f" Is it {nearest}?" if nearest else ""
            yield f"{name!r} is not in the species list.{hint}"
