"""Single frames of a survey's footage, fetched once, and drawn with their fish."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.media.files import write_file
from fishjax.media.images import Rgb
from fishjax.survey.tracks import Fish, Moment, Watched

_COLOURS = [
    (255, 60, 200),
    (255, 230, 0),
    (0, 255, 255),
    (255, 130, 40),
    (150, 255, 80),
    (255, 255, 255),
]


def pictures(file: Watched, moments: Iterable[Moment]) -> Iterator[Rgb]:
    """The frames at their own size."""
    if not is_video(file.source):
        return (images.decode_image(file.source.read_bytes(), file.source) for _ in moments)
    return (shot.image() for shot in video.read_frames_at(file.source, (m.time for m in moments)))


def preview(file: Watched, moment: Moment, longest: int) -> Rgb:
    """The frame at about `longest`. It is kept, so that a new report needs no seeking."""
    path = file.lines.with_name(f"{moment.frame}.jpg")
    if not path.exists():
        write_file(
            path,
            images.encode_image(images.shrink(next(pictures(file, [moment])), longest), ".jpg", 90),
        )
    image = images.decode_image(path.read_bytes(), path)
    return images.resize(
        image, tuple(max(round(s * longest / max(image.shape[:2])), 1) for s in image.shape[:2])
    )


def corners(fish: Fish) -> np.ndarray:
    """Its outline, or else its box."""
    x, y, width, height = fish.box
    box = np.array([(0, 0), (width, 0), (width, height), (0, height)]) + np.array([x, y])
    return np.array(fish.outline) if fish.outline else box


def drawn(image: Rgb, moment: Moment) -> Rgb:
    """A copy with each fish outlined in its track's colour, and numbered."""
    canvas, scale = np.array(image), image.shape[1] / moment.size[1]
    weight = max(round(max(image.shape) / 800), 1)
    for fish in moment.fish:
        colour, points = _COLOURS[fish.track % len(_COLOURS)], corners(fish) * scale - 0.5
        cv2.polylines(
            canvas, [(points * 16).astype(np.int32)], True, colour, weight, cv2.LINE_AA, 4
        )
        text = str(fish.track) if fish.label == "fish" else f"{fish.track} {fish.label}"
        x, y = np.maximum(points.min(0) - (0, 3), (0, 12 * weight)).astype(int).tolist()
        for offset, ink in ((1, (0, 0, 0)), (0, colour)):
            cv2.putText(
                canvas,
                text,
                (x + offset, y + offset),
                cv2.FONT_HERSHEY_SIMPLEX,
                0.4 * weight,
                ink,
                weight,
                cv2.LINE_AA,
            )
    return canvas
