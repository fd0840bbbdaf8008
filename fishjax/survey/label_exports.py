"""Some of a survey's frames with both COCO and YOLO labels, to correct and to train on."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np
import yaml

from fishjax.media import images
from fishjax.media.files import digest
from fishjax.progress import progress
from fishjax.survey import stills
from fishjax.survey.counting import Seen, Summary
from fishjax.survey.ledger import Ledger
from fishjax.survey.tracks import Fish

_ROOT = "exports/dataset"


def _chosen(summaries: Sequence[Summary], most: int) -> Iterator[Seen]:
    """Evenly spaced over all that was counted, whatever the threshold."""
    total = sum(summary.frames for summary in summaries)
    count = min(most, total)
    wanted = {(2 * i + 1) * total // (2 * count) for i in range(count)}
    everything = (
        Seen(file, moment)
        for summary in summaries
        for file in summary.recording.files
        for _, moment in summary.recording.counted(file)
    )
    return (seen for index, seen in enumerate(everything) if index in wanted)


def _name(seen: Seen) -> str:
    """It is unique with no folder, as labelling tools drop those. A fifth are for validation."""
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(seen.file.name).stem)[:40]
    tag = digest(seen.file.name, seen.file.content)[:8]
    split = "val" if int(digest(tag, str(int(seen.moment.time // 5))), 16) % 5 == 0 else "train"
    return f"{split}/{stem}_{tag}_{seen.moment.frame:06}"


def _yolo_line(fish: Fish, label: int, size: tuple[int, int]) -> bytes:
    x, y, width, height = fish.box
    points = fish.outline or [[x + width / 2, y + height / 2], [width, height]]
    shares = np.clip(np.divide(points, size[::-1]), 0, 1)
    return f"{label} {' '.join(f'{value:.6f}' for value in shares.flat)}\n".encode()


def _annotation(fish: Fish, label: int) -> dict[str, Any]:
    shape = {"segmentation": [np.ravel(fish.outline).tolist()]} if fish.outline else {}
    area = fish.area or cv2.contourArea(stills.corners(fish).astype(np.float32))
    return shape | {
        "category_id": label + 1,
        "bbox": fish.box,
        "area": area,
        "iscrowd": 0,
        "score": fish.score,
        "track_id": fish.track,
    }


def _write_pictures(ledger: Ledger, chosen: list[Seen]) -> None:
    def place(seen: Seen) -> str:
        return f"{_ROOT}/images/{_name(seen)}.jpg"

    missing = [seen for seen in chosen if not ledger.keep(place(seen))]
    with progress(None, "Exporting frames", len(missing)) as bar:
        for _, group in itertools.groupby(missing, lambda seen: seen.file.name):
            own = list(group)
            for seen, image in zip(
                own, stills.pictures(own[0].file, (s.moment for s in own)), strict=True
            ):
                ledger.write(place(seen), [images.encode_image(image, ".jpg")])
                bar.update()


def export_dataset(
    ledger: Ledger, summaries: Sequence[Summary], labels: Sequence[str], most: int
) -> None:
    """If any label file was edited, the whole dataset is left alone: its parts must agree."""
    if not most or ledger.hold(_ROOT, (".txt", ".json", ".yaml")):
        return
    categories = [
        {"id": i, "name": name, "supercategory": "fish"} for i, name in enumerate(labels, 1)
    ]
    about = {"description": "Model-labelled by fishjax"}
    coco: dict[str, Any] = {
        "info": about,
        "images": [],
        "annotations": [],
        "categories": categories,
    }
    chosen, splits = list(_chosen(summaries, most)), set()
    _write_pictures(ledger, chosen)
    for number, seen in enumerate(chosen, 1):
        name, (frame, time, size, fish) = _name(seen), seen.moment
        lines = (_yolo_line(one, labels.index(one.label), size) for one in fish)
        ledger.write(f"{_ROOT}/labels/{name}.txt", lines)
        splits.add(name.partition("/")[0])
        source = {"source": seen.file.name, "frame": frame, "time_s": round(time, 4)}
        coco["images"].append(
            {"id": number, "file_name": f"{name}.jpg", "height": size[0], "width": size[1]} | source
        )
        for one in fish:
            ids = {"id": len(coco["annotations"]) + 1, "image_id": number}
            coco["annotations"].append(ids | _annotation(one, labels.index(one.label)))
    folders = {
        split: f"images/{split if split in splits else min(splits, default=split)}"
        for split in ("train", "val")
    }
    described = yaml.safe_dump(
        folders | {"names": dict(enumerate(labels))}, allow_unicode=True, sort_keys=False
    )
    ledger.write(f"{_ROOT}/data.yaml", [described.encode()])
    ledger.write(f"{_ROOT}/annotations.json", [json.dumps(coco).encode()])
