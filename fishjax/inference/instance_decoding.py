"""From an instance network's maps to single fish: peaks, suppression, voting and outlines."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, logit

from fishjax.inference.outlines import outline_length, trace_outline
from fishjax.models.instances import CENTRE, FISH, LIKENESS, LOG_SIZE, OFFSET, InstanceMaps
from fishjax.structures import MIN_SCORE, Instances

_UPSAMPLING = 4  # Outlines are traced on a grid this many times finer than the maps.
_WINDOW_MARGIN = 0.35  # A fish's cells may lie this share of its predicted box outside that box.
_SADDLE_SAMPLES = 9  # Points on the line between two peaks.
_LEAST_SAY = 0.05  # A network's say in a blend where it sees no fish, over that where it is sure.

type Corners = Float[np.ndarray, "*n 4"]  # Left, top, right and bottom, in cells.
type Window = tuple[slice, slice]


@dataclasses.dataclass(frozen=True)
class DecodeSettings:
    """The constants that turn maps into fish. They are saved with a model.

    Attributes:
        windows: the teacher sees a picture as this many windows across, and as many down.
        magnification: in the `accurate` variant, the student sees a picture this much larger.
        most: the most fish in a picture.
        min_peak: a lower peak of the centre map, or one that could not score this, is passed over.
        nms_iou: of two boxes that overlap by more, the one with the weaker centre goes.
        saddle: so it does if the centre map never dips below this share of it between the two.
        vote_iou: the cells whose boxes overlap a fish's by more are averaged into its box.
        assign_iou: a cell belongs to no fish unless its box overlaps that fish's by this much.
        full_agreement: a fish whose cells' boxes overlap its own by less, on average, scores lower.
        full_fill: so does a fish whose cells fill less of its box.
        likeness_weight: a fish's `LIKENESS` times this is added to the logit of its score.
        max_likeness: a higher likeness adds no more.
        full_side: a box smaller than a square of this many pixels of the source scores lower.
        usual_side: the side, at most `full_side`, at which a score does not depend on size.
        box_margin: a box grows by this share on each side, since faint fins are often left out.
        fast_bias: is added to the logit of the `fast` variant's scores, to calibrate its counts.
        accurate_bias: the same for the `accurate` variant.
    """

    windows: int = 1
    magnification: float = 1.0
    most: int = 1000
    min_peak: float = 0.1
    nms_iou: float = 0.5
    saddle: float = 0.7
    vote_iou: float = 0.55
    assign_iou: float = 0.1
    full_agreement: float = 0.75
    full_fill: float = 0.35
    likeness_weight: float = 2.0
    max_likeness: float = 0.2
    full_side: float = 30.0
    usual_side: float = 30.0
    box_margin: float = 0.02
    fast_bias: float = 0.0
    accurate_bias: float = 0.0


class Decoded(NamedTuple):
    """The fish of one picture, on the grid of its maps.

    Attributes:
        corners: the box of each fish.
        scores: from 0 to 1.
        owners: k + 1 at each cell that would belong to fish k if it is on a fish, or else 0.
        windows: for each fish, a part of the grid that holds all its cells.
        logits: that a cell is on any fish.
    """

    corners: Corners
    scores: Float[np.ndarray, " n"]
    owners: Int[np.ndarray, "h w"]
    windows: list[Window]
    logits: Float[np.ndarray, "h w"]


def resample(maps: InstanceMaps, grid: tuple[int, ...]) -> np.ndarray:
    """Returns the same predictions on another grid of (height, width), so they can be averaged."""
    halves = np.split(np.asarray(maps), [4], -1)  # OpenCV resizes at most four channels.
    resized = np.dstack([cv2.resize(half, grid[1::-1]) for half in halves])
    resized[..., LOG_SIZE] += np.log(np.divide(grid[1::-1], maps.shape[1::-1]))
    return resized


def blend(student: np.ndarray, teacher: np.ndarray, teacher_weight: float) -> np.ndarray:
    """Returns the weighted mean of two networks' maps, on the student's grid.

    Each has more say where it sees a fish, since each misses some that the other finds.
    """
    teacher, likeness = np.split(resample(teacher, student.shape), [LIKENESS], -1)
    student_say, teacher_say = (
        weight * (expit(maps[..., FISH, None]) + _LEAST_SAY)
        for weight, maps in ((1 - teacher_weight, student), (teacher_weight, teacher))
    )
    mean = student + teacher_say / (student_say + teacher_say) * (teacher - student)
    return np.dstack([mean, likeness])


def _cell_boxes(maps: np.ndarray) -> Corners:
    """Returns the box that each cell predicts."""
    sides = np.exp(np.minimum(maps[..., LOG_SIZE], 7))
    centres = maps[..., OFFSET] * np.maximum(sides, 2) / 2
    centres[..., 0] += np.arange(maps.shape[1]) + 0.5
    centres[..., 1] += np.arange(maps.shape[0])[:, None] + 0.5
    return np.concatenate([centres - sides / 2, centres + sides / 2], -1)


def _iou(boxes: Corners, box: Corners) -> Float[np.ndarray, "*n"]:
    left, top, right, bottom = np.moveaxis(boxes, -1, 0)
    width = np.maximum(np.minimum(right, box[2]) - np.maximum(left, box[0]), 0)
    shared = width * np.maximum(np.minimum(bottom, box[3]) - np.maximum(top, box[1]), 0)
    return shared / ((right - left) * (bottom - top) + np.prod(box[2:] - box[:2]) - shared + 1e-6)


def _window(box: Corners, row: int, column: int, grid: tuple[int, ...]) -> Window:
    """Returns the cells in and just around a box, and the one that predicted it."""
    margin = _WINDOW_MARGIN * (box[2:] - box[:2]) + 1
    first = np.clip(box[:2] - margin, 0, (column, row)).astype(int)
    last = np.clip(box[2:] + margin, (column, row), (grid[1] - 1, grid[0] - 1)).astype(int)
    return slice(first[1], last[1] + 1), slice(first[0], last[0] + 1)


def _prominent(
    centre: Float[np.ndarray, "h w"], cells: Int[np.ndarray, "n 2"], boxes: Corners, saddle: float
) -> Bool[np.ndarray, " n"]:
    """Returns whether the centre map dips between each peak and every earlier one that it touches.

    The middle of a large fish is a broad hill, with several small peaks on it.
    """
    starts = np.maximum(boxes[:, None, :2], boxes[:, :2])
    ends = np.minimum(boxes[:, None, 2:], boxes[:, 2:])
    weaker, stronger = np.nonzero(np.tril((ends > starts).all(-1), -1))
    lines = np.rint(np.linspace(cells[weaker], cells[stronger], _SADDLE_SAMPLES)).astype(int)
    heights = centre[lines[..., 0], lines[..., 1]]
    return ~np.isin(np.arange(len(cells)), weaker[heights.min(0) > saddle * heights[0]])


def decode(maps: InstanceMaps, settings: DecodeSettings) -> Decoded:
    """Returns a fish for each prominent peak of the centre map whose box repeats no stronger one's.

    Each cell goes to the fish whose box is most like the one that the cell predicts. A score is
    the geometric mean of the peak and of its cells' probability of fish. It is lowered where
    those cells disagree about the box, fill little of it, or look unlike the site's other fish.
    """
    maps = np.asarray(maps)
    grid = maps.shape[:2]
    fish, centre = expit(maps[..., FISH]), expit(maps[..., CENTRE])
    is_peak = centre >= cv2.dilate(centre, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(
        is_peak & (np.minimum(centre, np.sqrt(centre * fish)) > settings.min_peak)
    )
    peaks, boxes = centre[rows, columns], _cell_boxes(maps)
    proposed = boxes[rows, columns]
    rectangles = np.hstack([proposed[:, :2], proposed[:, 2:] - proposed[:, :2]]).tolist()
    apart = cv2.dnn.NMSBoxes(rectangles, peaks.tolist(), 0, settings.nms_iou, top_k=settings.most)
    kept = np.array(apart, int)
    cells = np.stack([rows, columns], 1)[kept]
    kept = kept[_prominent(centre, cells, proposed[kept], settings.saddle)]

    owners, best = np.zeros(grid, np.int32), np.zeros(grid, np.float32)
    corners, windows, overlaps = [], [], []
    for number, index in enumerate(kept, 1):
        window = _window(proposed[index], rows[index], columns[index], grid)
        votes = (_iou(boxes[window], proposed[index]) > settings.vote_iou) * centre[window] ** 2
        corners.append(np.einsum("hw,hwc->c", votes, boxes[window]) / max(votes.sum(), 1e-9))
        overlap = _iou(boxes[window], corners[-1])
        claim = overlap * peaks[index] ** 0.25
        is_won = (claim > best[window]) & (overlap > settings.assign_iou)
        best[window][is_won], owners[window][is_won] = claim[is_won], number
        windows.append(window)
        overlaps.append(overlap)

    clipped = np.clip(np.reshape(corners, (-1, 4)), 0, grid[::-1] * 2)
    areas = np.maximum((clipped[:, 2:] - clipped[:, :2]).prod(1), 0.5)
    scores, likeness = np.zeros((2, len(windows)))
    for k, (index, window) in enumerate(zip(kept, windows, strict=True)):
        own = owners[window] == k + 1
        on_fish, middle = fish[window][own], centre[window][own]
        mass = on_fish.sum() + 1e-6
        probability = np.sum(on_fish * middle) / (middle.sum() + 1e-6)
        agreement = min(np.sum(overlaps[k][own] * on_fish) / mass / settings.full_agreement, 1)
        fill = min(mass / areas[k] / settings.full_fill, 1)
        scores[k] = np.sqrt(peaks[index] * probability * agreement * fill)
        if maps.shape[-1] > LIKENESS:
            likeness[k] = np.sum(maps[window][own, LIKENESS] * middle) / (middle.sum() + 1e-6)
    evidence = settings.likeness_weight * np.minimum(likeness, settings.max_likeness)
    scores = expit(logit(scores) + evidence)
    return Decoded(clipped, scores, owners, windows, maps[..., FISH])


def box_sides(decoded: Decoded, cell: float) -> Float[np.ndarray, " n"]:
    """Returns the side of a square as large as each box, if a cell's side is `cell` pixels."""
    return cell * np.sqrt((decoded.corners[:, 2:] - decoded.corners[:, :2]).prod(1))


