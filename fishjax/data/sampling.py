"""Varied frames to learn from, out of any amount of pictures and video, within a fixed budget."""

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

_STRETCHES = 60  # Of video, over all files. Each gives one plate and some frames.
_FROM_EACH = 50  # The most frames of one stretch. More would be much alike.
_LONGEST = 1344
_SPARE, _LOOKS = 3, 25  # Frames that are looked at: for each that is kept, and at least.


def _stretches(headers: dict[str, video.VideoHeader]) -> list[tuple[str, Fraction]]:
    """Where each starts. Every file has one before any has two, and longer files have more."""
    offered = []
    for name, header in headers.items():
        count = min(max((header.frames or 0) // PLATE_WINDOW, 1), _STRETCHES)
        starts = [Fraction(header.seconds) * i / count for i in range(count)]
        offered.append([(name, start) for start in starts])
    firsts = evenly_spaced([found[0] for found in offered], _STRETCHES)
    others = evenly_spaced([x for found in offered for x in found[1:]], _STRETCHES - len(firsts))
    return sorted(firsts + others)


def _kept(image: images.Rgb) -> Callable[[], bytes]:
    return functools.partial(bytes, images.encode_image(image, ".jpg"))


def _chosen(frames: list[PlatedFrame], activity: list[float], count: int) -> list[PlatedFrame]:
    """From each of `count` spans of time the busiest frame, or from every third the middle one."""
    spans = [span for span in np.array_split(range(len(frames)), count) if len(span)]
    return [
        frames[span[len(span) // 2] if turn % 3 == 1 else max(span, key=activity.__getitem__)]
        for turn, span in enumerate(spans)
    ]


def _from_video(name: str, path: Path, start: Fraction, count: int) -> list[Frame]:
    every = max(PLATE_WINDOW // max(_SPARE * count, _LOOKS), 1)
    with contextlib.closing(video.read_frames_from(path, start)) as shots:
        stretch = itertools.islice(shots, PLATE_WINDOW)
        looked = list(with_plates(stretch, lambda shot: shot.number % every == 0, _LONGEST))
    moved = {f.number: motion(f.image, f.plate) for f in looked if f.plate is not None}
    activity = [0.0] * len(looked)
    extras: dict[str, Any] = {}
    if moved:
        usual = persistent_motion(moved.values())
        activity = [float(np.mean(moved.get(f.number, False) & ~usual)) for f in looked]
        plate = next(frame.plate for frame in looked if frame.plate is not None)
        extras = {"read_plate": _kept(plate), "restless": usual}
    return [
        Frame(
            f"{name}/{float(frame.time):.4f}",
            _kept(frame.image),
            empty=in_empty_folder(name),
            **extras if frame.number in moved else {},
        )
        for frame in _chosen(looked, activity, count)
    ]


def _from_still(name: str, path: Path) -> list[Frame]:
    images.decode_image(path.read_bytes(), path, longest=8)
    return [Frame(name, path.read_bytes, empty=in_empty_folder(name))]


def sample(files: dict[str, Path], most: int, tolerant: bool) -> Split:
    """About `most` frames of video, and up to `most` stills of each kind: empty, and the rest.

    If `tolerant`, a file that cannot be read is passed over.
    """

    @contextlib.contextmanager
    def guarded() -> Iterator[None]:
        try:
            yield
        except (InputError, PermissionError) as error:
            if not tolerant:
                raise
            log.warning("Not learned from: %s", error)

    headers, stills = {}, [name for name in files if not is_video(files[name])]
    for name in (name for name, path in files.items() if is_video(path)):
        with guarded():
            headers[name] = video.read_header(files[name])
    stretches = _stretches(headers)
    count = min(max(most // max(len(stretches), 1), 1), _FROM_EACH)
    kinds = ([name for name in stills if in_empty_folder(name) == empty] for empty in (True, False))
    chosen = sorted(name for kind in kinds for name in evenly_spaced(kind, 2 * most))
    frames = []
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        jobs = [threads.submit(_from_still, name, files[name]) for name in chosen]
        jobs += [threads.submit(_from_video, n, files[n], start, count) for n, start in stretches]
        for job in progress(jobs, "Sampling"):
            with guarded():
                frames += job.result()
    if not frames:
        raise InputError("None of the files can be read, so there is nothing to learn from.")
    return Split(frames, digest(*(digest(frame.name, frame.read_image(), b"") for frame in frames)))
