"""The frames of a picture or a video as a model wants them, decoded while the model works."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from fishjax.inference.loading import Predictor
from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.media.plates import PlatedFrame, with_plates
from fishjax.threads import prefetch

_AHEAD = 24  # Frames.


def frames(
    model: Predictor, path: Path, fps: float, longest: int = 0, after: int = -1
) -> Iterator[PlatedFrame]:
    """Video comes shrunk to what the model can use, or to `longest` if that is more.

    Frames numbered up to `after` are passed over.
    """
    if not is_video(path):
        image = images.decode_image(path.read_bytes(), path)
        return iter([PlatedFrame(0, Fraction(0), image.shape[:2], image, None)])
    settings, sampled = model.settings, video.frame_sampler(fps)
    plates = bool(settings.student or (settings.head and settings.head.plates))

    def wanted(shot: video.VideoFrame) -> bool:
        return sampled(shot) and shot.number > after

    return prefetch(
        with_plates(video.read_frames(path), wanted, max(model.detail, longest), plates), _AHEAD
    )
