"""Makes a site with a moving camera, by panning across the videos of a site with a fixed one.

    python -m benchmarks.pans sites/seagrass sites/pans

`benchmarks.sites` then surveys and scores it like any other.
"""

import argparse
import collections
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from fishjax.media import video
from fishjax.media.images import Rgb
from fishjax.media.tables import write_table
from fishjax.media.user_tables import read_table

_SHARE = 0.8  # Of the frame's width and height.
_PERIODS = 4.0, 6.5  # Seconds for a sweep across and back, and for one down and back.
_MIN_VISIBLE = 0.5  # A fish that shows less of its box is ignored.

type Row = tuple[object, ...]
type Marks = dict[int, list[tuple[str, np.ndarray]]]  # Labels and boxes, by frame.


def _pan(path: Path, marks: Marks, rows: list[Row]) -> Iterator[tuple[Fraction, Rgb]]:
    """Yields the panned frames, and adds their true fish to `rows`."""
    for frame in video.read_frames(path):
        whole = np.array(frame.size[::-1])
        size = (whole * _SHARE).astype(int) // 2 * 2
        phase = np.sin(2 * math.pi * float(frame.time) / np.array(_PERIODS))
        x, y = corner = ((whole - size) * (1 + phase) / 2).astype(int)
        if frame.number in marks:
            rows.append((path.name, frame.number, *[""] * 5))
        for label, box in marks.get(frame.number, ()):
            first, last = np.clip([box[:2] - corner, box[:2] + box[2:] - corner], 0, size)
            if shown := (last - first).prod():
                kept = label if shown >= _MIN_VISIBLE * box[2:].prod() else "ignore"
                rows.append((path.name, frame.number, kept, *first, *(last - first)))
        yield frame.time, np.ascontiguousarray(frame.image()[y : y + size[1], x : x + size[0]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("output", type=Path)
    flags = parser.parse_args()
    truth: dict[str, Marks] = collections.defaultdict(dict)
    for row in read_table(flags.site / "truth.csv", "file", "frame", "label"):
        marks = truth[row.text("file")].setdefault(row.whole("frame"), [])
        if label := row.text("label"):
            marks.append((label, np.array([float(row.text(name)) for name in "xywh"])))
    rows: list[Row] = [("file", "frame", "label", *"xywh")]
    for name, by_frame in truth.items():
        path = flags.site / "footage" / name
        frames = _pan(path, by_frame, rows)
        video.write_video(flags.output / "footage" / name, frames, video.read_header(path))
    write_table(flags.output / "truth.csv", rows)


if __name__ == "__main__":
    main()
