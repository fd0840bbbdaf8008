"""VIAME CSV, as DIVE saves it: one file for a video, or for a folder of pictures."""

import bisect
import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.detections import polygon_text, rounded
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, LabelledObject, Notes
from fishjax.media import video
from fishjax.media.discovery import find_videos
from fishjax.media.files import find_files
from fishjax.media.tables import open_text, unescape
from fishjax.media.user_tables import sniff_rows
from fishjax.progress import log
from fishjax.sequences import evenly_spaced
from fishjax.structures import FrameInstances, Instances

_MAX_FRAMES = 2000  # Of one video. They are held in memory, and neighbours are much alike.
# What DIVE and VIAME call their files, or add to a video's name, as in `annotations.viame.csv`.
_STOCK_WORDS = "annotations?|viame|dive|computed|output|results?|tracks|detections"
_STOCK_ENDING = re.compile(rf"((^|[._ -])({_STOCK_WORDS}))+( ?\(\d+\))?$", re.IGNORECASE)
_HEADER = (
    "# 1: Detection or Track-id,2: Video or Image Identifier,3: Unique Frame Identifier,"
    "4-7: Img-bbox(TL_x,TL_y,BR_x,BR_y),8: Detection or Length Confidence,"
    "9: Target Length (0 or -1 if invalid),10-11+: Repeated Species,Confidence Pairs or Attributes"
)


class _Row(NamedTuple):
    where: str  # The file and the line, for messages.
    identifier: str  # A picture's name, or the time in a video.
    frame: int  # Counted at the annotation rate.
    cells: list[str]


class TrackedBox(NamedTuple):
    """A row's track, its box in the source's pixels, and its likeliest species, if it has one."""

    track: int
    box: tuple[float, ...]
    species: str | None


def annotated_frame(time: float, fps: float, rate: float) -> int:
    """VIAME's number for the frame at `time`, when a video of `rate` is annotated at `fps`."""
    return math.floor(time * fps + 1e-9) if 0 < fps < 0.999 * rate else round(time * rate)


def _dive_scale(size: tuple[int, int], pixel_shape: Fraction) -> np.ndarray:
    """DIVE's (x, y) over ours. It resizes non-square pixels to square ones, with even sides."""
    if pixel_shape == 1:
        return np.ones(2)
    return 2 * np.ceil([float(size[1] * pixel_shape) / 2, size[0] / 2]) / size[::-1]


def _is_data(cells: list[str]) -> bool:
    return len(cells) >= 9 and cells[0].isdigit()


def _read_rows(path: Path) -> tuple[list[_Row], float]:
    """A file's rows, and its annotation rate or 0. Any other kind of CSV file has no rows."""
    rows, fps = [], 0.0
    for line, cells in sniff_rows(label_files.read_text(path), path, _is_data):
        where = f"{path}, line {line}"
        if cells[0].startswith("#"):  # DIVE writes `fps: 5`, and once wrote `fps=5`.
            stated = re.search(r'\bfps\s*[:=][\s"]*(\d+[.,]?\d*)', " ".join(cells), re.IGNORECASE)
            fps = fps or (float(stated[1].replace(",", ".")) if stated else 0)
        elif _is_data(cells):
            frame = int(label_files.number(cells[2], "the frame", where))
            rows.append(_Row(where, unescape(cells[1]), frame, cells))
        elif rows or fps:  # Before those, it is a title.
            raise InputError(f"{where}: a VIAME row has a track's number and 8 more cells.")
    return rows, fps


