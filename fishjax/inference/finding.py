"""What either kind of model finds in each frame of a picture or a video."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fishjax.inference import footage
from fishjax.inference.loading import Predictor
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.media.plates import PlatedFrame
from fishjax.progress import progress
from fishjax.structures import Instances
from fishjax.threads import threaded_map


class Finding(NamedTuple):
    """In the source's own pixels. Only a segmenter has a `mask` of a still."""

    frame: PlatedFrame
    detections: Instances
    mask: images.Mask | None = None


def mask_paths(model: Predictor, workdir: Path, name: str) -> list[Path]:
    """Where the mask of the file of this name goes, if it has one."""
    return [workdir / "masks" / f"{name}.png"] * (
        isinstance(model, SegmenterPredictor) and not is_video(Path(name))
    )


def _finding(model: Predictor, frame: PlatedFrame, still: bool) -> Finding:
    if not isinstance(model, SegmenterPredictor):
        found = model.detect(frame.image, frame.plate)
        return Finding(frame, found.resized(frame.image.shape[:2], frame.size))
    verdict = model.verdict(frame.image, frame.plate)
    fish = model.part(verdict, frame.image, frame.size)
    mask = images.resize(verdict.fish, frame.size) > model.settings.threshold if still else None
    return Finding(frame, fish, mask)


def findings(
    model: Predictor, path: Path, fps: float, longest: int = 0, after: int = -1
) -> Iterator[Finding]:
    """For the frames that `footage.frames` gives, with a progress bar."""
    still = not is_video(path)
    frames = footage.frames(model, path, fps, longest, after)
    with progress(
        None, path.name, 1 if still else video.read_header(path).frames, after + 1
    ) as bar:
        for found in threaded_map(lambda frame: _finding(model, frame, still), frames):
            yield found
            bar.update(found.frame.number + 1 - bar.n)
