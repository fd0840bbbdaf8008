"""Some of a survey's frames with both COCO and YOLO labels, to correct and to train on."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from fishjax.formats import coco, yolo
from fishjax.media.files import digest
from fishjax.progress import progress
from fishjax.structures import FrameInstances, Instances
from fishjax.survey import pictures
from fishjax.survey.counting import Survey
from fishjax.survey.recordings import CountedFile
from fishjax.survey.store import results
from fishjax.survey.store.edited_dataset import EditedDataset
from fishjax.survey.store.outputs import Outputs


def _evenly_spaced(
    files: Sequence[CountedFile], most: int
) -> Iterator[tuple[CountedFile, list[int]]]:
    """Each file with its share of `most` frames, which do not depend on the threshold."""
    total = sum(len(counted.frames) for counted in files)
    count = min(most, total)
    wanted = np.array([(2 * i + 1) * total // (2 * count) for i in range(count)], int)
    for counted in files:
        own = wanted[(wanted >= 0) & (wanted < len(counted.frames))]
        yield counted, counted.frames[own].tolist()
        wanted -= len(counted.frames)


def _stem(file_name: str, content: str, frame: FrameInstances) -> str:
    """`split/name`. The name is unique, as labelling tools drop folders. A fifth are `val`."""
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(file_name).stem)[:40]
    tag = digest(file_name, content)[:8]
    split = "val" if int(digest(tag, str(int(frame.time // 5))), 16) % 5 == 0 else "train"
    return f"{split}/{stem}_{tag}_{frame.number:06}"


def _with_outlines(fish: Instances) -> Instances:
    """The fish, with the ellipse in its box for each that a person drew, as trainers need one."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ellipse = 0.5 + 0.5 * np.stack([np.cos(angles), np.sin(angles)], 1)
    outlines = [
        fish.outlines[i] if fish.outlines and len(fish.outlines[i]) else box[:2] + box[2:] * ellipse
        for i, box in enumerate(fish.boxes)
    ]
    return dataclasses.replace(fish, outlines=outlines)


def export_dataset(
    survey: Survey, files: Sequence[CountedFile], outputs: Outputs, most: int
) -> None:
    """Writes up to `most` frames. What a user has corrected stays, and the rest is updated."""
    dataset = EditedDataset(survey.store, outputs, survey.tracks.classes)
    entries, has_outlines = [], results.has_outlines(survey.store)
    wanted, paths = [], list[Path]()
    for counted, numbers in _evenly_spaced(files, most):
        file, missing = counted.file, {}
        for number in numbers:
            frame = survey.counted_frame(counted, number)
            names = file.name, *file.former_names
            stem = dataset.choose_stem([_stem(name, file.content, frame) for name in names])
            if not stem:
                continue
            if path := dataset.stage_picture(stem):
                missing[frame.time] = path
            labels = dataset.class_indices[frame.instances.labels]
            fish = dataclasses.replace(frame.instances, labels=labels)
            fish = _with_outlines(fish) if has_outlines else fish
            if path := outputs.stage_export(dataset.label(stem)):
                yolo.write_labels(path, fish, frame.size)
            source = {"source": file.name, "frame": number, "time_s": round(frame.time, 4)}
            entries.append(coco.Image(f"{stem}.jpg", frame.size, fish, source))
        wanted.append((file, list(missing)))
        paths += missing.values()
    jpegs = progress(pictures.read_jpegs(wanted), "Exporting frames", len(paths))
    for path, jpeg in zip(paths, jpegs, strict=True):
        path.write_bytes(jpeg)
    if not most:
        return
    dataset.write_description({entry.file_name.partition("/")[0] for entry in entries})
    if path := dataset.stage_annotations():
        coco.write(path, entries, dataset.classes, "Model-labelled by fishjax")