def _parse_object(row: _Row, scale: Sequence[float] = (1, 1)) -> LabelledObject:
    """The row's box and polygons, with each (x, y) divided by `scale`."""

    def number(text: str, what: str) -> float:
        # A cell has a comma only if a spreadsheet made it the decimal mark.
        return label_files.number(text.replace(",", "."), what, row.where)

    left, top, right, bottom = (number(cell, "a corner") for cell in row.cells[3:7])
    pairs = [cell for cell in row.cells[9:] if cell and not cell.startswith("(")]
    scores = [number(cell, "a species' score") for cell in pairs[1::2]]
    label = unescape(pairs[2 * scores.index(max(scores))]) if scores else None
    box = Box(label, left, top, right - left, bottom - top)
    polygons: list[list[float]] = []
    for cell in row.cells[9:]:
        if cell.startswith("(atr) rotation "):
            box = box.rotated(number(cell.split()[-1], "the rotation"))
        elif cell.startswith(("(poly)", "(hole)")):
            words = enumerate(cell.partition(")")[2].split())
            points = [number(word, "a polygon's point") / scale[i % 2] for i, word in words]
            if cell.startswith("(poly)"):
                polygons.append(points)
            elif polygons:  # A cut of no width joins a hole to the polygon before it.
                polygons[-1] += polygons[-1][:2] + points + points[:2] + polygons[-1][:2]
    x, y, width, height = (value / scale[i % 2] for i, value in enumerate(box[1:5]))
    return Box(label, x, y, width, height), polygons or None


def _stated_times(rows: list[_Row], rate: float) -> dict[int, float]:
    """The seconds that column 2 gives for each frame, or nothing if it holds no times."""
    if not any(re.fullmatch(r"\d+:\d[\d:.,]*( [AP]M)?", row.identifier) for row in rows):
        return {}
    times = {}
    for row in rows:
        parts = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", row.identifier.replace(",", "."))
        times[row.frame] = np.dot([*map(float, parts.groups())], (3600, 60, 1)) if parts else np.nan
    interval = times[max(times)] / max(*times, 1)
    # A spreadsheet drops the hours or the decimals of a time that it saves.
    if not all(abs(frame * interval - time) < 1 / rate for frame, time in times.items()):
        raise InputError(
            f"{rows[0].where}: the file gives no frame rate, and its times are too rough to tell "
            "it. Add a first line such as `# metadata,fps: 5`, with the rate of the annotations."
        )
    return times


def _video_labels(
    name: str, path: Path, source: Path, rows: list[_Row], fps: float
) -> list[ImageLabels]:
    """The labelled frames, by the video's own numbers, which decoding it gives."""
    header = video.read_header(path)
    rate, numbers, times = float(header.rate), [], []
    for decoded in video.read_frames(path):
        numbers.append(decoded.number)
        times.append(float(decoded.time))
    scale = _dive_scale(decoded.size, header.pixel_shape).tolist()
    source_frames: dict[int, int] = {}
    if fps:
        for number, time in zip(numbers, times, strict=True):
            source_frames.setdefault(annotated_frame(time, fps, max(rate, 1)), number)
    elif stated := _stated_times(rows, rate):  # Containers and labels round to a millisecond.
        indices = {frame: bisect.bisect(times, time - 1e-3) for frame, time in stated.items()}
        source_frames = {frame: numbers[i] for frame, i in indices.items() if i < len(numbers)}
    else:
        log.warning("%s gives no rate or times, so its frames are taken to be the video's.", source)
        source_frames = {row.frame: row.frame for row in rows}
    objects = collections.defaultdict(list)
    for row in rows:
        if row.frame not in source_frames:
            raise InputError(f"{source} labels frame {row.frame}, which {path} does not have.")
        objects[source_frames[row.frame]].append(_parse_object(row, scale))
    split = label_files.named_split(name.rpartition("/")[0])
    return [
        ImageLabels(f"{name}/{number:06}", path, source, objects[number], None, number, split)
        for number in evenly_spaced(sorted(objects), _MAX_FRAMES)
    ]


def _still_labels(
    name: str, source: Path, rows: list[_Row], stills: label_files.FileIndex
) -> list[ImageLabels]:
    """The labels of the pictures that the rows name, and that exist."""
    images: dict[str, ImageLabels] = {}
    for row in rows:
        if file := stills.find(f"{name.rpartition('/')[0]}/{row.identifier}", source):
            split = label_files.named_split(file[0].rpartition("/")[0])
            image = images.setdefault(file[0], ImageLabels(*file, source, [], split=split))
            image.objects.append(_parse_object(row))
    return list(images.values())


