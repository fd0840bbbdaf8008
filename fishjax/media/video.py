"""Reading and writing video as a stream, with the source's own frame numbers and times."""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from fishjax.errors import InputError
from fishjax.media import containers, display
from fishjax.media.containers import open_video, to_fraction
from fishjax.media.files import atomic_path
from fishjax.media.images import Rgb
from fishjax.media.truncation import is_truncated
from fishjax.progress import log

_OUTPUT_TIME_BASE = Fraction(1, 90_000)
_TIME_TOLERANCE = Fraction(1, 10**6)  # Seconds that a time may lose as a float.
_MAX_SHORTFALL = 0.5  # Seconds by which a whole file may end before its header says.
_MIN_SEEK = 4  # Seconds. Decoding less than this is quicker than a seek.
_MAX_DAMAGED = 0.1  # The share of lost frames over which a video counts as corrupt.


class VideoFrame(NamedTuple):
    """A decoded frame. It is converted to RGB only on request, since most are never used."""

    number: int  # From 0.
    time: Fraction  # Seconds since the first frame.
    frame: av.VideoFrame
    neighbours: tuple[av.VideoFrame, av.VideoFrame] | None = None  # Only if it is interlaced.

    @property
    def size(self) -> tuple[int, int]:
        """The upright (height, width)."""
        stored = self.frame.height, self.frame.width
        return stored[::-1] if display.orientation(self.frame)[0] else stored

    def image(self, longest: int = 1 << 16) -> Rgb:
        """The picture as a player shows it, with no side over `longest`."""
        frame = self.frame
        if self.neighbours:
            frame = display.deinterlace([self.neighbours[0], frame, self.neighbours[1]])
        pixels = display.to_rgb(frame, longest / max(frame.height, frame.width))
        is_transposed, row_step, column_step = display.orientation(self.frame)
        if is_transposed:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(pixels[::row_step, ::column_step])


class VideoHeader(NamedTuple):
    """A video's frame rate, length and pixel aspect ratio."""

    rate: Fraction
    seconds: float = 0  # 0 if it is unknown.
    pixel_shape: Fraction = Fraction(1)  # Width over height. Camcorders store pixels that are wide.

    @property
    def frames(self) -> int | None:
        return math.ceil(self.rate * self.seconds) or None


def read_header(path: Path) -> VideoHeader:
    with open_video(path) as (container, stream):
        seconds, ticks = (container.duration or 0) / av.time_base, stream.duration
        if index := containers.packet_index(container, stream):
            ticks = index.duration
        elif ticks and container.format.name == "avi":
            # FFmpeg shortens the duration of a cut AVI to match, but not its count of frames.
            ticks = max(ticks, stream.frames)
        if ticks:
            seconds = float(ticks * to_fraction(stream.time_base))
        pixel_shape = to_fraction(stream.sample_aspect_ratio or 1)
        return VideoHeader(containers.frame_rate(stream), seconds, pixel_shape)


def _with_neighbours(frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
    """The frames, with each interlaced one given those on either side for the deinterlacer."""
    previous = None
    for current, following in itertools.pairwise(itertools.chain(frames, [None])):
        assert current
        neighbours = (previous or current).frame, (following or current).frame
        yield current._replace(neighbours=neighbours) if current.frame.interlaced_frame else current
        previous = current


def read_frames(path: Path) -> Iterator[VideoFrame]:
    """Every frame. A cut or corrupt file raises `InputError`; a few lost frames are a warning."""
    rate, stated_seconds, _ = read_header(path)
    number = damaged = 0
    end = Fraction(0)

    def decode(container: InputContainer, stream: av.VideoStream) -> Iterator[VideoFrame]:
        nonlocal number, damaged, end
        first, time, tick = None, -1 / rate, to_fraction(stream.time_base)
        field = containers.timestamp_field(container, stream)
        for packet in containers.read_packets(container, stream):
            if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, (start + (packet.duration or 0)) * to_fraction(packet.time_base))
            try:
                frames = stream.decode(packet) if packet.stream_index == stream.index else []
            except av.FFmpegError:
                frames, number, damaged = [], number + 1, damaged + 1
            for frame in frames:
                timestamp = getattr(frame, field)
                if first is not None and timestamp is not None:
                    time = (timestamp - first) * tick
                else:
                    time += 1 / rate
                    first = first if timestamp is None else timestamp - round(time / tick)
                yield VideoFrame(number, time, frame)
                number += 1

    with open_video(path) as (container, stream):
        stream.cctx.thread_type = "SLICE"  # Frame threads report errors late, or never.
        yield from _with_neighbours(decode(container, stream))
    if number == damaged or damaged > max(_MAX_DAMAGED * number, 2):
        raise InputError(f"{path} is corrupt: only {number - damaged} of its frames decode.")
    if end + 1 / rate < stated_seconds - _MAX_SHORTFALL:
        raise InputError(
            f"{path} is cut short: it ends at {float(end):.1f} of {stated_seconds:.1f} s."
        )
    if is_truncated(path):
        raise InputError(f"{path} is cut short: its data breaks off after {number} frames.")
    if damaged:
        log.warning("%s: %d damaged frames of %d were left out.", path, damaged, number)


