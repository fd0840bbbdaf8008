"""Pictures of a survey's frames: single ones, and whole videos with their fish outlined."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

from fishjax.formats import detections
from fishjax.media import images, video
from fishjax.media.files import digest
from fishjax.media.images import Rgb
from fishjax.progress import progress
from fishjax.structures import FrameInstances
from fishjax.survey.counting import CountedFile, Survey
from fishjax.survey.store import results
from fishjax.survey.store.files import SurveyFile
from fishjax.survey.store.outputs import Outputs
from fishjax.viz.drawing import draw_instances

_PREVIEW_SIDE, _OVERLAY_SIDE = 640, 1280


def read(file: SurveyFile, times: Iterable[float]) -> Iterator[Rgb]:
    """The frames at some rising times, at their own size."""
    if not file.is_video:
        return (images.decode_image(file.path.read_bytes(), file.path) for _ in times)
    return (frame.image() for frame in video.read_frames_at(file.path, times))


def _draw(survey: Survey, image: Rgb, frame: FrameInstances) -> Rgb:
    scale = image.shape[1] / frame.size[1]
    return draw_instances(image, frame.instances, survey.tracks.classes, scale)


def preview(survey: Survey, file: SurveyFile, frame: FrameInstances) -> Rgb:
    """A small picture of a frame with its fish. It is stored, so a new report needs no seeking."""
    jpeg = results.read_preview(survey.store, file.content, frame.number)
    if jpeg is None:
        (image,) = read(file, [frame.time])
        jpeg = images.encode_image(images.shrink(image, _PREVIEW_SIDE), ".jpg", 90)
        results.save_preview(survey.store, file.content, frame.number, jpeg)
    image = images.decode_image(jpeg, file.path)
    size = tuple(max(round(s * _PREVIEW_SIDE / max(image.shape[:2])), 1) for s in image.shape[:2])
    return _draw(survey, images.resize(image, size), frame)


def _overlay_frames(survey: Survey, counted: CountedFile) -> Iterator[tuple[Fraction, Rgb]]:
    decoded = video.read_frames(counted.file.path)
    title = f"Overlay of {counted.file.name}"
    for frame in progress(survey.counted_frames(counted), title, len(counted.frames)):
        shown = next(one for one in decoded if one.number >= frame.number)
        yield shown.time, _draw(survey, shown.image(_OVERLAY_SIDE), frame)


def write_overlay(survey: Survey, counted: CountedFile, outputs: Outputs, name: str) -> None:
    """Writes the counted frames of a video with their fish, unless they would come out the same."""
    frames = (
        digest(repr((frame.number, *detections.rows("", frame, survey.tracks.classes))))
        for frame in survey.counted_frames(counted, outlines=False)
    )
    inputs = digest(counted.file.content, *frames)
    if not outputs.is_current(name, inputs):
        header = video.read_header(counted.file.path)
        video.write_video(outputs.stage(name, inputs), _overlay_frames(survey, counted), header)