def _find_video(source: Path, row: _Row, videos: dict[str, Path]) -> tuple[str, Path] | None:
    """The video of a CSV file that is not named exactly as it is."""
    index, stem = label_files.FileIndex(videos), video_stem(source)
    if found := index.find(stem, source) or index.find(row.identifier, source):
        return found
    if stem or re.search("[a-z]", row.identifier, re.IGNORECASE):  # It names some other file.
        return None
    beside = [(name, path) for name, path in videos.items() if path.parent == source.parent]
    if len(beside) > 1:
        raise InputError(f"{source} could label any video beside it. Name it after its own.")
    return beside[0] if beside else None


def read(root: Path) -> DatasetLabels:
    """The frames that have a row. One that has none may never have been annotated."""
    videos, notes = find_videos(root), Notes()
    video_index = label_files.FileIndex(videos)
    still_index = label_files.FileIndex(label_files.find_images(root))
    images = []
    for name, source in find_files(root, (".csv",)).items():
        rows, fps = _read_rows(source)
        if not rows:
            label_files.note_files(notes, "CSV files left out: no VIAME row", [name])
            continue
        file = video_index.find(name[: -len(".csv")], source)
        stills = [] if file else _still_labels(name, source, rows, still_index)
        if not stills and (file := file or _find_video(source, rows[0], videos)):
            images += _video_labels(*file, source, rows, fps)
            continue
        images += stills
        if lost := len(rows) - sum(len(still.objects) for still in stills):
            log.warning("%s has %d rows whose picture or video is missing.", source, lost)
            notes["boxes left out: no picture, and no video named as the CSV is"] += lost
    if not images:
        raise InputError(f"{root} has no VIAME CSV whose video or pictures are in that folder too.")
    return label_files.group_by_split(images, notes)


def is_viame(path: Path) -> bool:
    """Whether a CSV file has VIAME's header, or rows as VIAME's are."""
    text = label_files.read_text(path)
    return "1: Detection or Track-id" in text[:100] or bool(sniff_rows(text, path, _is_first_row))


def _is_first_row(cells: list[str]) -> bool:
    return _is_data(cells) and cells[2].isdigit() and not cells[1].isalpha()


def video_stem(path: Path) -> str:
    """The name of a CSV file without what DIVE adds to its video's name."""
    return _STOCK_ENDING.sub("", path.stem)


def _tracked_box(row: _Row, scale: Sequence[float] = (1, 1)) -> TrackedBox:
    box = _parse_object(row, scale)[0]
    return TrackedBox(int(row.cells[0]), tuple(box[1:5]), box.label)


def read_picture_tracks(path: Path) -> dict[str, list[TrackedBox]]:
    """The boxes by their second column, which in a file of stills is each picture's name."""
    pictures = collections.defaultdict(list)
    for row in _read_rows(path)[0]:
        pictures[row.identifier].append(_tracked_box(row))
    return pictures


def _export_rate(fps: float, rate: float) -> float:
    return min(fps, rate) if fps >= 1 else rate


def read_video_tracks(
    path: Path,
    frames: Sequence[tuple[int, float]],
    size: tuple[int, int],
    header: video.VideoHeader,
    fps: float,
) -> dict[int, list[TrackedBox]]:
    """The boxes of each sampled frame, from a file such as `write_video` writes.

    Args:
        path: the CSV file.
        frames: the number and the time of each frame that was sampled.
        size: their (height, width).
        header: the video's.
        fps: the rate of sampling. It is used if the file states none.
    """
    rows, stated = _read_rows(path)
    rate, scale = max(float(header.rate), 1), _dive_scale(size, header.pixel_shape).tolist()
    own = _export_rate(fps, rate)
    if stated and not math.isclose(stated, own, rel_tol=1e-3):
        raise InputError(f"{path} has {stated:g} frames a second, but the survey has {own:g}.")
    numbers = {annotated_frame(time, own, rate): number for number, time in frames}
    boxes: dict[int, list[TrackedBox]] = {number: [] for number, _ in frames}
    for row in (row for row in rows if row.frame in numbers):
        boxes[numbers[row.frame]].append(_tracked_box(row, scale))
    if lost := sum(row.frame not in numbers for row in rows):
        log.warning("%s has %d rows on frames that were not surveyed.", path, lost)
    return boxes


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search('[,"\r\n]', text) else text


