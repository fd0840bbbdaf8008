"""What a list of edits means: the names of tracks, corrected frames, and verified MaxN.

A frame that a person has corrected holds exactly the fish that they left in it, at any threshold
and under any model. Its first edit takes a snapshot of the fish that counted, and later edits
change that list. Those fish are then matched to the model's tracks by their boxes.
"""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from fishjax.ops.boxes import box_iou
from fishjax.survey.naming import UNNAMED
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.edits import Box, Edit
from fishjax.survey.store.files import SurveyFile

_MIN_IOU = 0.3  # For two boxes in one frame to be the same fish.


@dataclasses.dataclass
class MarkedFish:
    """A fish of a corrected frame.

    Attributes:
        track: its number when it was marked. That may be a track of an earlier model.
        seen_as: its label at that time.
        named: the edit that gave it a species in this frame, if any has.
        added: the edit that added it, unless the model found it.
    """

    track: int
    box: Box
    seen_as: str
    named: Edit | None = None
    added: Edit | None = None
    is_deleted: bool = False


@dataclasses.dataclass
class CorrectedFrame:
    """The fish of a frame by their numbers, and the edit that `confirmed` each species' count."""

    marked: dict[int, MarkedFish] = dataclasses.field(default_factory=dict)
    confirmed: dict[str, Edit] = dataclasses.field(default_factory=dict)

    def apply(self, edit: Edit) -> None:
        if edit.kind == "confirm" and edit.species:
            self.confirmed[edit.species.casefold()] = edit
        elif edit.kind in ("keep", "add") and edit.track and edit.box and edit.species:
            added = edit if edit.kind == "add" else None
            self.marked[edit.track] = MarkedFish(edit.track, edit.box, edit.species, added, added)
        elif edit.kind == "delete" and edit.track in self.marked:
            self.marked[edit.track].is_deleted = True
        elif edit.kind == "rename" and edit.track in self.marked:
            self.marked[edit.track].named = edit

    def named_species(self, after: int) -> set[str]:
        """The species, case-folded, that fish were given here by edits with an id over `after`."""
        edits = (fish.named for fish in self.marked.values() if fish.named)
        return {edit.species.casefold() for edit in edits if edit.species and edit.id > after}

    def match(self, tracks: np.ndarray, boxes: np.ndarray) -> list[tuple[MarkedFish, int | None]]:
        """Each fish that is not deleted, with the index of its detection if the model has one."""
        indices = {track: i for i, track in enumerate(tracks.tolist()) if track in self.marked}
        marked = [fish for fish in self.marked.values() if not fish.is_deleted]
        loose = [fish for fish in marked if fish.track not in indices]
        free = sorted(set(range(len(tracks))) - set(indices.values()))
        for row, column in match_boxes([fish.box for fish in loose], boxes[free]):
            indices[loose[row].track] = free[column]
        return [(fish, indices.get(fish.track)) for fish in marked]


def match_boxes(
    first: Collection[Sequence[float]] | np.ndarray,
    second: Collection[Sequence[float]] | np.ndarray,
) -> list[tuple[int, int]]:
    """The pairs of indices of the boxes that show the same fish. Each is in one pair at most."""
    if not len(first) or not len(second):
        return []
    overlaps = box_iou(np.array(first, float), np.array(second, float))
    overlaps[overlaps < _MIN_IOU] = 0
    pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    return [(int(row), int(column)) for row, column in pairs if overlaps[row, column]]


class Corrections:
    """The outcome of the edits that have been added so far.

    Attributes:
        names: by track number, the newest edit that gave the track a species.
        whole_names: the same, of `name` edits alone. Only those change other corrected frames.
        frames: the corrected frames, by content and frame number.
        verifications: the `verify` edits, by content.
        measurements: the `measure` edits, by content.
        newest: the id of the newest edit, by content.
    """

    def __init__(self, store: Store, files: Iterable[SurveyFile], edits: Iterable[Edit]) -> None:
        self.names: dict[int, Edit] = {}
        self.whole_names: dict[int, Edit] = {}
        self.frames: dict[str, dict[int, CorrectedFrame]] = collections.defaultdict(dict)
        self.verifications: dict[str, list[Edit]] = collections.defaultdict(list)
        self.measurements: dict[str, list[Edit]] = collections.defaultdict(list)
        self.newest: dict[str, int] = {}
        self._store = store
        self._files: dict[str, list[SurveyFile]] = collections.defaultdict(list)
        self._snapshots: dict[tuple[str, int], CorrectedFrame] = {}
        for file in files:
            self._files[file.content].append(file)
        self.extend(edits)

    def extend(self, edits: Iterable[Edit]) -> None:
        """Applies newer edits. Those of files that are not in the survey are passed over."""
        for edit in (edit for edit in edits if edit.content in self._files):
            place = edit.content, edit.frame
            self.newest[edit.content] = edit.id
            if edit.kind == "snapshot":
                self._snapshots[place] = CorrectedFrame()
            elif edit.kind == "keep":
                self._snapshots[place].apply(edit)
            elif edit.kind == "verify":
                self.verifications[edit.content].append(edit)
            elif edit.kind == "measure":
                self.measurements[edit.content].append(edit)
            elif edit.kind != "name":
                self.frames[edit.content].setdefault(edit.frame, self._snapshots[place]).apply(edit)
            if edit.kind in ("name", "rename") or (edit.kind == "add" and edit.species != UNNAMED):
                named = dict.fromkeys(self._named_tracks(edit), edit)
                self.names |= named
                if edit.kind == "name":
                    self.whole_names |= named

    def _named_tracks(self, edit: Edit) -> Iterator[int]:
        """The track that was named and, if that is no longer in the survey, those in its place."""
        assert edit.track
        yield edit.track
        files = self._files[edit.content]
        if any(edit.track in file.track_numbers for file in files):
            return
        # A fish that a person drew is no track of that model, but may be one of a later model.
        is_older = edit.box and edit.track < min(file.first_track for file in files)
        own_place = [[edit.frame, *(edit.box or ())]] if is_older else []
        for frame, *box in edit.details.get("anchors", own_place):
            found = results.read_boxes(self._store, edit.content, frame, frame)
            for _, index in match_boxes([box], found["box"]):
                yield from (file.first_track + int(found["track"][index]) for file in files)

    @property
    def given(self) -> dict[int, str]:
        """The species that people have given, by track number."""
        return {number: edit.species for number, edit in self.names.items() if edit.species}

    def species_in_frame(self, fish: MarkedFish, track: int) -> str | None:
        """The species that a person gave to this fish, in its frame or for its whole `track`."""
        edits = fish.named, self.whole_names.get(fish.track), self.whole_names.get(track)
        newest = max(filter(None, edits), key=lambda edit: edit.id, default=None)
        return newest and newest.species

    def frame_species(self) -> set[str]:
        """The species that are in a corrected frame, or that are verified to be absent."""
        marked = (
            fish
            for frames in self.frames.values()
            for frame in frames.values()
            for fish in frame.marked.values()
            if fish.named and not fish.is_deleted
        )
        verified = (edit for edits in self.verifications.values() for edit in edits)
        species = {self.species_in_frame(fish, fish.track) for fish in marked}
        absent = {edit.species for edit in verified if not edit.details["maxn"]}
        return set(filter(None, species | absent))

    def of_file(self, file: SurveyFile) -> Mapping[int, CorrectedFrame]:
        return self.frames.get(file.content, {})