def weigh_by_size(
    decoded: Decoded, cell: float, settings: DecodeSettings
) -> Float[np.ndarray, " n"]:
    """Returns the scores with their odds in proportion to `box_sides`, up to `full_side`.

    A speck has too few pixels to tell it from debris, however sure the network is of each cell.
    """
    sides = box_sides(decoded, cell).clip(1, settings.full_side)
    return expit(logit(decoded.scores) + np.log(sides / settings.usual_side))


def to_instances(
    decoded: Decoded, size: tuple[int, ...], settings: DecodeSettings, bias: float = 0
) -> Instances:
    """Returns the fish with their outlines, best first, in pixels of a picture of `size`.

    `bias` is added to the logit of each score. A box grows to hold its fish's outline.
    """
    scale = np.divide(size[1::-1], decoded.owners.shape[::-1])
    scores = expit(logit(weigh_by_size(decoded, scale.mean(), settings)) + bias)
    order = np.argsort(-scores, kind="stable")
    order = order[scores[order] >= MIN_SCORE]
    outlines, areas = [], []
    for k in order:
        rows, columns = window = decoded.windows[k]
        own = expit(decoded.logits[window]) * (decoded.owners[window] == k + 1)
        fine = cv2.resize(own, None, fx=_UPSAMPLING, fy=_UPSAMPLING)
        mask = fine >= fine.max() / 2
        outline = trace_outline(mask) / _UPSAMPLING + (columns.start, rows.start)
        outlines.append((outline * scale).astype(np.float32))
        areas.append(np.count_nonzero(mask) * scale.prod() / _UPSAMPLING**2)
    corners = decoded.corners[order] * np.tile(scale, 2)
    extents = np.reshape([(x.min(0), x.max(0)) for x in outlines], (-1, 2, 2))
    corners = np.hstack(
        [np.minimum(corners[:, :2], extents[:, 0]), np.maximum(corners[:, 2:], extents[:, 1])]
    )
    growth = settings.box_margin * (corners[:, 2:] - corners[:, :2])
    corners = np.clip(corners + np.hstack([-growth, growth]), 0, size[1::-1] * 2)
    return Instances(
        boxes=np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).astype(np.float32),
        scores=scores[order].astype(np.float32),
        labels=np.zeros(len(order), int),
        outlines=outlines,
        areas=np.array(areas),
        lengths=np.array([outline_length(outline) for outline in outlines]),
    )