def _write(
    path: Path, frames: Iterable[tuple[str, int, Instances]], classes: Sequence[str], fps: float
) -> None:
    """Writes (identifier, frame number, fish). DIVE reads this file, so no name is escaped."""
    names = [_quote(name) for name in classes]
    with open_text(path) as file:
        # DIVE needs every digit: at 29.97 for 30000/1001, it shows most boxes a frame late.
        file.write(f"{_HEADER}\n# metadata,fps: {str(float(fps)).removesuffix('.0')}\n")
        for identifier, number, fish in frames:
            assert fish.track_ids is not None
            frame = f"{_quote(identifier)},{number}"
            columns = fish.track_ids.tolist(), rounded(fish.boxes), rounded(fish.scores, 4)
            for i, (track, (x, y, width, height), score) in enumerate(zip(*columns, strict=True)):
                box = f"{x:.1f},{y:.1f},{x + width:.1f},{y + height:.1f}"
                points = polygon_text(fish.outlines[i]) if fish.outlines else ""
                polygon = points and f",(poly) {points}"
                # The length is -1, for unknown, as VIAME's lengths are not in pixels.
                file.write(
                    f"{track},{frame},{box},{score},-1,{names[fish.labels[i]]},{score}{polygon}\n"
                )


def _timestamp(seconds: float) -> str:
    minutes, microseconds = divmod(round(seconds * 1e6), 60_000_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{microseconds / 1e6:09.6f}"


def write_video(
    path: Path,
    frames: Iterable[FrameInstances],
    classes: Sequence[str],
    header: video.VideoHeader,
    fps: float,
) -> None:
    """Writes one video's tracks.

    Args:
        path: the CSV file.
        frames: in order, with track ids.
        classes: the names that the labels index.
        header: the video's. Its `rate` and `pixel_shape` are used.
        fps: the rate at which `frames` were sampled, or 0 for every frame. DIVE refuses a rate
            under 1, so such frames are numbered at the video's own rate.
    """
    rate = max(float(header.rate), 1)
    fps = _export_rate(fps, rate)

    def convert(frame: FrameInstances) -> tuple[str, int, Instances]:
        fish = frame.instances
        if header.pixel_shape != 1:
            scale = _dive_scale(frame.size, header.pixel_shape)
            outlines = fish.outlines and [outline * scale for outline in fish.outlines]
            fish = dataclasses.replace(
                fish, boxes=fish.boxes * np.tile(scale, 2), outlines=outlines
            )
        return _timestamp(frame.time), annotated_frame(frame.time, fps, rate), fish

    _write(path, map(convert, frames), classes, fps)


def natural_key(name: str) -> list[tuple[int, int, str]]:
    """The sort key of DIVE's order of pictures, in which `img2` comes before `img10`."""
    chunks = re.findall(r"(\d+)|(\D+)", name)
    return [(0, int(digits), "") if digits else (1, 0, text) for digits, text in chunks]


def write_stills(
    path: Path, stills: Iterable[tuple[str, Instances]], classes: Sequence[str]
) -> None:
    """Writes the (file name, fish) of all the pictures of a folder, also those with no fish.

    They may come in any order, and are numbered in DIVE's.
    """
    ordered = sorted(stills, key=lambda still: natural_key(still[0]))
    _write(path, ((name, i, fish) for i, (name, fish) in enumerate(ordered)), classes, 1)
