"""Reading and writing video as a stream, with the source's own frame numbers and times."""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from fishjax.errors import InputError
from fishjax.media.files import atomic_path
from fishjax.media.images import Rgb
from fishjax.progress import log

_TICK = Fraction(1, 90_000)
_SLACK = Fraction(1, 10**6)  # Seconds that a time may lose as a float.
_SHORTFALL = 0.5  # Seconds by which a whole file may end before its header says.
_NEAR = 4  # Seconds of video that decode sooner than a seek from the last key frame.
_MOST_DAMAGED = 0.1  # The share of lost pictures over which a video counts as corrupt.
_LOCAL = {"protocol_whitelist": "file"}  # A file can be a playlist, which names places to fetch.
# FFmpeg draws text as pictures, follows playlists, and shows the thumbnail of a TIFF-based RAW.
_NOT_VIDEO_FORMATS = ("tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash", "tiff_pipe")


class VideoFrame(NamedTuple):
    """A decoded frame. Most are never turned into RGB."""

    number: int  # From 0.
    time: Fraction  # Seconds since the first frame.
    frame: av.VideoFrame

    @property
    def size(self) -> tuple[int, int]:
        """The upright (height, width)."""
        stored = self.frame.height, self.frame.width
        return stored[::-1] if round(self.frame.rotation / 90) % 2 else stored

    def image(self, longest: int = 1 << 16) -> Rgb:
        """Upright, as a player shows it, with no side over `longest`."""
        scale = min(longest / max(self.size), 1)
        width, height = (max(round(s * scale), 1) for s in (self.frame.width, self.frame.height))
        how: dict[str, Any] = (
            {"width": width, "height": height, "interpolation": "AREA"} if scale < 1 else {}
        )
        pixels = self.frame.to_ndarray(format="rgb24", **how)
        return np.ascontiguousarray(np.rot90(pixels, round(self.frame.rotation / 90)))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with av.open(str(path.resolve()), options=_LOCAL) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise InputError(f"{path} has no video track.")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a video, or is damaged: {error.strerror}") from error


def can_decode(path: Path) -> bool:
    """Whether FFmpeg finds camera frames in a file, and not text, a playlist or cover art."""
    if not path.is_file():
        return False
    with contextlib.suppress(InputError, OSError), _opened(path) as (container, stream):
        is_cover = stream.disposition & av.stream.Disposition.attached_pic
        if container.format.name not in _NOT_VIDEO_FORMATS and not is_cover:
            return stream.cctx is not None and stream.cctx.width > 0
    return False


class VideoHeader(NamedTuple):
    """What a video says of itself."""

    rate: Fraction
    seconds: float = 0  # 0 where it does not say.
    pixel_shape: Fraction = Fraction(1)  # Width over height. Camcorders store pixels that are wide.

    @property
    def frames(self) -> int | None:
        return math.ceil(self.rate * self.seconds) or None


def _exact(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)


def read_header(path: Path) -> VideoHeader:
    with _opened(path) as (container, stream):
        seconds = (container.duration or 0) / av.time_base
        if stream.duration:
            # FFmpeg shortens the duration of a cut AVI to match, but not its count of frames.
            ticks = max(stream.duration, stream.frames * (container.format.name == "avi"))
            seconds = float(ticks * _exact(stream.time_base))
        rate = _exact(stream.guessed_rate or stream.average_rate or 25)
        return VideoHeader(rate, seconds, _exact(stream.sample_aspect_ratio or 1))


