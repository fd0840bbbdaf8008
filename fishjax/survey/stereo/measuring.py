"""The slow half of stereo: finding the points of each track's fish in a few frames of both views.

Nothing here depends on the threshold, the names or the edits, so those can change later.
"""

import collections
import functools
import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from fishjax.errors import InputError
from fishjax.media.images import Rgb
from fishjax.ops.stereo import Rig, Segment
from fishjax.progress import progress
from fishjax.structures import Polygon
from fishjax.survey.stereo import checks, footage, landmarks, records
from fishjax.survey.stereo.matching import Affine, UnmeasurableError, match_fish, refine, transform
from fishjax.survey.stereo.records import Measurement, StereoPair
from fishjax.survey.stereo.rectification import Rectifier, Size
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile
from fishjax.threads import prefetch, threaded_map

MIN_SCORE = 0.2  # A fish with a lower score is not measured.

_MIN_AREA = 200  # Pixels: a fish of about 30 by 9.
_MAX_AREA_RATIO = 2.2  # Between the model's outline and the one that is measured on.
_EDGE_PIXELS = 2
_CUT = "cut by the edge of the picture"
_BURST_SECONDS = 0.6  # Frames are decoded in bursts, since a seek is slow.
_GOOD_SHARE = 0.8  # Of a track's best quality, for a burst to be good enough for that track.
_FRAMES_PER_TRACK = 3
_SURE_SCORE = 0.5  # A track that never reaches it seldom counts, and is measured in one frame.
_MAX_ANGLE = 45  # Degrees from side-on.
_MAX_PRECISION = 0.1  # Of the length, which is the limit that CheckEM sets.


class _Candidate(NamedTuple):
    quality: float
    frame: int
    time: float
    track: int
    score: float


def _area(outline: Polygon) -> float:
    return cv2.contourArea(outline.astype(np.float32))


def _touches_edge(outline: Polygon, size: Size) -> bool:
    return not np.all(
        (outline >= _EDGE_PIXELS) & (outline <= np.subtract(size[::-1], _EDGE_PIXELS))
    )


def _why_unfit(outline: Polygon | None, size: Size) -> str | None:
    if outline is None:
        return "the model gives no outlines"
    if len(outline) < 3 or _area(outline) < _MIN_AREA:
        return "too small in the picture"
    return _CUT if _touches_edge(outline, size) else None


def _candidates(store: Store, pair: StereoPair) -> tuple[list[_Candidate], list[Measurement]]:
    """The detections that may be measurable, and the reason for each track that has none."""
    candidates, refused = [], {}
    for number, time, size, fish in results.read_frames(store, pair.content, MIN_SCORE):
        assert fish.track_ids is not None
        unseen = None if pair.right_moment(time) else "the right camera was not running"
        for index, track in enumerate(fish.track_ids.tolist()):
            outline = fish.outlines[index] if fish.outlines else None
            if reason := unseen or _why_unfit(outline, size):
                refused[track] = Measurement(number, track, reason=reason)
            elif outline is not None:
                quality = fish.scores[index] * landmarks.side_on_quality(outline)
                candidates.append(_Candidate(quality, number, time, track, fish.scores[index]))
    possible = {candidate.track for candidate in candidates}
    return candidates, [one for track, one in refused.items() if track not in possible]


def _cover(good: dict[int, set[int]]) -> set[int]:
    """Few bursts that together are good for all tracks, by greedy set cover."""
    queue = sorted((-len(tracks), burst) for burst, tracks in good.items())
    chosen: set[int] = set()
    covered: set[int] = set()
    while queue:
        gain, burst = heapq.heappop(queue)
        new = good[burst] - covered
        if len(new) == -gain:
            chosen.add(burst)
            covered |= new
        elif new:
            heapq.heappush(queue, (-len(new), burst))
    return chosen


def _choose(candidates: list[_Candidate]) -> list[_Candidate]:
    """The best few detections of each track, in as few parts of the video as will serve."""
    by_track = collections.defaultdict(list)
    for candidate in sorted(candidates, reverse=True):
        by_track[candidate.track].append(candidate)
    good = collections.defaultdict(set)
    for track, own in by_track.items():
        for candidate in (one for one in own if one.quality >= _GOOD_SHARE * own[0].quality):
            good[int(candidate.time / _BURST_SECONDS)].add(track)
    bursts = _cover(good)
    chosen = []
    for own in by_track.values():
        decoded = [one for one in own if int(one.time / _BURST_SECONDS) in bursts]
        is_sure = any(one.score > _SURE_SCORE for one in own)
        chosen += decoded[: _FRAMES_PER_TRACK if is_sure else 1]
    return chosen


def _check_pose(segment: Segment) -> None:
    snout, tail = segment.points
    depth = abs((snout - tail) @ (snout + tail)) / (2 * segment.range_mm)
    if not depth < segment.length_mm * np.sin(np.radians(_MAX_ANGLE)):
        raise UnmeasurableError("not side-on")
    if min(snout[2], tail[2]) <= 0 or segment.precision_mm > _MAX_PRECISION * segment.length_mm:
        raise UnmeasurableError("too far away for a precise length")


