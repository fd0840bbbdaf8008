"""Stereo lengths against people's points, and the time that the second camera adds.

python benchmarks/stereo.py points STEREO            the reconstruction, against StereoMorph's
python benchmarks/stereo.py score STEREO WORKDIR     a survey's lengths.csv, against people's
python benchmarks/stereo.py time STEREO MODEL        a survey of its stills, with and without stereo
python benchmarks/stereo.py time VIDEO MODEL         the same for 1080p video

STEREO holds left/, right/, a StereoMorph calibration *_cal.txt, and shape files in points/left,
points/right and points/3d, where HT_n is the head of fish n and CFP_n its tail.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.formats import stereomorph
from fishjax.formats.calibration import read_calibration
from fishjax.formats.opencv_calibration import calibration_bytes
from fishjax.main import run
from fishjax.media import images, video

_VIDEO_SECONDS, _VIDEO_SIZE, _DISPARITY, _LEAD_FRAMES = 20, (1080, 1920), 160, 20


class MarkedFish(NamedTuple):
    """A fish's head and tail in each picture, and its length as StereoMorph reconstructed it."""

    picture: str
    left: np.ndarray
    right: np.ndarray
    length_mm: float


def _landmarks(path: Path, name: str) -> dict[str, np.ndarray]:
    matrix = stereomorph.read_matrix(path.read_text("utf-8"), name)
    return dict(zip(*matrix, strict=True)) if matrix else {}


def _marked_fish(root: Path) -> Iterator[MarkedFish]:
    for path in sorted((root / "points/3d").glob("*.txt")):
        space = _landmarks(path, "landmarks")
        views = [
            _landmarks(root / "points" / side / path.name, "landmarks.pixel")
            for side in ("left", "right")
        ]
        for head in (name for name in space if name.startswith("HT_")):
            tail = head.replace("HT_", "CFP_")
            left, right = (np.array([view[head], view[tail]]) for view in views)
            yield MarkedFish(path.stem, left, right, np.linalg.norm(space[head] - space[tail]))


def compare_points(root: Path) -> None:
    rig = read_calibration(next(root.glob("*_cal.txt")))
    errors = [
        abs(rig.measure(fish.left, fish.right).length_mm / fish.length_mm - 1)
        for fish in _marked_fish(root)
    ]
    print(f"{len(errors)} fish: the lengths differ by at most {max(errors):.2%} (target 0.5%).")


def _row_of(fish: MarkedFish, rows: list[dict[str, str]]) -> dict[str, str] | None:
    """The row whose box holds the middle of the fish, and has the nearest centre."""
    candidates = []
    for row in (row for row in rows if Path(row["file"]).stem == fish.picture):
        corner, size = np.array([row[name] for name in "xywh"], float).reshape(2, 2)
        offset = np.abs(corner + size / 2 - fish.left.mean(0))
        if (offset <= size / 2).all():
            candidates.append((np.linalg.norm(offset), row))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def score(root: Path, workdir: Path) -> None:
    rows = list(csv.DictReader((workdir / "lengths.csv").read_text("utf-8").splitlines()))
    marked = list(_marked_fish(root))
    matched = [(fish, row) for fish in marked if (row := _row_of(fish, rows))]
    share = len(matched) / len(marked)
    print(f"{len(matched)} of {len(marked)} fish are measured: {share:.0%} (target 70%).")
    for column in ("length_mm", "fork_length_mm", "standard_length_mm"):
        errors = np.array([float(row[column]) / fish.length_mm - 1 for fish, row in matched])
        print(
            f"{column}: the median error is {np.median(np.abs(errors)):.1%} (target 5%), the "
            f"largest {np.abs(errors).max():.1%}, and the bias {np.median(errors):+.1%}."
        )


def _make_rig(source: Path, root: Path) -> None:
    """Writes a video at 1080p for two parallel cameras. The right one is shifted, and earlier."""
    height, width = _VIDEO_SIZE
    header = video.read_header(source)
    count = round(_VIDEO_SECONDS * header.rate)
    for name, first, left in ("left", _LEAD_FRAMES, 0), ("right", 0, _DISPARITY):
        frames = (
            (
                (frame.number - first) / header.rate,
                images.resize(frame.image(), (height, width + _DISPARITY))[:, left : left + width],
            )
            for frame in video.read_frames(source)
            if first <= frame.number < first + count
        )
        video.write_video(root / name / "clip.mp4", frames, video.VideoHeader(header.rate))
    matrix, none = np.array([[1200, 0, width / 2], [0, 1200, height / 2], [0, 0, 1]]), np.zeros(5)
    cameras = {"M1": matrix, "D1": none, "M2": matrix, "D2": none}
    pose = {"R": np.eye(3), "T": np.array([-400.0, 0, 0])}
    (root / "rig_cal.txt").write_bytes(calibration_bytes({**cameras, **pose}))


def compare_times(root: Path, model: Path) -> None:
    """Surveys the left camera, then adds the right one to that survey, and counts CPU time."""
    with tempfile.TemporaryDirectory() as scratch:
        if root.is_file():
            _make_rig(root, root := Path(scratch))
        flags = f"--data={root / 'left'}", f"--model={model}", f"--workdir={scratch}/survey"
        stereo = f"--right={root / 'right'}", f"--calibration={next(root.glob('*_cal.txt'))}"
        seconds = []
        for added in ((), (), stereo):
            start = time.process_time()
            run("--config=survey", *flags, *added)
            seconds.append(time.process_time() - start)
    single, recount, rest = seconds
    print(
        f"One camera takes {single:.1f} s, and stereo adds {rest - recount:.1f} s: "
        f"{1 + (rest - recount) / single:.2f} times as long (target 1.5)."
    )


def main() -> None:
    commands = {"points": compare_points, "score": score, "time": compare_times}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("paths", type=Path, nargs="+")
    arguments = parser.parse_args()
    commands[arguments.command](*arguments.paths)  # type: ignore[operator]


if __name__ == "__main__":
    main()
