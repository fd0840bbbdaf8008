"""Species for tracks, from the points that a person clicked in EventMeasure."""

import collections
import itertools
from collections.abc import Mapping

import numpy as np

from fishjax.errors import InputError
from fishjax.formats import eventmeasure
from fishjax.media.user_tables import Row
from fishjax.progress import log
from fishjax.survey.file_matching import base_name, match_cell
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile

_MARGIN = 0.1  # Of a box's size. People click on the snout, which is at its edge.
_RIVAL_SCORE = 0.5  # Of the best score at a point. A weaker detection there is passed over.


def _boxes_at(store: Store, file: SurveyFile, sampled: np.ndarray, frame: int) -> np.ndarray:
    """The detections of the nearest sampled frame, moved along their tracks to `frame`."""
    step = np.median(np.diff(sampled)) if len(sampled) > 1 else 0
    nearest = sampled[np.abs(sampled - frame).argmin()]
    found = results.read_boxes(store, file.content, int(nearest), int(nearest))
    beyond = sampled[sampled > frame][:1] if nearest < frame else sampled[sampled < frame][-1:]
    if abs(nearest - frame) > step:
        return found[:0]
    for other in beyond.tolist():
        share = (frame - nearest) / (other - nearest)
        for detection in results.read_boxes(store, file.content, other, other):
            same = found["track"] == detection["track"]
            found["box"][same] += share * (detection["box"] - found["box"][same])
    return found


def _track_at(detections: np.ndarray, point: np.ndarray) -> int | None:
    """The one track whose box holds the point, if it is clear which that is."""
    corners, sizes = detections["box"][:, :2], detections["box"][:, 2:]
    offsets = np.abs(point - (corners + sizes / 2))
    near = detections[(offsets <= sizes / 2 + _MARGIN * sizes.max(1, keepdims=True)).all(1)]
    rivals = near[near["score"] >= _RIVAL_SCORE * near["score"].max(initial=0)]
    return int(rivals["track"][0]) if len(rivals) == 1 else None


def names_from_points(
    store: Store, rows: list[Row], files: Mapping[str, SurveyFile], source: str
) -> dict[int, str]:
    """The species of each track that is under a point, unless its points disagree.

    Args:
        store: the survey.
        rows: those of a Points table.
        files: the survey's files, by name. Points in other files are passed over.
        source: what messages call the table.
    """
    named = [row for row in rows if eventmeasure.species_name(row)]
    base_names = set(map(base_name, files))
    own = [row for row in named if base_name(row.text("filename")) in base_names]
    if not own:
        raise InputError(f"{source} has no point with a species in any file under --data.")
    species = collections.defaultdict(list)
    by_file = itertools.groupby(own, lambda row: (row.text("filename"), row.text("opcode")))
    for (stated, opcode), points in by_file:
        file = files[match_cell(stated, files, source, opcode)[0]]
        sampled = results.read_frame_times(store, file.content)["frame"]
        for row in points:
            point = np.array([row.number("imagecol"), row.number("imagerow")])
            track = _track_at(_boxes_at(store, file, sampled, row.whole("frame")), point)
            if track is not None:
                species[file.first_track + track].append(eventmeasure.species_name(row))
    agreed = {track: names for track, names in species.items() if len(set(names)) == 1}
    used = sum(map(len, agreed.values()))
    log.info("%s names %d tracks, with %d points.", source, len(agreed), used)
    if used < len(named):
        log.warning(
            "%s: %d points name no track. %d are in other videos, and the rest lie on no detected "
            "fish, on several, or on a track that has points of two species.",
            *(source, len(named) - used, len(named) - len(own)),
        )
    return {track: names[0] for track, names in agreed.items()}