def _check_in_view(rectifier: Rectifier, outline: Polygon, warp: Affine) -> None:
    if _touches_edge(rectifier.to_source(0, outline), rectifier.sizes[0]):
        raise UnmeasurableError(_CUT)
    if _touches_edge(rectifier.to_source(1, transform(warp, outline)), rectifier.sizes[1]):
        raise UnmeasurableError("cut by the edge of the right picture")


def find_points(rectifier: Rectifier, left: Rgb, right: Rgb, outline: Polygon) -> np.ndarray:
    """The snout, the tail's base and its fork in both source pictures, as a (2, 3, 2) array.

    `left` and `right` are rectified, and `outline` is in the left source picture. A fish that is
    in doubt raises `UnmeasurableError`.
    """
    rectified = rectifier.from_source(0, outline - 0.5)
    if not np.all((rectified > 0) & (rectified < rectifier.size[::-1])):
        raise UnmeasurableError(_CUT)
    match = match_fish(left, right, rectified, checks.ROW_TOLERANCE * rectifier.focal)
    _check_in_view(rectifier, rectified, match.warp)
    found, closer = landmarks.find_landmarks(left, right, rectified, match.warp)
    if not 1 / _MAX_AREA_RATIO < _area(closer) / _area(rectified) < _MAX_AREA_RATIO:
        raise UnmeasurableError("its outline is not clear")
    if (refined := refine(left, right, closer, match.warp)).correlation:
        match = refined
    _check_in_view(rectifier, closer, match.warp)
    ours = rectifier.to_source(0, found)
    theirs = rectifier.to_source(1, transform(match.warp, found))
    _check_pose(rectifier.rig.measure(ours[:2], theirs[:2]))
    return np.stack([ours, theirs]).round(2)


@functools.lru_cache(maxsize=1)
def _rectifier(rig: str, sizes: tuple[Size, Size]) -> Rectifier:
    checks.check_sizes(Rig.from_json(rig), sizes)
    return Rectifier(Rig.from_json(rig), sizes)


def _measure_frames(
    store: Store, file: SurveyFile, pair: StereoPair, chosen: Iterable[_Candidate]
) -> Iterator[list[Measurement]]:
    tracks = collections.defaultdict(set)
    for candidate in chosen:
        tracks[candidate.frame, candidate.time].add(candidate.track)
    frames = sorted(tracks)
    ours = [footage.Moment(footage.Chapter(file.name, file.path), time) for _, time in frames]
    theirs = [moment for _, time in frames if (moment := pair.right_moment(time))]

    def outlines(number: int, time: float) -> dict[int, Polygon]:
        (frame,) = results.read_frames(store, pair.content, MIN_SCORE, True, number, number)
        fish = frame.instances
        assert fish.track_ids is not None and fish.outlines
        by_track = dict(zip(fish.track_ids.tolist(), fish.outlines, strict=True))
        return {track: by_track[track] for track in tracks[number, time]}

    def measure(job: tuple) -> list[Measurement]:
        (number, _), fish, moment, (_, left), (right_frame, right) = job
        rectifier = _rectifier(pair.rig.to_json(), (left.shape[:2], right.shape[:2]))
        views = rectifier.rectify(0, left), rectifier.rectify(1, right)
        place = pair.chapters.index(moment.chapter), right_frame
        measured = []
        for track, outline in fish.items():
            try:
                points = find_points(rectifier, *views, outline)
                measured.append(Measurement(number, track, *place, points))
            except UnmeasurableError as error:
                measured.append(Measurement(number, track, *place, reason=str(error)))
        return measured

    pictures = (prefetch(footage.read_moments(moments), 2) for moments in (ours, theirs))
    jobs = zip(frames, (outlines(*frame) for frame in frames), theirs, *pictures, strict=True)
    yield from progress(threaded_map(measure, jobs), f"Measuring {file.name}", len(frames))


def measure_file(store: Store, file: SurveyFile, pair: StereoPair) -> None:
    """Stores the measurements of a file, from where an earlier run stopped."""
    candidates, refused = _candidates(store, pair)
    done = {(one.frame, one.track) for one in records.read_measurements(store, pair.content)}
    chosen = [one for one in _choose(candidates) if (one.frame, one.track) not in done]
    for measured in _measure_frames(store, file, pair, chosen):
        records.add_measurements(store, pair.content, measured)
    with store.transaction():
        records.add_measurements(store, pair.content, refused)
        records.save_pair(store, pair._replace(is_measured=True))


def measure_files(store: Store, files: Iterable[SurveyFile]) -> dict[str, str]:
    """Measures each file that has a new stereo pair, and returns why any failed, by name."""
    problems = {}
    for file in progress(files, "Stereo"):
        pair = records.read_pair(store, file.content)
        if not pair or pair.problem or pair.is_measured:
            continue
        try:
            measure_file(store, file, pair)
        except (InputError, FileNotFoundError, PermissionError) as error:
            problems[file.name] = str(error)
            records.save_pair(store, pair._replace(problem=str(error)))
    return problems
