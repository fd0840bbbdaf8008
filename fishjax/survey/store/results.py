"""What the model found in each file: frames, detections, tracks, crops and masks.

Everything here is keyed by the digest of the file's content, and tracks count from 0 in each.
"""

import collections
import dataclasses
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fishjax.structures import FrameInstances, Instances, Polygon
from fishjax.survey.store.database import Store
from fishjax.survey.track_scores import final_scores

_CROPS_PER_TRACK = 3
_FRAMES_PER_QUERY = 256
_LAST_FRAME = 2**62
_RESULT_TABLES = "frames", "detections", "tracks", "crops", "masks", "results"
_FRAME_DTYPE = np.dtype([("frame", np.int64), ("time", float)])
_SCORE_FIELDS = ("frame", np.int64), ("track", np.int64), ("score", float), ("model_score", float)


@dataclasses.dataclass
class Detection:
    """One fish in one frame, as it is first stored.

    Attributes:
        votes: [class, score] pairs, best first.
        crop: a JPEG of the fish, if this is the best view of its track so far.
        appearance: its row of `tracker.appearances`, if it is in a video.
    """

    box: list[float]
    votes: list[list[float]]
    outline: Polygon | None = None
    area: float | None = None
    length: float | None = None
    track: int = -1
    crop: bytes | None = None
    appearance: bytes | None = None

    @property
    def score(self) -> float:
        return self.votes[0][1]


class Frame(NamedTuple):
    """A sampled frame, as it is first stored. A segmented still has a `mask`, as PNG."""

    number: int
    time: float
    size: tuple[int, int]
    detections: list[Detection]
    mask: bytes | None = None


def _pack_outline(outline: Polygon | None) -> bytes | None:
    return (
        None
        if outline is None
        else np.rint(np.multiply(outline, 10, dtype=float)).astype("<i4").tobytes()
    )


def _unpack_outlines(blobs: Sequence[bytes]) -> list[Polygon]:
    points = np.frombuffer(b"".join(blobs), "<i4").reshape(-1, 2) / 10
    ends = itertools.accumulate((len(blob) // 8 for blob in blobs), initial=0)
    return [points[start:end] for start, end in itertools.pairwise(ends)]


def add_frames(store: Store, content: str, frames: Sequence[Frame]) -> None:
    """Stores the next frames of a file: all of them, or none. Those that it has are skipped."""
    last = store.value("SELECT max(frame) FROM frames WHERE content = ?", content)
    frames = [frame for frame in frames if last is None or frame.number > last]
    detections = [
        (frame.number, position, detection)
        for frame in frames
        for position, detection in enumerate(frame.detections)
    ]
    crops = [(content, d.track, number, d.crop) for number, _, d in detections if d.crop]
    with store.transaction():
        store.execute_many(
            "INSERT INTO frames VALUES (?, ?, ?, ?, ?)",
            ((content, frame.number, frame.time, *frame.size) for frame in frames),
        )
        store.execute_many(
            "INSERT INTO detections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (
                    *(content, number, position, d.track, d.score, d.score, *d.box),
                    *(json.dumps(d.votes), d.area, d.length, _pack_outline(d.outline)),
                    d.appearance,
                )
                for number, position, d in detections
            ),
        )
        store.execute_many("INSERT INTO crops VALUES (?, ?, ?, ?)", crops)
        store.execute_many(
            """DELETE FROM crops WHERE rowid IN (
                SELECT rowid FROM crops WHERE content = ? AND track = ?
                ORDER BY frame DESC LIMIT -1 OFFSET ?)""",
            ((content, track, _CROPS_PER_TRACK) for _, track, _, _ in crops),
        )
        store.execute_many(
            "REPLACE INTO masks VALUES (?, ?)",
            ((content, frame.mask) for frame in frames if frame.mask),
        )


def stored_frames(store: Store, content: str) -> Iterator[Frame]:
    """The frames that are stored so far, with boxes, votes and tracks but no outlines or crops."""
    for number, time, height, width in store.query(
        "SELECT frame, time, height, width FROM frames WHERE content = ? ORDER BY frame", content
    ):
        rows = store.query(
            """SELECT track, votes, appearance, x, y, w, h FROM detections
            WHERE content = ? AND frame = ? ORDER BY position""",
            *(content, number),
        )
        detections = [
            Detection(box, json.loads(votes), track=track, appearance=appearance)
            for track, votes, appearance, *box in rows
        ]
        yield Frame(number, time, (height, width), detections)


