"""Pictures of a survey's frames: single ones, and whole videos with their fish outlined."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from fishjax.formats import detections
from fishjax.media import images, video
from fishjax.media.files import digest
from fishjax.media.images import Rgb
from fishjax.progress import progress
from fishjax.structures import FrameInstances
from fishjax.survey.counting import Survey
from fishjax.survey.recordings import CountedFile
from fishjax.survey.store import caches
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile
from fishjax.survey.store.outputs import Outputs
from fishjax.threads import threaded_map
from fishjax.viz.drawing import draw_instances

_PREVIEW_SIDE, _OVERLAY_SIDE = 640, 1280
_MAX_PART = 64  # The most frames that a thread holds at once.


def read(file: SurveyFile, times: Iterable[float]) -> Iterator[Rgb]:
    """The frames at some rising times, at their own size."""
    if not file.is_video:
        return (images.decode_image(file.path.read_bytes(), file.path) for _ in times)
    return (frame.image() for frame in video.read_frames_at(file.path, times))


def read_jpegs(
    wanted: Iterable[tuple[SurveyFile, Sequence[float]]], longest: int = 1 << 16, quality: int = 95
) -> Iterator[bytes]:
    """For each file, its frames at some rising times. Each half of them is read on one thread."""

    def encode(file: SurveyFile, times: Sequence[float]) -> list[bytes]:
        shrunk = (images.shrink(image, longest) for image in read(file, times))
        return [images.encode_image(image, ".jpg", quality) for image in shrunk]

    parts = (
        (file, part)
        for file, times in wanted
        for part in itertools.batched(times, min(len(times) // 2 + 1, _MAX_PART), strict=False)
    )
    for jpegs in threaded_map(lambda part: encode(*part), parts, warm_up=False):
        yield from jpegs


def _draw(survey: Survey, image: Rgb, frame: FrameInstances) -> Rgb:
    scale = image.shape[1] / frame.size[1]
    return draw_instances(image, frame.instances, survey.tracks.classes, scale)


def store_previews(store: Store, frames: Iterable[tuple[SurveyFile, FrameInstances]]) -> None:
    """Stores a small picture of each frame that has none, so that a new report needs no seeking."""
    files, missing = {}, collections.defaultdict[str, dict[int, float]](dict)
    for file, frame in sorted(frames, key=lambda pair: pair[1].number):
        if caches.read_preview(store, file.content, frame.number) is None:
            files[file.content] = file
            missing[file.content][frame.number] = frame.time
    wanted = [(files[content], list(times.values())) for content, times in missing.items()]
    keys = [(content, number) for content, times in missing.items() for number in times]
    for key, jpeg in zip(keys, read_jpegs(wanted, _PREVIEW_SIDE, 90), strict=True):
        caches.save_preview(store, *key, jpeg)


def preview(survey: Survey, file: SurveyFile, frame: FrameInstances) -> Rgb:
    """The picture that `store_previews` has stored of a frame, with its fish."""
    jpeg = caches.read_preview(survey.store, file.content, frame.number)
    assert jpeg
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
