"""Telling that a video is cut short when FFmpeg knows no length to compare it with."""

import mmap
from pathlib import Path

import av

from fishjax.media import containers

_MIN_CHAPTER_BYTES = 10**9  # Camcorders start a new file at 1, 2 or 4 GB.


def _ends_inside_packet(data: mmap.mmap, format_name: str) -> bool:
    size = len(data)
    if format_name == "asf":  # The header object and the data object after it give their sizes.
        header = int.from_bytes(data[16:24], "little")
        return header + int.from_bytes(data[header + 16 : header + 24], "little") > size
    if format_name == "mpegts":  # Packets have one length, and a sync byte that reads "G".
        for length, sync in ((188, 0), (192, 4), (204, 0)):
            if data[sync : 5 * length : length] == b"GGGGG":
                return data[size - size % length + sync :].startswith(b"G")
    return False


def _has_next_chapter(path: Path) -> bool:
    """Whether a camcorder went on in the next numbered file, which it may do mid-frame."""
    if not path.stem.isdecimal() or path.stat().st_size < _MIN_CHAPTER_BYTES:
        return False
    return path.with_stem(str(int(path.stem) + 1).zfill(len(path.stem))).exists()


def is_truncated(path: Path) -> bool:
    """Whether an MPEG, ASF or raw stream breaks off inside a packet, a picture or its sound.

    An MPEG or raw stream that was cut exactly between two pictures looks like a whole one.
    """
    with containers.open_video(path) as (container, stream), path.open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if _ends_inside_packet(data, container.format.name):
                return True
        index = containers.packet_index(container, stream)
        if not index or _has_next_chapter(path):
            return False
        tail = index.points[-2].position if len(index.points) > 2 else 0
        stream.cctx.thread_count = 1  # With threads, the H.264 decoder overlooks missing slices.
        container.seek(tail, unsupported_byte_offset=True)
        is_damaged = False
        for packet in container.demux(stream):
            is_damaged &= not packet.size  # Only the last packet counts, and the flush after it.
            try:
                is_damaged |= any(frame.is_corrupt for frame in stream.decode(packet))
            except av.FFmpegError:
                is_damaged = True
        if is_damaged or container.format.name not in ("mpegts", "mpeg"):
            return is_damaged
        # FFmpeg marks a packet that is shorter than it says, but its parsers drop the mark.
        container.flags |= av.container.Flags.no_parse.value
        container.seek(tail, unsupported_byte_offset=True)
        last_is_short = {p.stream_index: p.is_corrupt for p in container.demux() if p.size}
        return any(last_is_short.values())