def finish(
    store: Store, content: str, is_video: bool, rescore: Callable[..., np.ndarray] = final_scores
) -> None:
    """Sums up the tracks of a file whose frames are all stored, and sets the final scores."""
    lengths: collections.Counter[int] = collections.Counter()
    totals: dict[int, float] = collections.defaultdict(float)
    votes: dict[int, dict[int, float]] = collections.defaultdict(dict)
    frame_count, last_time = 0, 0.0
    for frame in stored_frames(store, content):
        frame_count += 1
        last_time = frame.time
        for detection in frame.detections:
            lengths[detection.track] += 1
            totals[detection.track] += detection.score
            own_votes = votes[detection.track]
            for label, score in detection.votes:
                own_votes[int(label)] = own_votes.get(int(label), 0) + score
    interval = last_time / max(frame_count - 1, 1)
    seconds = last_time + interval

    found, frames = read_boxes(store, content), read_frame_times(store, content)
    times = frames["time"][np.searchsorted(frames["frame"], found["frame"])]
    scores = [round(x, 4) for x in rescore(found, times, interval, seconds).tolist()]
    positions = np.arange(len(found)) - np.searchsorted(found["frame"], found["frame"])
    with store.transaction():
        store.execute_many(
            "UPDATE detections SET score = ? WHERE content = ? AND frame = ? AND position = ?",
            zip(scores, itertools.repeat(content), found["frame"].tolist(), positions.tolist()),
        )
        store.execute_many(
            "INSERT INTO tracks VALUES (?, ?, ?, ?, ?)",
            (
                (
                    content,
                    track,
                    max(votes[track], key=votes[track].__getitem__),
                    n,
                    totals[track] / n,
                )
                for track, n in lengths.items()
            ),
        )
        store.query(
            "INSERT INTO results VALUES (?, ?, ?, ?, ?)",
            *(content, is_video, seconds, interval, len(lengths)),
        )


def is_finished(store: Store, content: str | None) -> bool:
    return bool(store.query("SELECT 1 FROM results WHERE content = ?", content))


def _progress(store: Store, content: str) -> tuple[bool, int]:
    frames = store.value("SELECT count(*) FROM frames WHERE content = ?", content)
    return is_finished(store, content), frames


def _copy_rows(source: Store, target: Store, table: str, content: str) -> None:
    rows = source.connection.execute(f"SELECT * FROM {table} WHERE content = ?", (content,))
    target.query(f"DELETE FROM {table} WHERE content = ?", content)
    target.execute_many(
        f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows
    )


def copy_result(source: Store, target: Store, content: str) -> None:
    """Copies all that `source` has of one content, unless `target` has got as far with it."""
    if is_finished(target, content) or _progress(source, content) <= _progress(target, content):
        return
    with target.transaction():
        for table in _RESULT_TABLES:
            _copy_rows(source, target, table, content)


def replace_all(source: Store, target: Store) -> None:
    """Replaces all results by those of `source`, and drops what was derived from the old ones."""
    with target.transaction():
        for table in (*_RESULT_TABLES, "embeddings", "guesses"):
            target.query(f"DELETE FROM {table}")
        for (content,) in source.query("SELECT content FROM results"):
            copy_result(source, target, content)


def read_frame_times(store: Store, content: str) -> np.ndarray:
    """A structured array with the `frame` number and `time` of each sampled frame, in order."""
    rows = store.query("SELECT frame, time FROM frames WHERE content = ? ORDER BY frame", content)
    return np.array(rows, _FRAME_DTYPE)


def read_boxes(store: Store, content: str, first: int = 0, last: int = _LAST_FRAME) -> np.ndarray:
    """A structured array of each detection's `frame`, `track`, `score`, `model_score` and `box`.

    It is all that counting needs, and is several times quicker to read than `read_frames`.
    """
    rows = store.connection.execute(
        """SELECT frame, track, score, model_score, x, y, w, h FROM detections
        WHERE content = ? AND frame BETWEEN ? AND ? ORDER BY frame, position""",
        (content, first, last),
    )
    flat = np.fromiter(rows, [*_SCORE_FIELDS, *((name, float) for name in "xywh")])
    return flat.view([*_SCORE_FIELDS, ("box", float, 4)])


