"""Turning what a person does to a frame into edits. The app and `--stage=edit` both use this."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fishjax.errors import InputError
from fishjax.ops.boxes import box_centres, clip_boxes
from fishjax.survey import naming
from fishjax.survey.corrections import match_boxes
from fishjax.survey.counting import Survey
from fishjax.survey.recordings import Recording
from fishjax.survey.store import edits, results
from fishjax.survey.store.edits import Box, Edit, Kind
from fishjax.survey.store.files import SurveyFile
from fishjax.survey.tracks import REJECTED
from fishjax.survey.verification import confirmed_peaks, coverage

_MAX_PARTS = 20
_MAX_NAME_LENGTH = 200


class Fish(NamedTuple):
    """A fish of a frame. Edits know it as `marked`, which is its `track` under the same model."""

    track: int
    marked: int
    box: Box
    species: str


def checked_name(survey: Survey, text: str) -> str:
    """A species as the survey spells it, if it has that species already."""
    species = naming.clean_name(text)
    if not 0 < len(species) <= _MAX_NAME_LENGTH:
        raise InputError(f"A species needs a name of 1 to {_MAX_NAME_LENGTH} characters.")
    index = survey.tracks.index(species)
    return species if index is None else survey.tracks.class_name(index)


def name_track(survey: Survey, number: int, species: str) -> Edit:
    """The edit that gives a species to a whole track."""
    if edit := edits.name_edit(survey.store, number, checked_name(survey, species)):
        return edit
    raise InputError(f"This survey has no track {number}.")


def verify(recording: Recording, survey: Survey, label: str) -> Edit:
    """The edit that makes the highest confirmed count of a label its MaxN."""
    peaks = confirmed_peaks(survey.corrections, recording.files, label)
    if not peaks:
        raise InputError(f"Confirm a counted frame of {recording.deployment.name} for {label}.")
    maxn, counted, frame = peaks[0]
    details = {"maxn": maxn} | coverage(recording)
    return Edit("verify", counted.file.content, frame, species=label, details=details)


def fish_at(fish: Sequence[Fish], place: Sequence[float]) -> Fish | None:
    """The fish that matches a box, or whose box holds a point and has the nearest centre."""
    boxes = np.reshape([one.box for one in fish], (-1, 4))
    if len(place) == 4:
        return next((fish[index] for _, index in match_boxes([tuple(place)], boxes)), None)
    offsets = np.abs(box_centres(boxes) - place)
    distances = np.where((offsets <= boxes[:, 2:] / 2).all(1), np.hypot(*offsets.T), np.inf)
    return fish[distances.argmin()] if np.isfinite(distances).any() else None


class FrameEditor:
    """Collects the `edits` of one frame. Nothing is saved here.

    Attributes:
        fish: those that count, and those that would if their tracks were not rejected.
        deleted: those that a person has taken out of this frame.
        faint: the model's other detections, which a click may make count.
    """

    def __init__(self, survey: Survey, file: SurveyFile, number: int) -> None:
        self._survey, self._file, self._number = survey, file, number
        frames = list(results.read_frames(survey.store, file.content, -1, False, number, number))
        if not frames:
            sampled = results.read_frame_times(survey.store, file.content)["frame"]
            raise InputError(
                f"Frame {number} of {file.name} was not surveyed. The nearest one that was is "
                f"frame {sampled[np.abs(sampled - number).argmin()]}."
            )
        self._size, found = frames[0].size, frames[0].instances
        assert found.track_ids is not None
        tracks = found.track_ids + file.first_track
        detected = [
            Fish(track, track, tuple(box), survey.tracks.text(track))
            for track, box in zip(tracks.tolist(), found.boxes.tolist(), strict=True)
        ]
        self.edits: list[Edit] = []
        self.deleted: list[Fish] = []
        self._snapshot: list[Edit] = []
        if corrected := survey.corrections.of_file(file).get(number):
            matches, rows = survey.corrected_rows(number, corrected, tracks, found.boxes)
            self.fish = [
                Fish(int(row["track"]), one.track, one.box, survey.tracks.class_name(row["label"]))
                for (one, _), row in zip(matches, rows, strict=True)
            ]
            gone = (one for one in corrected.marked.values() if one.is_deleted)
            self.deleted = [Fish(one.track, one.track, one.box, one.seen_as) for one in gone]
        else:
            self.fish = detected[: np.count_nonzero(found.scores > survey.threshold)]
            self._snapshot = [Edit("snapshot", file.content, number)]
            self._snapshot += [self._edit("keep", one) for one in self.fish]
        taken = {one.track for one in self.fish}
        self.faint = [one for one in detected if one.track not in taken]

    def _edit(self, kind: Kind, fish: Fish) -> Edit:
        details: dict[str, object] = {}
        if kind in ("add", "rename") and fish.track in self._file.track_numbers:
            details["anchors"] = edits.track_anchors(self._survey.store, self._file, fish.track)
        place = self._file.content, self._number, fish.box
        return Edit(kind, *place, fish.marked, fish.species, details)

    def _append(self, edit: Edit) -> None:
        self.edits += [*self._snapshot, edit]
        self._snapshot = []

    def find(self, track: int) -> Fish:
        for fish in self.fish:
            if fish.track == track:
                return fish
        raise InputError(f"Frame {self._number} of {self._file.name} has no fish {track}.")

    def _clipped(self, box: Sequence[float]) -> Box:
        clipped = clip_boxes(np.array(box, float), self._size).round(1)
        if not all(map(math.isfinite, box)) or clipped[2:].min() < 1:
            height, width = self._size
            raise InputError(f"A fish needs a box inside the picture, which is {width}x{height}.")
        return tuple(clipped.tolist())

    def _box_around(self, point: Sequence[float]) -> Box:
        """A box of the size of the frame's other fish."""
        if not (0 <= point[0] <= self._size[1] and 0 <= point[1] <= self._size[0]):
            raise InputError(f"That point is outside the {self._size[1]}x{self._size[0]} picture.")
        longest = max(self._size)
        sizes = [fish.box[2:] for fish in self.fish] or [(0.08 * longest, 0.05 * longest)]
        size = np.median(sizes, 0)
        return self._clipped([*(point - size / 2), *size])

    def clickable(self) -> list[Fish]:
        """The faint detections that are not another view of a fish that counts."""
        others = [fish.box for fish in self.fish if fish.species != naming.NOT_A_FISH]
        return [one for one in self.faint if not match_boxes([one.box], others)]

    def add(self, place: Sequence[float], species: str, track: int | None = None) -> Fish:
        """Adds a fish in a box, or at a point, where it takes the box of a faint detection.

        `track` makes it a part of that track.
        """
        species = checked_name(self._survey, species)
        if species == naming.NOT_A_FISH:
            raise InputError(f"A fish that is added cannot be called {species!r}.")
        if len(place) == 2 and (faint := fish_at(self.clickable(), place)):
            box, track = faint.box, faint.track
            self.faint.remove(faint)
        else:
            box = self._clipped(place) if len(place) == 4 else self._box_around(place)
        track = track or edits.new_track_number(self._survey.store)
        fish = Fish(track, track, box, species)
        self.fish.append(fish)
        edit = self._edit("add", fish)
        self._append(edit._replace(details={**edit.details, "place": list(place)}))
        return fish

    def has_added(self, place: Sequence[float]) -> bool:
        """Whether the frame has a fish that a person added at just this point or box."""
        corrected = self._survey.corrections.of_file(self._file).get(self._number)
        marked = corrected.marked.values() if corrected else ()
        added = (fish.added for fish in marked if fish.added and not fish.is_deleted)
        return any(edit.details["place"] == list(place) for edit in added)

    def delete(self, fish: Fish) -> None:
        """Takes a fish out of this frame alone."""
        self.fish.remove(fish)
        self._append(self._edit("delete", fish))

    def move(self, fish: Fish, box: Sequence[float]) -> None:
        """Gives a fish another box."""
        self.delete(fish)
        self.add(box, fish.species, fish.track)

    def split(self, fish: Fish, parts: int = 2) -> None:
        """Replaces a fish by `parts` fish, side by side along the longer side of its box."""
        if not 2 <= parts <= _MAX_PARTS:
            raise InputError(f"A fish can be split into 2 to {_MAX_PARTS}, not {parts}.")
        self.delete(fish)
        axis = int(fish.box[3] > fish.box[2])
        for part in range(parts):
            box = list(fish.box)
            box[2 + axis] /= parts
            box[axis] += part * box[2 + axis]
            self.add(box, fish.species)

    def rename(self, fish: Fish, species: str) -> None:
        """Gives a species to a fish and its track, except in other corrected frames."""
        renamed = fish._replace(species=checked_name(self._survey, species))
        self.fish[self.fish.index(fish)] = renamed
        self._append(self._edit("rename", renamed))

    def confirm(self, species: str) -> None:
        """Records that the frame holds exactly the fish of this species that it has now."""
        species = checked_name(self._survey, species)
        if self._survey.tracks.index(species) == REJECTED:
            raise InputError(f"{species!r} has no count to confirm.")
        if species != naming.UNNAMED:
            for fish in [fish for fish in self.fish if fish.species == species]:
                self.rename(fish, species)
        self._append(Edit("confirm", self._file.content, self._number, species=species))
