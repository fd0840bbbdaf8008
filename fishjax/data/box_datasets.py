"""Opening a split of a dataset with boxes, with every file checked before the work starts."""

import concurrent.futures
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fishjax.data import images
from fishjax.data.files import digest, file_digest
from fishjax.data.frames import Frame, Split
from fishjax.data.labels import coco, lifeclef, viame, voc, yolo
from fishjax.data.labels.sheets import Labels, Notes, Sheet, checked
from fishjax.errors import InputError
from fishjax.progress import log, progress

READERS = {"coco": coco.read, "yolo": yolo.read, "voc": voc.read, "viame": viame.read}
BOX_DATASETS = ("lifeclef", *READERS)


def read_labels(dataset: str, root: Path, protocol: str) -> Labels:
    return lifeclef.read(root, protocol) if dataset == "lifeclef" else READERS[dataset](root)


def _look_at(path: Path) -> tuple[str, tuple[int, int], int]:
    content = path.read_bytes()
    images.decode_image(content, path, longest=8)
    return digest(content), images.image_size(content, path), images.orientation(content, path)


def _stills(
    sheets: list[Sheet], classes: tuple[str, ...], notes: Notes
) -> tuple[list[Frame], list[str]]:
    frames, contents = [], []
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        looks = progress(threads.map(_look_at, [s.path for s in sheets]), "Checking", len(sheets))
        for sheet, (content, size, orientation) in zip(sheets, looks, strict=True):
            truth = checked(sheet, size, classes, notes, orientation)
            frames.append(Frame(sheet.name, sheet.path.read_bytes, truth=truth, size=size))
            contents.append(content)
    return frames, contents


def video_records(sheets: list[Sheet]) -> Iterator[dict[str, Any]]:
    """Each labelled frame and its plate as JPEG. `plate` is empty where there is none."""
    plate, encoded = None, b""
    for sheet, frame in progress(lifeclef.decoded(sheets), "Decoding", len(sheets)):
        if frame.plate is not None and frame.plate is not plate:
            plate, encoded = frame.plate, images.encode_image(frame.plate, ".jpg")
        truth = checked(sheet, frame.size, lifeclef.SPECIES, Notes())
        yield {
            "name": sheet.name,
            "image": images.encode_image(frame.image, ".jpg"),
            "plate": b"" if frame.plate is None else encoded,
            "objects": truth._asdict(),
        }


def _video_frames(
    sheets: list[Sheet], records: Sequence[dict[str, Any]], classes: tuple[str, ...], notes: Notes
) -> list[Frame]:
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
        truth = checked(sheet, size, classes, notes)
        frames.append(Frame(sheet.name, image, truth=truth, size=size, read_plate=plate))
    notes["boxes left out: the video has no such frame"] += sum(
        len(s.boxes) for s in waiting.values()
    )
    return frames


def open_boxes(
    labels: Labels, split: str, classes: tuple[str, ...], cached_as: tuple[Path, str] | None
) -> Split:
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
    return Split(frames, digest(stated, *contents), classes, counted, samples)
