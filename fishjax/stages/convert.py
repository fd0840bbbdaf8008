"""Write EventMeasure's annotations as GlobalArchive, Darwin Core and vegan tables.

--points   EventMeasure's Points table
--lengths  EventMeasure's Lengths table
It takes --metadata and --species too, and needs no video.
"""

from pathlib import Path

from fishjax.errors import InputError
from fishjax.formats import eventmeasure, globalarchive
from fishjax.formats.metadata import campaign_of
from fishjax.formats.species_list import SpeciesList, parse_species_list
from fishjax.media.files import read_limited
from fishjax.media.user_tables import read_table
from fishjax.media.workdir import lock_workdir
from fishjax.progress import log
from fishjax.survey.deployments import parse_metadata
from fishjax.survey.publishing.annotations import annotated_samples
from fishjax.survey.publishing.archives import FOLDER, unlisted_names, write_archives
from fishjax.survey.store.database import STORE_NAME, open_store
from fishjax.survey.store.outputs import Outputs


def run(
    workdir: Path,
    points: Path,
    lengths: Path | None = None,
    metadata: Path | None = None,
    species: Path | None = None,
) -> None:
    if (workdir / STORE_NAME).exists():
        raise InputError(f"{workdir} holds a survey, with its own tables. Use another --workdir.")
    point_rows = read_table(points, "opcode", *eventmeasure.POINTS_HEADER)
    length_rows = read_table(lengths, *eventmeasure.LENGTHS_HEADER) if lengths else None
    described = parse_metadata(read_limited(metadata), str(metadata)) if metadata else {}
    listed = parse_species_list(read_limited(species), str(species)) if species else SpeciesList()
    by_opcode = {opcode: row.standard for opcode, row in described.items()}
    samples = annotated_samples(
        point_rows, length_rows, by_opcode, listed, campaign_of(points.name)
    )
    # The store only records what was written, so that a file which the user edits is kept.
    with lock_workdir(workdir), open_store(workdir / "convert.sqlite") as store:
        outputs = Outputs(store)
        write_archives(outputs, samples)
        outputs.commit()
    names = (count.taxon.name for sample in samples for count in sample.counts or ())
    for message in (*unlisted_names(filter(None, names), listed), *globalarchive.problems(samples)):
        log.warning("%s", message)
    log.info("The tables of %d deployments are in %s.", len(samples), workdir / FOLDER)
