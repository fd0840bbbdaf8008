"""The stereo tables of the survey's store: each left file's partner, and the points of its fish."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fishjax.ops.stereo import Rig
from fishjax.survey.stereo.footage import Chapter, Moment, locate
from fishjax.survey.store.database import Store, storable


class StereoPair(NamedTuple):
    """A file of the left camera, with the right camera's recording. `schema.sql` has the fields."""

    content: str
    inputs: str
    rig: Rig
    chapters: list[Chapter]
    offset: float
    problem: str | None = None
    is_measured: bool = False

    def right_moment(self, time: float) -> Moment | None:
        """Where the right camera shows this time of the left file, if it was running."""
        return locate(self.chapters, time + self.offset)


class Measurement(NamedTuple):
    """The points of one fish in one frame, or the `reason` that it has none."""

    frame: int
    track: int  # From 0 in each file.
    chapter: int | None = None
    right_frame: int | None = None
    points: Float[np.ndarray, "2 3 2"] | None = None
    reason: str | None = None


def _select_pairs(store: Store, condition: str, *values: object) -> list[StereoPair]:
    pairs = []
    rows = store.query(f"SELECT * FROM stereo_pairs WHERE {condition}", *values)
    for content, inputs, rig, listed, *rest in rows:
        chapters = [Chapter(name, Path(path), *times) for name, path, *times in json.loads(listed)]
        pairs.append(StereoPair(content, inputs, Rig.from_json(rig), chapters, *rest))
    return pairs


def paired_contents(store: Store) -> set[str]:
    return {content for (content,) in store.query("SELECT content FROM stereo_pairs")}


def read_pairs(store: Store) -> dict[str, StereoPair]:
    return {pair.content: pair for pair in _select_pairs(store, "1")}


def read_pair(store: Store, content: str) -> StereoPair | None:
    return next(iter(_select_pairs(store, "content = ?", content)), None)


def save_pair(store: Store, pair: StereoPair) -> None:
    """Saves a pair. If its inputs have changed, the measurements of its file are dropped."""
    before = store.value("SELECT inputs FROM stereo_pairs WHERE content = ?", pair.content)
    with store.transaction():
        if before != pair.inputs:
            store.query("DELETE FROM measurements WHERE content = ?", pair.content)
        store.query(
            "REPLACE INTO stereo_pairs VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(pair.content, pair.inputs, pair.rig.to_json()),
            *(json.dumps(pair.chapters, default=str), pair.offset),
            *(pair.problem and storable(pair.problem), pair.is_measured),
        )


def forget_pairs(store: Store) -> None:
    with store.transaction():
        store.query("DELETE FROM measurements")
        store.query("DELETE FROM stereo_pairs")


def forget_measurements(store: Store) -> None:
    """Has every pair measured again, as the tracks that were measured are gone."""
    store.query("DELETE FROM measurements")
    store.query("UPDATE stereo_pairs SET is_measured = 0")


def add_measurements(store: Store, content: str, measurements: Iterable[Measurement]) -> None:
    store.execute_many(
        "REPLACE INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (content, *place, None if points is None else json.dumps(points.tolist()), reason)
            for *place, points, reason in measurements
        ),
    )


def read_measurements(store: Store, content: str) -> list[Measurement]:
    rows = store.query(
        """SELECT frame, track, chapter, right_frame, points, reason FROM measurements
        WHERE content = ? ORDER BY track, frame""",
        content,
    )
    return [
        Measurement(frame, track, chapter, right, points and np.array(json.loads(points)), reason)
        for frame, track, chapter, right, points, reason in rows
    ]
