"""Opening a split of a dataset with boxes, with every file checked before the work starts."""

import concurrent.futures
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fishjax.data.frames import BoxedFrame, BoxSplit, Frame
from fishjax.errors import InputError
from fishjax.formats import coco, lifeclef, viame, voc, yolo
from fishjax.formats.label_files import DatasetLabels, ImageLabels, Notes, to_annotations
from fishjax.media import images
from fishjax.media.files import digest, file_digest
from fishjax.progress import log, progress

READERS = {"coco": coco.read, "yolo": yolo.read, "voc": voc.read, "viame": viame.read}
BOX_DATASETS = ("lifeclef", *READERS)


def read_labels(dataset: str, root: Path, protocol: str) -> DatasetLabels:
    return lifeclef.read(root, protocol) if dataset == "lifeclef" else READERS[dataset](root)


def _look_at(path: Path) -> tuple[str, tuple[int, int], int]:
    content = path.read_bytes()
    images.decode_image(content, path, longest=8)
    return digest(content), images.image_size(content, path), images.orientation(content, path)


def _stills(
    sheets: list[ImageLabels], classes: tuple[str, ...], notes: Notes
) -> tuple[list[BoxedFrame], list[str]]:
    frames, contents = [], []
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        looks = progress(threads.map(_look_at, [s.path for s in sheets]), "Checking", len(sheets))
        for sheet, (content, size, orientation) in zip(sheets, looks, strict=True):
            truth = to_annotations(sheet, size, classes, notes, orientation)
            frames.append(BoxedFrame(Frame(sheet.name, sheet.path.read_bytes), truth, size))
            contents.append(content)
    return frames, contents


def video_records(sheets: list[ImageLabels]) -> Iterator[dict[str, Any]]:
    """Each labelled frame and its plate as JPEG. `plate` is empty where there is none."""
    plate, encoded = None, b""
    for sheet, frame in progress(lifeclef.decoded(sheets), "Decoding", len(sheets)):
        if frame.plate is not None and frame.plate is not plate:
            plate, encoded = frame.plate, images.encode_image(frame.plate, ".jpg")
        truth = to_annotations(sheet, frame.size, lifeclef.SPECIES, Notes())
        yield {
            "name": sheet.name,
            "image": images.encode_image(frame.image, ".jpg"),
            "plate": b"" if frame.plate is None else encoded,
            "objects": truth._asdict(),
        }


def _video_frames(
    sheets: list[ImageLabels],
    records: Sequence[dict[str, Any]],
    classes: tuple[str, ...],
    notes: Notes,
) -> list[BoxedFrame]:
    def read(index: int, field: str) -> bytes:
        return bytes(records[index][field])

    frames, waiting = [], {sheet.name.encode(): sheet for sheet in sheets}
    for index in range(len(records)):
        record = records[index]
        name = record["name"]
        sheet = waiting.pop(name.encode() if isinstance(name, str) else name)
        size = images.image_size(record["image"], sheet.name)
        image = functools.partial(read, index, "image")
        plate = functools.partial(read, index, "plate") if record["plate"] else None
        truth = to_annotations(sheet, size, classes, notes)
        frames.append(BoxedFrame(Frame(sheet.name, image, read_plate=plate), truth, size))
    notes["boxes left out: the video has no such frame"] += sum(
        len(s.boxes) for s in waiting.values()
    )
    return frames


def open_boxes(
    labels: DatasetLabels, split: str, classes: tuple[str, ...], cached_as: tuple[Path, str] | None
) -> BoxSplit:
    """Boxes are numbered by `classes`.

    Frames of video go into TFDS records, `cached_as` a root and a purpose, or else stay in memory.
    """
    sheets, notes = labels.splits[split], labels.notes.copy()
    stated = repr([(sheet.name, sheet.boxes) for sheet in sheets])
    frames, contents = _stills([s for s in sheets if s.frame is None], classes, notes)
    if sheets := [sheet for sheet in sheets if sheet.frame is not None]:
        contents += [file_digest(path) for path in sorted({sheet.path for sheet in sheets})]
        records: Sequence[dict[str, Any]]
        if cached_as:
            from fishjax.data import builders  # TFDS is slow to import.

            records = builders.lifeclef_records(*cached_as, sheets, digest(stated, *contents))
        else:
            records = list(video_records(sheets))
        frames += _video_frames(sheets, records, classes, notes)
    samples: dict[str, list[Path]] = {}
    for name, paths in labels.samples.items() if split == "train" else ():
        for path in paths:
            try:
                contents.append(_look_at(path)[0])
                samples.setdefault(name, []).append(path)
            except InputError:  # LifeCLEF is published with some.
                notes["sample crops left out: not readable"] += 1
    counted = {what: count for what, count in notes.items() if count}
    for what, count in counted.items():
        log.warning("%s: %s: %d", split, what, count)
    return BoxSplit(frames, digest(stated, *contents), classes, counted, samples)
