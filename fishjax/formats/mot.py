"""MOTChallenge text: a line for each tracked fish in each frame."""

from collections.abc import Iterable
from pathlib import Path

from fishjax.formats.detections import rounded
from fishjax.media.tables import open_text
from fishjax.structures import FrameInstances


def write(path: Path, frames: Iterable[FrameInstances]) -> None:
    """Writes one video's tracks. In this format, frames and pixels count from 1."""
    with open_text(path) as file:
        for number, _, _, fish in frames:
            assert fish.track_ids is not None
            columns = fish.track_ids.tolist(), rounded(fish.boxes), rounded(fish.scores, 4)
            for track, (x, y, width, height), score in zip(*columns, strict=True):
                box = f"{x + 1:g},{y + 1:g},{width:g},{height:g}"
                file.write(f"{number + 1},{track},{box},{score:g},-1,-1,-1\n")
