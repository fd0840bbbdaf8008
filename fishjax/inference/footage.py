"""Running a model over every frame of a picture or a video."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from fishjax.inference.predictor import Predictor
from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.media.plates import PlatedFrame, with_plates
from fishjax.progress import progress
from fishjax.structures import Instances
from fishjax.threads import prefetch, threaded_map

_PREFETCHED_FRAMES = 24


class FramePrediction(NamedTuple):
    """A frame and its fish, in the pixels of the source. Only a segmented still has a `mask`."""

    frame: PlatedFrame
    instances: Instances
    mask: images.Mask | None = None


def mask_paths(predictor: Predictor, workdir: Path, name: str) -> list[Path]:
    """The path for the mask of the file called `name`, or no path if it gets no mask."""
    has_mask = predictor.predicts_masks and not is_video(Path(name))
    return [workdir / "masks" / f"{name}.png"] if has_mask else []


def predict_file(
    predictor: Predictor, path: Path, fps: float, longest: int = 0, after: int = -1
) -> Iterator[FramePrediction]:
    """The prediction for a still, or for each sampled frame of a video, in order.

    Args:
        predictor: the model, already in the variant that is wanted.
        path: a picture or a video.
        fps: how many frames to sample from each second of video; 0 takes all of them.
        longest: video frames are shrunk to a longest side of about this. It is a multiple of
            `predictor.max_side`, as OpenCV shrinks by a whole factor several times faster.
        after: video frames up to and including this number are skipped, to resume a file.
    """
    if not is_video(path):
        image = images.decode_image(path.read_bytes(), path)
        still = PlatedFrame(0, Fraction(0), image.shape[:2], image, None)
        yield FramePrediction(still, *predictor.predict_frame(still, with_mask=True))
        return
    is_sampled = video.frame_sampler(fps)

    def is_wanted(frame: video.VideoFrame) -> bool:
        return is_sampled(frame) and frame.number > after

    def predict(frame: PlatedFrame) -> FramePrediction:
        return FramePrediction(frame, *predictor.predict_frame(frame, with_mask=False))

    longest = predictor.max_side * max(round(longest / predictor.max_side), 1)
    frames = with_plates(
        video.read_frames(path), is_wanted, longest, predictor.settings.uses_plates
    )
    total = video.read_header(path).frames  # None if the video does not state its length.
    with progress(None, path.name, total, after + 1) as bar:
        for prediction in threaded_map(predict, prefetch(frames, _PREFETCHED_FRAMES)):
            yield prediction
            bar.update(prediction.frame.number + 1 - bar.n)
