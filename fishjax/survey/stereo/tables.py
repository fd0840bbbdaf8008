"""`lengths.csv` and `unmeasured.csv`."""

from collections.abc import Iterator, Sequence

import numpy as np

from fishjax.media.tables import write_table
from fishjax.progress import log
from fishjax.survey.counting import Survey
from fishjax.survey.stereo import records
from fishjax.survey.stereo.lengths import Lengths
from fishjax.survey.store.outputs import Outputs

_FISH_COLUMNS = "file", "frame", "track", "label", "x", "y", "w", "h"
_MILLIMETRES = (
    *("length_mm", "range_mm", "residual_mm", "precision_mm"),
    *("fork_length_mm", "standard_length_mm"),
)
_POINT_COLUMNS = [
    f"{side}_{end}_{axis}"
    for side in ("left", "right")
    for end in ("snout", "tail")
    for axis in "xy"
]


def _length_rows(lengths: Lengths) -> Iterator[Sequence[object]]:
    yield (
        *(*_FISH_COLUMNS, *_MILLIMETRES, "frames", "measured_by", "deployment", "time_s"),
        *("right_file", "right_frame", *_POINT_COLUMNS),
    )
    for fish in lengths.measured:
        millimetres = (getattr(fish, name) for name in _MILLIMETRES)
        yield (
            *(fish.counted.file.name, fish.frame, fish.track, fish.label, *fish.box),
            *(value and round(value, 1) for value in millimetres),
            *(fish.frames, fish.measured_by, fish.counted.deployment.name, round(fish.time, 4)),
            *(fish.right_file, fish.right_frame),
            *np.ravel([fish.left, fish.right]).round(1).tolist(),
        )


def _unmeasured_rows(lengths: Lengths) -> Iterator[Sequence[object]]:
    yield *_FISH_COLUMNS, "reason"
    for counted, frame, track, label, box, reason in lengths.unmeasured:
        yield counted.file.name, frame, track, label, *box, reason


def write_length_tables(outputs: Outputs, survey: Survey, lengths: Lengths) -> None:
    """Stages both tables, even empty ones, if the survey has any stereo pair."""
    if not records.paired_contents(survey.store):
        return
    write_table(outputs.stage("lengths.csv"), _length_rows(lengths))
    write_table(outputs.stage("unmeasured.csv"), _unmeasured_rows(lengths))
    measured, unmeasured = lengths
    log.info("%d fish have a length, and %d have none.", len(measured), len(unmeasured))
