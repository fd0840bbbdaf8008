"""A copy of a video with its fish outlined."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from fishjax.media import video
from fishjax.media.files import digest, write_file
from fishjax.media.images import Rgb
from fishjax.progress import progress
from fishjax.survey import stills
from fishjax.survey.counting import Recording
from fishjax.survey.tracks import Watched

_LONGEST = 1280


def _frames(recording: Recording, file: Watched) -> Iterator[tuple[Fraction, Rgb]]:
    shots = iter(
        progress(
            video.read_frames(file.source),
            f"Overlay of {file.name}",
            video.read_header(file.source).frames,
        )
    )
    for _, moment in recording.counted(file):
        shot = next(shot for shot in shots if shot.number == moment.frame)
        yield shot.time, stills.drawn(shot.image(_LONGEST), moment)


def write_overlay(workdir: Path, recording: Recording, file: Watched) -> None:
    """Of the frames that were counted, unless it is there and would come out the same."""
    path, receipt = workdir / "overlays" / f"{file.name}.mp4", file.lines.with_suffix(".overlay")
    shown = [digest(repr(moment)) for _, moment in recording.counted(file)]
    content = digest(file.content, *shown).encode()
    if shown and not (path.exists() and receipt.exists() and receipt.read_bytes() == content):
        receipt.unlink(missing_ok=True)
        video.write_video(path, _frames(recording, file), video.read_header(file.source))
        write_file(receipt, content)