def _decode(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in containers.read_packets(container, stream):
        with contextlib.suppress(av.FFmpegError):
            yield from stream.decode(packet) if packet.stream_index == stream.index else ()


def _frames_after_seek(path: Path, target: Fraction) -> Generator[VideoFrame]:
    """The frames from a key frame near `target` on, or none if the file cannot seek."""
    with open_video(path) as (container, stream):
        rate, tick, time = containers.frame_rate(stream), to_fraction(stream.time_base), None
        field = containers.timestamp_field(container, stream)
        opening = next(_decode(container, stream), None)
        if not opening or (first := getattr(opening, field)) is None:
            return
        try:
            containers.seek(container, stream, first, int(target / tick))
        except av.FFmpegError:
            return
        for frame in _decode(container, stream):
            timestamp = getattr(frame, field)
            if timestamp is not None and (time is not None or frame.key_frame):
                time = (timestamp - first) * tick
            elif time is not None:
                time += 1 / rate
            if time is not None:
                yield VideoFrame(round(time * rate), time, frame)


def read_frames_from(path: Path, start: Fraction) -> Generator[VideoFrame]:
    """The frames from a time on, found by seeking. Their numbers are estimated from their times."""
    # A seek may land after its target, so earlier targets are tried in turn.
    for target in (start - lead for lead in (0, 2, 20) if start > lead):
        with contextlib.closing(_frames_after_seek(path, target)) as frames:
            if not (landed := next(frames, None)):
                continue
            # The deinterlacer needs the frame before the first that is wanted.
            margin = 0 if landed.frame.interlaced_frame else 2 * _TIME_TOLERANCE
            if landed.time < start + margin:
                frames_on = _with_neighbours(itertools.chain([landed], frames))
                yield from (frame for frame in frames_on if frame.time >= start)
                return
    yield from (frame for frame in read_frames(path) if frame.time >= start)


def read_frames_at(path: Path, times: Iterable[float]) -> Generator[VideoFrame]:
    """The frame at each time, in seconds. It reads on to a near one, and seeks the others."""
    with contextlib.ExitStack() as opened:
        last = -math.inf
        for seconds in times:
            start = Fraction(seconds) - _TIME_TOLERANCE
            if not 0 < seconds - last < _MIN_SEEK:
                opened.close()
                later = opened.enter_context(contextlib.closing(read_frames_from(path, start)))
            if not (found := next((frame for frame in later if frame.time >= start), None)):
                raise InputError(f"{path} has no frame at {seconds:.2f} s. Has it changed?")
            last = float(found.time)
            yield found


def frame_sampler(fps: float) -> Callable[[VideoFrame], bool]:
    """A filter that passes the first frame in each 1/`fps` of a second, or all if `fps` is 0."""
    rate, last = Fraction(str(fps)), None

    def is_sampled(frame: VideoFrame) -> bool:
        nonlocal last
        before, last = last, math.floor(frame.time * rate)
        return not fps or last != before

    return is_sampled


def write_video(
    path: Path, frames: Iterable[tuple[Fraction, Rgb]], like: VideoHeader, keep_size: bool = False
) -> None:
    """Writes (time, image) pairs as H.264 in MP4: all of them, or no file.

    Browsers and phones play only 4:2:0, which needs even sides, so an odd side repeats its edge.
    With `keep_size`, such a video is 4:4:4 instead.
    """
    with atomic_path(path) as partial, av.open(str(partial.resolve()), "w", "mp4") as container:
        stream = container.add_stream("libx264", like.rate, {"crf": "18", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        codec, tick = stream.cctx, -1
        codec.sample_aspect_ratio = like.pixel_shape
        codec.time_base = _OUTPUT_TIME_BASE
        codec.colorspace = 6  # BT.601, which the conversion from RGB uses.
        for time, image in frames:
            odd = [side % 2 for side in image.shape[:2]]
            padded = image if keep_size else np.pad(image, [(0, n) for n in (*odd, 0)], "edge")
            if tick < 0:
                codec.height, codec.width = padded.shape[:2]
                codec.pix_fmt = "yuv444p" if keep_size and any(odd) else "yuv420p"
            frame = av.VideoFrame.from_ndarray(padded, "rgb24")
            frame.pts = tick = max(round(time / _OUTPUT_TIME_BASE), tick + 1)
            frame.time_base = _OUTPUT_TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
