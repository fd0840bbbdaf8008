"""Opening a video's container, and putting its packets on one clock that can be searched."""

import bisect
import contextlib
import functools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from fishjax.errors import InputError

_LOCAL = {"protocol_whitelist": "file"}  # A file can be a playlist, which names places to fetch.
_NOT_VIDEO_FORMATS = (
    *("tty", "bin", "xbin", "adf", "idf"),  # Text, which FFmpeg draws as pictures.
    *("concat", "hls", "dash"),  # Playlists.
    *("tiff_pipe", "mjpeg"),  # These find the thumbnails in RAW files and the photos in documents.
)
_MAX_GAP = 10  # Seconds. As in FFmpeg's own tool, a longer gap in an MPEG stream is a new clock.


def to_fraction(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)


@contextlib.contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """A container and its main video stream. FFmpeg's errors become `InputError`s."""
    try:
        with av.open(str(path.resolve()), options=_LOCAL) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise InputError(f"{path} has no video track.")
            if stream.cctx is None:
                raise InputError(f"{path} is in a codec that FFmpeg cannot decode.")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a video, or is damaged: {error.strerror}") from error


def can_decode(path: Path) -> bool:
    """Whether FFmpeg finds camera frames in a file, and not text, a playlist or cover art."""
    if not path.is_file():
        return False
    with contextlib.suppress(InputError, OSError), open_video(path) as (container, stream):
        is_cover = stream.disposition & av.stream.Disposition.attached_pic
        is_video = container.format.name not in _NOT_VIDEO_FORMATS and not is_cover
        return is_video and stream.cctx.width > 0
    return False


def _is_timed_by_count(container: InputContainer, stream: av.VideoStream) -> bool:
    """A raw stream, such as .h264, has no timestamps. MPEG-1 or 2 in an .mpg has only a few."""
    if container.format.name == "mpeg":
        return stream.cctx.name in ("mpeg1video", "mpeg2video")
    return bool(container.format.flags & av.format.Flags.no_timestamps.value)


def timestamp_field(container: InputContainer, stream: av.VideoStream) -> str:
    """Which attribute, "pts" or "dts", gives the time of a frame decoded from `read_packets`.

    Where no presentation times are stored, FFmpeg's guesses put B-frames out of order. There it
    is the decoding time of the packet that released the frame, which lags by a constant delay.
    """
    is_untimed = container.format.name in ("avi", "asf") or _is_timed_by_count(container, stream)
    return "dts" if is_untimed else "pts"


def frame_rate(stream: av.VideoStream) -> Fraction:
    return to_fraction(stream.guessed_rate or stream.average_rate or 25)


def _duration(packet: av.Packet, stream: av.VideoStream) -> int:
    return packet.duration or round(1 / (frame_rate(stream) * to_fraction(stream.time_base)))


class SeekPoint(NamedTuple):
    """A packet at or just before a key frame or chapter. Times are in the stream's ticks."""

    position: int  # In bytes.
    time: int  # Since the start of the video.
    shift: int = 0  # What to add to the stored timestamps from here on.


class PacketIndex(NamedTuple):
    points: list[SeekPoint]
    duration: int


def packet_index(container: InputContainer, stream: av.VideoStream) -> PacketIndex | None:
    """An index of an MPEG or raw stream, or None for a format that states its own length.

    MPEG files can be joined byte for byte, and then each chapter keeps its own clock. The index
    puts the chapters end to end. It is built by reading the file once, with no decoding.
    """
    if container.format.name not in ("mpegts", "mpeg") and not _is_timed_by_count(
        container, stream
    ):
        return None
    path = Path(container.name)
    return _scan(path, path.stat().st_size, path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=64)
def _scan(path: Path, *_cache_key: int) -> PacketIndex:
    chapters: list[tuple[list[int], list[SeekPoint]]] = []  # Frames' starts and ends, and points.
    with open_video(path) as (container, stream):
        max_gap = _MAX_GAP / to_fraction(stream.time_base)
        by_count = _is_timed_by_count(container, stream)
        last_dts, end, point = 0, 0, SeekPoint(-1, 0)
        for packet in container.demux(stream):
            dts, pts = (end, end) if by_count else (packet.dts, packet.pts)
            if dts is None or pts is None or not packet.size:
                continue
            if packet.pos not in (None, point.position):
                point = SeekPoint(packet.pos, pts)
            if not chapters or not 0 <= dts - last_dts <= max_gap + _duration(packet, stream):
                chapters.append(([], [point]))
            times, points = chapters[-1]
            if packet.is_keyframe:
                points.append(point)
            last_dts, end = dts, pts + _duration(packet, stream)
            times += pts, end
    joined, duration = [], 0
    for times, points in chapters:
        shift = duration - min(times)
        joined += [SeekPoint(at, time + shift, shift) for at, time, _ in dict.fromkeys(points)]
        duration = max(times) + shift
    return PacketIndex(joined, duration)


def read_packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """The packets from the present position on, with timestamps on one unbroken clock."""
    index = packet_index(container, stream)
    if not index or not index.points:
        # Where only the file has a length, that may be the length of its sound.
        yield from container.demux(stream) if stream.duration else container.demux()
        return
    by_count, point = _is_timed_by_count(container, stream), index.points[0]
    landed = clock = None
    for packet in container.demux(stream):
        if packet.pos is not None:
            after = bisect.bisect(index.points, packet.pos, key=lambda point: point.position)
            point = index.points[max(after - 1, 0)]
        if by_count and packet.size:
            landed = landed or point  # A seek may land in the end of an earlier frame.
            if clock is None and (point.time == 0 or point != landed):
                clock = point.time
            packet.dts = packet.pts = clock
            clock = None if clock is None else clock + _duration(packet, stream)
        elif packet.pts is not None:
            packet.pts += point.shift
        yield packet


def seek(container: InputContainer, stream: av.VideoStream, first: int, ticks: int) -> None:
    """Moves to a key frame about `ticks` after the first frame, whose timestamp is `first`."""
    if index := packet_index(container, stream):
        earlier = [0, 0] + [point.position for point in index.points if point.time <= ticks]
        # A count can resume only at the second point that is read.
        position = earlier[-2 if _is_timed_by_count(container, stream) else -1]
        container.seek(max(position, 0), unsupported_byte_offset=True)
    else:
        container.seek(first + ticks, stream=stream)
