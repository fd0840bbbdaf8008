"""Sampling a fixed budget of varied training frames from any amount of pictures and video."""

import concurrent.futures
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from fishjax.data.frames import Frame, Split
from fishjax.data.layouts import in_empty_folder
from fishjax.errors import InputError
from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.media.files import digest
from fishjax.media.plates import PLATE_WINDOW, PlatedFrame, motion, persistent_motion, with_plates
from fishjax.progress import log, progress
from fishjax.sequences import evenly_spaced

_MAX_CLIPS = 60  # Over all videos. A clip is `PLATE_WINDOW` frames long, and has one plate.
_MAX_FRAMES_PER_CLIP = 50  # More would be near duplicates.
_MAX_SIDE = 1344
_NEXT_SECONDS = 0.2
_CANDIDATES_PER_FRAME, _MIN_CANDIDATES = 3, 25


def _clip_starts(headers: dict[str, video.VideoHeader]) -> list[tuple[str, Fraction]]:
    """Each clip's file and start. Every file has one before any has two; longer files have more."""
    by_video = []
    for name, header in headers.items():
        count = min(max((header.frames or 0) // PLATE_WINDOW, 1), _MAX_CLIPS)
        starts = [Fraction(header.seconds) * i / count for i in range(count)]
        by_video.append([(name, start) for start in starts])
    firsts = evenly_spaced([found[0] for found in by_video], _MAX_CLIPS)
    others = evenly_spaced([x for found in by_video for x in found[1:]], _MAX_CLIPS - len(firsts))
    return sorted(firsts + others)


def _jpeg_reader(image: images.Rgb) -> Callable[[], bytes]:
    return functools.partial(bytes, images.encode_image(image, ".jpg"))


def _select_frames(
    frames: list[PlatedFrame], activity: list[float], count: int
) -> list[PlatedFrame]:
    """One frame from each of `count` spans: that with most motion, or in every third the middle."""
    spans = [span for span in np.array_split(range(len(frames)), count) if len(span)]
    return [
        frames[span[len(span) // 2] if index % 3 == 1 else max(span, key=activity.__getitem__)]
        for index, span in enumerate(spans)
    ]


def _from_video(name: str, path: Path, start: Fraction, count: int, rate: Fraction) -> list[Frame]:
    gap = max(round(_NEXT_SECONDS * rate), 1)
    stride = max(PLATE_WINDOW // max(_CANDIDATES_PER_FRAME * count, _MIN_CANDIDATES), 1)
    with contextlib.closing(video.read_frames_from(path, start)) as decoded:
        clip = itertools.islice(decoded, PLATE_WINDOW)
        kept = with_plates(clip, lambda f: f.number % stride in (0, gap % stride), _MAX_SIDE)
        by_number = {frame.number: frame for frame in kept}
    candidates = [frame for number, frame in by_number.items() if number % stride == 0]
    moved = {f.number: motion(f.image, f.plate) for f in candidates if f.plate is not None}
    activity = [0.0] * len(candidates)
    extras: dict[str, Any] = {}
    if moved:
        persistent = persistent_motion(moved.values())
        activity = [float(np.mean(moved.get(f.number, False) & ~persistent)) for f in candidates]
        plate = next(frame.plate for frame in candidates if frame.plate is not None)
        extras = {"read_plate": _jpeg_reader(plate), "persistent_motion": persistent}
    return [
        Frame(
            f"{name}/{float(frame.time):.4f}",
            _jpeg_reader(frame.image),
            empty=in_empty_folder(name),
            video=name,
            read_next=(later := by_number.get(frame.number + gap)) and _jpeg_reader(later.image),
            **extras if frame.number in moved else {},
        )
        for frame in _select_frames(candidates, activity, count)
    ]


def _from_still(name: str, path: Path) -> list[Frame]:
    images.decode_image(path.read_bytes(), path, longest=8)
    return [Frame(name, path.read_bytes, empty=in_empty_folder(name))]


def sample(files: dict[str, Path], most: int, tolerant: bool) -> Split:
    """About `most` frames of video, and up to `most` stills of each kind: empty, and the rest.

    If `tolerant`, a file that cannot be read is skipped with a warning.
    """

    @contextlib.contextmanager
    def skip_if_tolerant() -> Iterator[None]:
        try:
            yield
        except (InputError, PermissionError) as error:
            if not tolerant:
                raise
            log.warning("Not learned from: %s", error)

    headers, stills = {}, [name for name in files if not is_video(files[name])]
    for name in (name for name, path in files.items() if is_video(path)):
        with skip_if_tolerant():
            headers[name] = video.read_header(files[name])
    clips = _clip_starts(headers)
    count = min(max(most // max(len(clips), 1), 1), _MAX_FRAMES_PER_CLIP)
    kinds = ([name for name in stills if in_empty_folder(name) == empty] for empty in (True, False))
    chosen = sorted(name for kind in kinds for name in evenly_spaced(kind, 2 * most))
    frames = []
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        jobs = [threads.submit(_from_still, name, files[name]) for name in chosen]
        jobs += [
            threads.submit(_from_video, name, files[name], start, count, headers[name].rate)
            for name, start in clips
        ]
        for job in progress(jobs, "Sampling"):
            with skip_if_tolerant():
                frames += job.result()
    if not frames:
        raise InputError("None of the files can be read, so there is nothing to learn from.")
    return Split(frames, digest(*(digest(frame.name, frame.read_image(), b"") for frame in frames)))
