"""VIAME CSV, as DIVE saves it: one file for a video, or for a folder of pictures."""

import collections
import csv
import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from fishjax.errors import InputError
from fishjax.formats import label_files
from fishjax.formats.detections import polygon_text, rounded
from fishjax.formats.label_files import Box, DatasetLabels, ImageLabels, Notes, Outline
from fishjax.media import video
from fishjax.media.discovery import find_videos
from fishjax.media.files import find_files
from fishjax.media.tables import open_text
from fishjax.sequences import evenly_spaced
from fishjax.structures import FrameInstances, Instances

_MOST_FRAMES = 2000  # Of one video. They are held in memory, and neighbours are much alike.
_TITLE_LINES = 5  # That a spreadsheet or a person may have put above the header.
_HEADER = (
    "# 1: Detection or Track-id,2: Video or Image Identifier,3: Unique Frame Identifier,"
    "4-7: Img-bbox(TL_x,TL_y,BR_x,BR_y),8: Detection or Length Confidence,"
    "9: Target Length (0 or -1 if invalid),10-11+: Repeated Species,Confidence Pairs or Attributes"
)
Marked = dict[tuple[str, int], list[tuple[Box, Outline]]]  # By identifier and frame.


def annotated_frame(time: float, fps: float, rate: float) -> int:
    """VIAME's number for the frame at `time`, when a video of `rate` is annotated at `fps`."""
    return math.floor(time * fps + 1e-9) if 0 < fps < 0.999 * rate else round(time * rate)


def _row(cells: list[str], where: str) -> tuple[Box, Outline]:
    def number(text: str, what: str) -> float:
        """A cell can hold a comma only if a spreadsheet made it the decimal mark."""
        return label_files.number(text.replace(",", "."), what, where)

    left, top, right, bottom = (number(cell, "a corner") for cell in cells[3:7])
    pairs = [cell for cell in cells[9:] if cell and not cell.startswith("(")]
    scores = [number(cell, "a species' score") for cell in pairs[1::2]]
    label = re.sub(r"^'(?=[=+\-@])", "", pairs[2 * scores.index(max(scores))]) if scores else None
    polygons: list[list[float]] = []
    for cell in cells[9:]:
        if ring := re.match(r"\((poly|hole)\)(.*)", cell):
            points = [number(word, "a polygon's point") for word in ring[2].split()]
            if ring[1] == "poly":
                polygons.append(points)
            elif polygons:  # A cut of no width joins a hole to the polygon before it.
                polygons[-1] += polygons[-1][:2] + points + points[:2] + polygons[-1][:2]
    return Box(label, left, top, right - left, bottom - top), polygons or None


def _table(path: Path) -> tuple[Marked, float]:
    """Its rows, and its annotation rate or 0. Any other CSV file has no rows."""
    lines, fps = label_files.read_lines(path), 0.0
    marked: Marked = collections.defaultdict(list)
    starts = (re.match(r'[ "]*\d+[ "]*([,;\t])', line) for line in lines)
    delimiter = next((start[1] for start in starts if start), ",")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells, where = [cell.strip() for cell in row], f"{path}, line {reader.line_num}"
            if cells and cells[0].startswith("#"):
                rate = re.search(r"fps:\s*(\d+\.?\d*)", " ".join(cells), re.IGNORECASE)
                fps = fps or (float(rate[1]) if rate else 0)
            elif len(cells) >= 9 and cells[0].isdigit():
                frame = int(label_files.number(cells[2], "the frame", where))
                marked[cells[1], frame].append(_row(cells, where))
            elif any(cells) and (marked or fps):
                raise InputError(f"{where}: a VIAME row has a track's number and 8 more cells.")
            elif any(cells) and reader.line_num > _TITLE_LINES:
                break
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    return marked, fps


def _sheet(
    name: str, path: Path, source: Path, rows: list[tuple[Box, Outline]], frame: int | None = None
) -> ImageLabels:
    return ImageLabels(
        name, path, source, [box for box, _ in rows], None, frame, [o for _, o in rows]
    )


def _video_sheets(
    name: str, path: Path, source: Path, marked: Marked, fps: float
) -> list[ImageLabels]:
    """VIAME counts frames at its own rate, so the video is read to find the source's numbers."""
    by_frame: dict[int, list[tuple[Box, Outline]]] = collections.defaultdict(list)
    for (_, frame), rows in marked.items():
        by_frame[frame] += rows
    numbers = {frame: frame for frame in by_frame}
    if fps:
        rate, numbers = float(video.read_header(path).rate), {}
        for shot in video.read_frames(path):
            numbers.setdefault(annotated_frame(float(shot.time), fps, rate), shot.number)
    if lost := by_frame.keys() - numbers.keys():
        raise InputError(f"{source} labels frame {min(lost)}, which {path} does not have.")
    return [
        _sheet(f"{name}/{numbers[frame]:06}", path, source, by_frame[frame], numbers[frame])
        for frame in evenly_spaced(sorted(by_frame), _MOST_FRAMES)
    ]


def read(root: Path) -> DatasetLabels:
    """Only frames with a row are used: a frame with none may never have been looked at."""
    stills, videos = (
        label_files.PictureIndex(found) for found in (find_files(root), find_videos(root))
    )
    found: dict[str, ImageLabels] = {}
    notes = Notes()
    for name, source in find_files(root, (".csv",)).items():
        (marked, fps), listed = _table(source), []
        if marked and (filmed := videos.find(name[:-4], source, None)):
            listed = _video_sheets(*filmed, source, marked, fps)
        else:
            for (stated, _), rows in marked.items():
                if picture := stills.find(
                    name[: name.rfind("/") + 1] + stated.removeprefix("'"), source, None
                ):
                    listed.append(_sheet(*picture, source, rows))
                else:
                    notes["boxes left out: no picture, and no video named as the CSV is"] += len(
                        rows
                    )
        for sheet in listed:
            if found.setdefault(sheet.name, sheet) is not sheet:
                raise InputError(
                    f"{found[sheet.name].source} and {source} both label {sheet.path}."
                )
    if not found:
        raise InputError(f"{root} has no VIAME CSV whose video or pictures are in that folder too.")
    splits = [
        label_files.named_split(sheet.path.parent.relative_to(root).as_posix())
        for sheet in found.values()
    ]
    return DatasetLabels(label_files.group_by_split(list(found.values()), splits), notes)


def _dive_scale(size: tuple[int, int], pixel_shape: Fraction) -> np.ndarray:
    """DIVE's (x, y) over ours. It resizes non-square pixels to square ones, with even sides."""
    height, width = size
    if pixel_shape == 1:
        return np.ones(2)
    return 2 * np.array(
        [math.ceil(width * pixel_shape / 2) / width, math.ceil(height / 2) / height]
    )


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
    fps = min(fps, rate) if fps >= 1 else rate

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
