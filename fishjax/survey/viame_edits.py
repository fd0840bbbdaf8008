"""Edits from a VIAME file that was corrected in DIVE: how it differs from the survey."""

import collections
from pathlib import Path, PurePosixPath

import numpy as np

from fishjax.errors import InputError
from fishjax.formats import viame
from fishjax.formats.viame import TrackedBox
from fishjax.media import video
from fishjax.survey import editing, naming
from fishjax.survey.edit_files import FROM_FILE, find_file
from fishjax.survey.editing import FrameEditor
from fishjax.survey.session import Session
from fishjax.survey.store import edits, results
from fishjax.survey.store.edits import Box, Edit
from fishjax.survey.store.files import SurveyFile

_TOLERANCE = 2  # Pixels. DIVE rounds corners to whole pixels.


def _is_same(first: Box, second: Box) -> bool:
    return bool(np.abs(np.subtract(first, second)).max() <= _TOLERANCE)


def _read(session: Session, path: Path) -> dict[str, dict[int, list[TrackedBox]]]:
    """The boxes by file and frame. It lists each frame that the file's export would cover."""
    names = [path.with_suffix("").as_posix(), viame.video_stem(path), path.parent.name]
    pictures = viame.read_picture_tracks(path)
    found = {name: find_file(session, f"{path.parent.name}/{name}", path) for name in pictures}
    if found and all(file and not file.is_video for file in found.values()):
        folders = {PurePosixPath(file.name).parent for file in found.values() if file}
        stills = (name for name, file in session.files.items() if not file.is_video)
        boxes = {file.name: {0: pictures[name]} for name, file in found.items() if file}
        covered = [name for name in stills if PurePosixPath(name).parent in folders]
        return {**{name: {0: []} for name in covered}, **boxes}
    names += list(pictures)[:1]
    file = next(filter(None, (find_file(session, name, path) for name in names)), None)
    if not file or not file.is_video:
        raise InputError(
            f"{path} is not about this survey's footage. Name it after its video, as in "
            "dive.mp4.csv; or, for stills, check that the survey has every picture that it names."
        )
    frames = results.read_frame_times(session.store, file.content).tolist()
    (first,) = results.read_frames(session.store, file.content, 1, False, 0, frames[0][0])
    header, fps = video.read_header(file.path), session.store.get("settings")["video.fps"]
    return {file.name: viame.read_video_tracks(path, frames, first.size, header, fps)}


def _counted_frames(session: Session, name: str) -> dict[int, list[tuple[int, Box]]]:
    """The track and box of each fish that an export has, by frame."""
    frames = {}
    for deployment in (one for one in session.deployments.values() if name in one.files):
        counted = session.recording(deployment).files[deployment.files.index(name)]
        for number, _, _, fish in session.survey.counted_frames(counted, outlines=False):
            assert fish.track_ids is not None
            frames[number] = list(zip(fish.track_ids.tolist(), fish.boxes.tolist(), strict=True))
    return frames


def _agree(boxes: list[TrackedBox], fish: list[tuple[int, Box]]) -> bool:
    known = dict(fish)
    return len(boxes) == len(known) and all(
        one.track in known and _is_same(one.box, known[one.track]) for one in boxes
    )


def _model_fish(session: Session, file: SurveyFile, number: int) -> list[tuple[int, Box]]:
    found = results.read_boxes(session.store, file.content, number, number)
    found = found[found["score"] > session.survey.threshold]
    return list(zip((found["track"] + file.first_track).tolist(), found["box"], strict=True))


def _frame_edits(
    editor: FrameEditor,
    boxes: list[TrackedBox],
    exported: set[int],
    numbers: dict[int, int],
    usual: str,
) -> list[Edit]:
    """The edits that leave a frame with these boxes. `numbers` maps DIVE's tracks to ours."""
    wanted = {numbers[one.track]: one for one in boxes}
    for fish in [fish for fish in editor.fish if fish.track in exported]:
        if fish.track not in wanted:
            editor.delete(fish)
        elif not _is_same(fish.box, box := wanted.pop(fish.track).box):
            editor.move(fish, box)
    for track, one in wanted.items():
        if not any(_is_same(fish.box, one.box) for fish in editor.fish):
            editor.add(one.box, one.species or usual, track)
    return editor.edits


def _file_edits(
    session: Session, file: SurveyFile, frames: dict[int, list[TrackedBox]], is_whole: bool
) -> list[Edit]:
    survey, counted = session.survey, _counted_frames(session, file.name)
    ours = {track for fish in counted.values() for track, _ in fish}
    species = {one.track: one.species for boxes in frames.values() for one in boxes}
    numbers: dict[int, int] = collections.defaultdict(lambda: edits.new_track_number(session.store))
    new: list[Edit] = []
    rejected = set()
    if is_whole:
        numbers.update((track, track) for track in ours & species.keys())
        # A track that a person has named may be newer than the file.
        rejected = ours - species.keys() - survey.tracks.given.keys()
        rejected = {track for track in rejected if track in file.track_numbers}
        new += [editing.name_track(survey, track, naming.NOT_A_FISH) for track in sorted(rejected)]
    for number, boxes in frames.items():
        fish = [(track, box) for track, box in counted.get(number, ()) if track not in rejected]
        if _agree(boxes, fish) or not (boxes or is_whole):
            continue
        # A frame that is as the model left it was not corrected in DIVE, and keeps other edits.
        if number in survey.corrections.of_file(file):
            as_found = [one for one in _model_fish(session, file, number) if one[0] not in rejected]
            if _agree(boxes, as_found):
                continue
        editor, exported = FrameEditor(survey, file, number), {track for track, _ in fish}
        new += _frame_edits(editor, boxes, exported, numbers, survey.tracks.classes[0])
    for track in sorted(ours & species.keys()) if is_whole else ():
        unchanged = (
            survey.tracks.text(track),
            survey.tracks.classes[survey.tracks.model_labels[track]],
        )
        name = species[track]
        if name and name not in unchanged:
            new.append(editing.name_track(survey, track, name))
    return new


def apply_viame(session: Session, path: Path, author: str) -> int:
    """Saves the file's differences from the survey as one action, and returns how many there are.

    A file that shares no box with the survey was not made from its export, and may leave frames
    out. So only the frames that it has rows for are changed.
    """
    boxes = _read(session, path)
    rows = [
        (name, number, one)
        for name, frames in boxes.items()
        for number, own in frames.items()
        for one in own
    ]
    is_whole = not rows or any(
        _is_same(one.box, box)
        for name, number, one in rows
        for track, box in _model_fish(session, session.files[name], number)
        if track == one.track
    )
    new = [
        edit
        for name, frames in boxes.items()
        for edit in _file_edits(session, session.files[name], frames, is_whole)
    ]
    session.save(new, FROM_FILE, author)
    return sum(edit.kind not in ("snapshot", "keep") for edit in new)
