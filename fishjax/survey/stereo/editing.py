"""A person's own measurements, which are saved as `measure` edits.

Such an edit with no `points` in its details removes a length. The detail `replaces` is the id of
the first edit of the same fish.
"""

import math
from typing import Any

import numpy as np
from jaxtyping import Float

from fishjax.errors import InputError
from fishjax.ops.stereo import Pixels, Rig
from fishjax.survey.counting import Survey
from fishjax.survey.stereo import checks, records
from fishjax.survey.stereo.footage import Moment
from fishjax.survey.stereo.lengths import length_kind
from fishjax.survey.stereo.records import StereoPair
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.edits import Box
from fishjax.survey.store.files import SurveyFile

_MAX_MISS = 3 * checks.ROW_TOLERANCE  # Radians. Beyond this, two clicks are not on one point.
_DEPTH = 0.4  # Of the box of a missed fish, in lengths.


def right_view(store: Store, content: str, frame: int) -> tuple[StereoPair, Moment]:
    """A left frame's stereo pair, and its moment in the right camera's recording."""
    pair = records.read_pair(store, content)
    found = next(results.read_frames(store, content, 1, False, frame, frame), None)
    if not pair or not found:
        raise InputError("This frame has no partner from a right camera.")
    if pair.problem:
        raise InputError(str(pair.problem))
    if not (moment := pair.right_moment(found.time)):
        raise InputError("The right camera was not running at this time.")
    return pair, moment


def epipolar_line(rig: Rig, left: Pixels) -> Float[np.ndarray, "points 2"]:
    """Where the right camera may see a pixel of the left one. Distortion makes it a curve."""
    distances = rig.baseline / np.linspace(1e-3, 1.5, 60)
    points = rig.left.position + distances[:, None] * rig.left.rays(left)
    line = rig.right.project(points)
    directions = points - rig.right.position
    cosines = np.sum(rig.right.rays(line) * directions, -1) / np.linalg.norm(directions, axis=-1)
    return line[cosines > 1 - 1e-6]  # Far outside the picture, a lens's polynomial folds back.


def box_around(ends: Float[np.ndarray, "2 2"]) -> Box:
    """The likely box of a fish with these ends."""
    size = np.maximum(np.ptp(ends, axis=0), _DEPTH * math.dist(*ends))
    return tuple(np.round([*(ends.mean(0) - size / 2), *size], 1).tolist())


def measurement_details(
    survey: Survey, file: SurveyFile, frame: int, points: Float[np.ndarray, "2 2 2"]
) -> dict[str, Any]:
    """The details of a `measure` edit. `points` are the snout and the tail in each picture."""
    pair, moment = right_view(survey.store, file.content, frame)
    if min(math.dist(*ends) for ends in points) < 2:
        raise InputError("The snout and the tail are at the same place.")
    segment = pair.rig.measure(*points)
    if not (segment.points[:, 2].min() > 0 and segment.residual_mm < _MAX_MISS * segment.range_mm):
        raise InputError("The points are not the same in both views. Put them on their lines.")
    return {
        "points": points.round(2).tolist(),
        "length": length_kind(survey),
        "right_file": moment.chapter.name,
        "right_frame": moment.frame,
    }
