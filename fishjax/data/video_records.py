"""The labelled frames of videos, as records that can be kept in memory or written by TFDS."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fishjax.formats.label_files import ImageLabels, Notes, to_annotations
from fishjax.formats.lifeclef import SPECIES
from fishjax.media import images, video
from fishjax.media.plates import with_plates
from fishjax.progress import progress

type Record = dict[str, Any]


def _decode(path: Path, by_number: dict[int | None, ImageLabels]) -> Iterator[Record]:
    plate, encoded = None, b""
    for frame in with_plates(video.read_frames(path), lambda f: f.number in by_number, 1 << 16):
        if frame.plate is not None and frame.plate is not plate:
            plate, encoded = frame.plate, images.encode_image(frame.plate, ".jpg")
        labels = by_number[frame.number]
        yield {
            "name": labels.name,
            "image": images.encode_image(frame.image, ".jpg"),
            "plate": b"" if frame.plate is None else encoded,
            "objects": to_annotations(labels, frame.size, SPECIES, Notes())._asdict(),
        }


def video_records(labels: list[ImageLabels]) -> Iterator[Record]:
    """Each labelled frame that exists, and its plate, as JPEG. With no plate, that is empty."""
    videos = itertools.groupby(labels, lambda one: one.path)
    records = (_decode(path, {one.frame: one for one in group}) for path, group in videos)
    yield from progress(itertools.chain.from_iterable(records), "Decoding", len(labels))
