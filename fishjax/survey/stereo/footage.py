"""Reading the frames that two cameras took at the same moment."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.media.images import Rgb
from fishjax.survey.stereo.rectification import Size

_MIN_SEEK = 1.5  # Seconds. A frame that is further ahead is sought, and not decoded up to.


class Chapter(NamedTuple):
    """One file of a camera's recording. `start` is the length of the files before it."""

    name: str
    path: Path
    start: float = 0
    seconds: float = 0
    frame_seconds: float = 0


class Moment(NamedTuple):
    """A time in a file. It is a little early, so that the next frame is the nearest one."""

    chapter: Chapter
    time: float

    @property
    def frame(self) -> int:
        """The number of that frame, at a steady frame rate."""
        return math.ceil(self.time / (self.chapter.frame_seconds or 1))


def read_chapters(files: dict[str, Path]) -> list[Chapter]:
    """The files of one recording, which are given in order by name."""
    chapters, start = [], 0.0
    for name, path in files.items():
        if not is_video(path):
            chapters.append(Chapter(name, path))
            continue
        rate, seconds, _ = video.read_header(path)
        seconds = seconds or float(sum(1 for _ in video.read_frames(path)) / rate)
        chapters.append(Chapter(name, path, start, seconds, float(1 / rate)))
        start += seconds
    return chapters


def locate(chapters: Sequence[Chapter], time: float) -> Moment | None:
    """Where a time of the recording is, if the camera was running then."""
    for chapter in chapters:
        own = time - chapter.start - chapter.frame_seconds / 2
        last = chapter.seconds - chapter.frame_seconds
        if not is_video(chapter.path) or -chapter.frame_seconds <= own <= last:
            return Moment(chapter, max(own, 0))
    return None


def _bursts(moments: Iterable[Moment]) -> list[list[Moment]]:
    bursts: list[list[Moment]] = []
    for before, moment in itertools.pairwise([None, *moments]):
        assert moment
        if not before or before.chapter != moment.chapter or moment.time > before.time + _MIN_SEEK:
            bursts.append([])
        bursts[-1].append(moment)
    return bursts


def read_moments(moments: Iterable[Moment]) -> Iterator[tuple[int, Rgb]]:
    """The number and the picture of the frame at each moment."""
    for burst in _bursts(moments):
        path = burst[0].chapter.path
        if is_video(path):
            for frame in video.read_frames_at(path, [moment.time for moment in burst]):
                yield frame.number, frame.image()
        else:
            yield from itertools.repeat(
                (0, images.decode_image(path.read_bytes(), path)), len(burst)
            )


def read_size(path: Path) -> Size:
    if is_video(path):
        return next(video.read_frames(path)).size
    return images.image_size(path.read_bytes(), path)


def spread_pairs(
    left: Sequence[Chapter], right: Sequence[Chapter], offset: float, count: int
) -> Iterator[tuple[Rgb, Rgb]]:
    """Up to `count` pairs of pictures, spread evenly over the time that both cameras ran."""
    start = max(0, -offset)
    end = min(left[-1].start + left[-1].seconds, right[-1].start + right[-1].seconds - offset)
    step = left[0].frame_seconds or 1
    times = {step * round((start + (end - start) * (i + 0.5) / count) / step) for i in range(count)}
    located = [(locate(left, time), locate(right, time + offset)) for time in sorted(times)]
    both = [(ours, theirs) for ours, theirs in located if ours and theirs]
    streams = (read_moments([pair[side] for pair in both]) for side in (0, 1))
    for (_, ours), (_, theirs) in zip(*streams, strict=True):
        yield ours, theirs
