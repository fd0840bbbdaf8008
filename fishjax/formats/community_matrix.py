"""A matrix of MaxN by deployment and species, and a table of the deployments, for R's vegan."""

from collections.abc import Sequence

from fishjax.formats.samples import Rows, Sample, all_columns


def matrix_rows(samples: Sequence[Sample]) -> Rows:
    """A row for each sample that was counted, with 0 for a species that it lacks."""
    names = sorted({count.name for sample in samples for count in sample.counts or ()})
    yield "deployment", *names
    for sample in samples:
        if sample.counts is not None:
            maxn = {count.name: count.maxn for count in sample.counts}
            yield sample.name, *(maxn.get(name, 0) for name in names)


def deployment_rows(samples: Sequence[Sample]) -> Rows:
    """The metadata of the matrix's rows, in the same order, as vegan pairs them by position."""
    counted = [sample for sample in samples if sample.counts is not None]
    columns = [x for x in all_columns(sample.metadata for sample in counted) if x != "counted_s"]
    yield "deployment", "counted_s", *columns
    for sample in counted:
        seconds = sample.seconds and round(sample.seconds, 2)
        yield sample.name, seconds, *(sample.metadata.get(column) for column in columns)
