"""Opening a split of a dataset with boxes, with every file checked before the work starts."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from fishjax.data.frames import BoxedFrame, BoxSplit, Frame
from fishjax.data.video_records import Record, video_records
from fishjax.errors import InputError
from fishjax.formats import coco, lifeclef, viame, voc, yolo
from fishjax.formats.label_files import DatasetLabels, ImageLabels, Notes, to_annotations
from fishjax.media import images
from fishjax.media.files import digest, file_digest
from fishjax.progress import log, progress
from fishjax.threads import threaded_map

READERS = {"coco": coco.read, "yolo": yolo.read, "voc": voc.read, "viame": viame.read}
BOX_DATASETS = ("lifeclef", *READERS)


def read_labels(dataset: str, root: Path, protocol: str) -> DatasetLabels:
    return lifeclef.read(root, protocol) if dataset == "lifeclef" else READERS[dataset](root)


def _check_image(path: Path) -> tuple[str, tuple[int, int], int]:
    """The digest, upright size and EXIF orientation of a picture, which must decode."""
    content = path.read_bytes()
    images.decode_image(content, path, longest=8)
    return digest(content), images.image_size(content, path), images.orientation(content, path)


def _video_frames(
    labels: list[ImageLabels], records: Sequence[Record], classes: tuple[str, ...], notes: Notes
) -> list[BoxedFrame]:
    def read(index: int, field: str) -> bytes:
        return bytes(records[index][field])

    frames, remaining = [], {one.name: one for one in labels}
    for index in range(len(records)):
        record = records[index]
        own = remaining.pop(os.fsdecode(record["name"]))  # TFDS gives text back as bytes.
        size = images.image_size(record["image"], own.name)
        plate = functools.partial(read, index, "plate") if record["plate"] else None
        frame = Frame(own.name, functools.partial(read, index, "image"), read_plate=plate)
        frames.append(BoxedFrame(frame, to_annotations(own, size, classes, notes), size))
    lost = sum(len(one.objects) for one in remaining.values())
    notes["boxes left out: the video has no such frame"] += lost
    return frames


def open_boxes(
    labels: DatasetLabels, split: str, classes: tuple[str, ...], cache_key: tuple[Path, str] | None
) -> BoxSplit:
    """One split's frames with their boxes. What was corrected or left out is logged.

    Args:
        labels: those of the whole dataset.
        split: train, val or test.
        classes: the names that the boxes' labels will index.
        cache_key: the dataset's root and a name for the split, under which frames of video are
            cached as TFDS records. With None, they stay in memory.
    """
    notes, frames, digests = labels.notes.copy(), [], []
    boxes_text = repr([(one.name, one.boxes) for one in labels.splits[split]])
    stills = [one for one in labels.splits[split] if one.frame is None]
    checked = progress(
        threaded_map(_check_image, [one.path for one in stills], 4), "Checking", len(stills)
    )
    for still, (image_digest, size, orientation) in zip(stills, checked, strict=True):
        annotations = to_annotations(still, size, classes, notes, orientation)
        frames.append(BoxedFrame(Frame(still.name, still.path.read_bytes), annotations, size))
        digests.append(image_digest)
    if in_video := [one for one in labels.splits[split] if one.frame is not None]:
        digests += [file_digest(path) for path in sorted({one.path for one in in_video})]
        records: Sequence[Record]
        if cache_key:
            from fishjax.data import builders  # TFDS is slow to import, and may be absent.

            content = digest(boxes_text, *digests)
            records = builders.CachedRecords(builders.LifeClef, *cache_key, in_video, content)
        else:
            records = list(video_records(in_video))
        frames += _video_frames(in_video, records, classes, notes)
    samples: dict[str, list[Path]] = {}
    for name, paths in labels.samples.items() if split == "train" else ():
        for path in paths:
            try:
                digests.append(_check_image(path)[0])
                samples.setdefault(name, []).append(path)
            except InputError:  # LifeCLEF is published with some.
                notes["sample crops left out: not readable"] += 1
    counts = {what: count for what, count in notes.items() if count}
    for what, count in counts.items():
        log.warning("%s: %s: %d", split, what, count)
    return BoxSplit(frames, digest(boxes_text, *digests), classes, counts, samples)