def read_frames(path: Path) -> Iterator[VideoFrame]:
    """Every frame. A cut or corrupt file raises `InputError`; a few lost pictures are a warning."""
    rate, promised, _ = read_header(path)
    number = damaged = 0
    first, end = None, Fraction(0)
    with _opened(path) as (container, stream):
        stream.cctx.thread_type = "SLICE"  # Frame threads report errors late, or never.
        # Where only the file has a length, that may be the length of its sound.
        for packet in container.demux(stream) if stream.duration else container.demux():
            if (at := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, (at + (packet.duration or 0)) * _exact(packet.time_base))
            try:
                frames = stream.decode(packet) if packet.stream_index == stream.index else []
            except av.FFmpegError:
                frames, number, damaged = [], number + 1, damaged + 1
            for frame in frames:
                time = number / rate if frame.pts is None else frame.pts * _exact(stream.time_base)
                first = time if first is None else first
                yield VideoFrame(number, time - first, frame)
                number += 1
    if first is None or damaged > max(_MOST_DAMAGED * number, 2):
        raise InputError(f"{path} is corrupt: only {number - damaged} of its frames decode.")
    if end + 1 / rate < promised - _SHORTFALL:
        raise InputError(f"{path} is cut short: it ends at {float(end):.1f} of {promised:.1f} s.")
    if damaged:
        log.warning("%s: %d damaged frames of %d were left out.", path, damaged, number)


def _decoded(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        with contextlib.suppress(av.FFmpegError):
            yield from stream.decode(packet)


def read_frames_from(path: Path, start: Fraction) -> Generator[VideoFrame]:
    """The frames from a time on, found by seeking. Their numbers come from their times."""
    rate = read_header(path).rate
    for lead in (0, 2, 20):  # Formats with no index may land after the time that is asked for.
        with _opened(path) as (container, stream):
            first, tick = next(_decoded(container, stream), None), _exact(stream.time_base)
            if first is None or first.pts is None or start <= lead:
                break
            try:
                container.seek(first.pts + int((start - lead) / tick), stream=stream)
            except av.FFmpegError:
                break
            timed = (
                ((f.pts - first.pts) * tick, f)
                for f in _decoded(container, stream)
                if f.pts is not None
            )
            landed = next((pair for pair in timed if pair[1].key_frame), None)
            if landed and landed[0] <= start + 2 * _SLACK:
                for time, frame in itertools.chain([landed], timed):
                    if time >= start:
                        yield VideoFrame(round(time * rate), time, frame)
                return
    yield from (shot for shot in read_frames(path) if shot.time >= start)


def read_frames_at(path: Path, times: Iterable[float]) -> Iterator[VideoFrame]:
    """The frames at some rising times. It reads on to one that is near, and seeks the others."""
    with contextlib.ExitStack() as opened:
        last = -math.inf
        for seconds in times:
            start = Fraction(seconds) - _SLACK
            if not 0 < seconds - last < _NEAR:
                opened.close()
                later = opened.enter_context(contextlib.closing(read_frames_from(path, start)))
            if not (shot := next((s for s in later if s.time >= start), None)):
                raise InputError(f"{path} has no frame at {seconds:.2f} s. Has it changed?")
            last = float(shot.time)
            yield shot


def frame_sampler(fps: float) -> Callable[[VideoFrame], bool]:
    """Says yes to the first frame in each 1/`fps` of a second, or to all of them if `fps` is 0."""
    rate, last = Fraction(str(fps)), None

    def wanted(shot: VideoFrame) -> bool:
        nonlocal last
        before, last = last, math.floor(shot.time * rate)
        return not fps or last != before

    return wanted


def write_video(path: Path, frames: Iterable[tuple[Fraction, Rgb]], like: VideoHeader) -> None:
    """Writes (time, image) pairs as H.264 in MP4: all of them, or no file."""
    with atomic_path(path) as partial, av.open(str(partial.resolve()), "w", "mp4") as container:
        stream = container.add_stream("libx264", like.rate, {"crf": "18", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        codec, tick = stream.cctx, -1
        codec.sample_aspect_ratio = like.pixel_shape
        for time, image in frames:
            if tick < 0:
                codec.height, codec.width = image.shape[:2]
                # The usual format halves the colour planes, and so needs even sides.
                codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
                codec.time_base, codec.colorspace = _TICK, 6  # BT.601, which the conversion uses.
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = tick = max(round(time / _TICK), tick + 1)
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