def read_frames(
    store: Store,
    content: str,
    min_score: float = -1,
    outlines: bool = True,
    first: int = 0,
    last: int = _LAST_FRAME,
) -> Iterator[FrameInstances]:
    """The sampled frames numbered `first` to `last`, each with its detections, best first.

    Args:
        store: the survey.
        content: the digest of the file.
        min_score: only detections whose final score is over this are read.
        outlines: whether to read outlines, areas and lengths, if the model gave them.
        first: the first frame's number.
        last: the last frame's number. One frame is found by index, however long the file is.

    Yields:
        Frames whose `track_ids` count from 0, and whose `labels` are their tracks' classes.
    """
    frames = store.query(
        """SELECT frame, time, height, width FROM frames
        WHERE content = ? AND frame BETWEEN ? AND ? ORDER BY frame""",
        *(content, first, last),
    )
    for batch in itertools.batched(frames, _FRAMES_PER_QUERY):  # noqa: B911
        rows = store.query(
            f"""SELECT frame, track, class, score, x, y, w, h, area, length,
                {"outline" if outlines else "NULL"}
            FROM detections CROSS JOIN tracks USING (content, track)
            WHERE content = ? AND frame BETWEEN ? AND ? AND score > ?
            ORDER BY frame, score DESC, position""",
            *(content, batch[0][0], batch[-1][0], min_score),
        )
        values = np.array([row[:-1] for row in rows], float).reshape(-1, 10)
        numbers, tracks, labels = values[:, :3].astype(np.int64).T
        is_outlined = bool(rows) and rows[0][-1] is not None
        polygons = _unpack_outlines([row[-1] for row in rows]) if is_outlined else []
        ends = np.searchsorted(numbers, [frame[0] for frame in batch], "right").tolist()
        for (number, time, *size), start, end in zip(batch, [0, *ends], ends, strict=False):
            own = slice(start, end)
            instances = Instances(
                boxes=values[own, 4:8],
                scores=values[own, 3],
                labels=labels[own],
                outlines=polygons[own] if is_outlined else None,
                areas=values[own, 8] if is_outlined else None,
                lengths=values[own, 9] if is_outlined else None,
                track_ids=tracks[own],
            )
            yield FrameInstances(number, time, tuple(size), instances)


def has_outlines(store: Store) -> bool:
    """Whether the survey's model outlines its fish."""
    return bool(store.value("SELECT outline NOT NULL FROM detections LIMIT 1"))


def read_track(store: Store, content: str, track: int) -> list[tuple[int, float, list[float]]]:
    """The frame, final score and box of each detection of one track, in order."""
    rows = store.query(
        """SELECT frame, score, x, y, w, h FROM detections INDEXED BY detections_by_track
        WHERE content = ? AND track = ? ORDER BY frame""",
        *(content, track),
    )
    return [(frame, score, box) for frame, score, *box in rows]


def read_track_classes(store: Store, content: str) -> list[int]:
    """The model's class for each track, in order."""
    rows = store.query("SELECT class FROM tracks WHERE content = ? ORDER BY track", content)
    return [index for (index,) in rows]


def read_track_extents(store: Store, content: str) -> dict[int, tuple[int, float]]:
    """For each track, its number of detections and the area of its largest box."""
    query = "SELECT track, count(*), max(w * h) FROM detections WHERE content = ? GROUP BY track"
    return {track: (frames, area) for track, frames, area in store.query(query, content)}


def read_track_class(store: Store, content: str, track: int) -> int:
    return store.value("SELECT class FROM tracks WHERE content = ? AND track = ?", content, track)


def tracks_with_crops(store: Store, content: str, min_side: float) -> list[int]:
    """The tracks that have a crop of a box whose longer side is at least `min_side`."""
    rows = store.query(
        """SELECT DISTINCT track FROM crops CROSS JOIN detections USING (content, frame, track)
        WHERE content = ? AND max(w, h) >= ? ORDER BY 1""",
        *(content, min_side),
    )
    return [track for (track,) in rows]


def read_crops(store: Store, content: str, track: int) -> list[bytes]:
    """The JPEG crops of a track, best first. A track that was always faint has none."""
    rows = store.query(
        "SELECT jpeg FROM crops WHERE content = ? AND track = ? ORDER BY frame DESC", content, track
    )
    return [jpeg for (jpeg,) in rows]


def read_crop_frames(store: Store, content: str, track: int) -> list[int]:
    """The frame of each of `read_crops`."""
    query = "SELECT frame FROM crops WHERE content = ? AND track = ? ORDER BY frame DESC"
    return [frame for (frame,) in store.query(query, content, track)]


def read_mask(store: Store, content: str) -> bytes | None:
    """The PNG mask of a still, if the model gives masks."""
    return store.value("SELECT png FROM masks WHERE content = ?", content)
