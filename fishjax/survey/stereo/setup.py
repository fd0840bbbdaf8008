"""Setting up a survey's stereo pairs: whose files go together, under which rig and time offset."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fishjax.config.settings import StereoSection
from fishjax.errors import InputError
from fishjax.formats.calibration import read_calibration
from fishjax.media.discovery import find_footage, is_video
from fishjax.media.files import digest
from fishjax.ops.stereo import Rig
from fishjax.progress import log, progress
from fishjax.survey.deployments import Deployment, right_cameras
from fishjax.survey.stereo import checks, footage, records
from fishjax.survey.stereo.pairing import pair_names
from fishjax.survey.stereo.records import StereoPair
from fishjax.survey.stereo.synchronisation import find_offset
from fishjax.survey.store import files
from fishjax.survey.store.database import Store

_CHECKED_FRAMES = 3  # Of a video, or of a folder of stills.


class StereoRecording(NamedTuple):
    """The files of both cameras, in order by name. `offset` is None unless the user gave it."""

    left: dict[str, Path]
    right: dict[str, Path]
    rig: Rig
    offset: float | None

    @property
    def first(self) -> tuple[Path, Path]:
        return next(iter(self.left.values())), next(iter(self.right.values()))


def _right_footage(right: Path, paths: dict[str, Path]) -> dict[str, Path]:
    """The files of `--right`. If that folder also holds all of `--data`, it is the other files."""
    own = {path.resolve() for path in paths.values()}
    found = {name: files.absolute(path) for name, path in find_footage(right).files.items()}
    if own <= {path.resolve() for path in found.values()}:
        found = {name: path for name, path in found.items() if path.resolve() not in own}
    if not found:
        raise InputError(f"--right={right} holds no footage but that of --data.")
    return found


def plan_recordings(
    paths: dict[str, Path],
    deployments: Sequence[Deployment],
    right: Path | None,
    calibration: Path | None,
    settings: StereoSection,
) -> tuple[list[StereoRecording], set[Path]]:
    """The stereo recordings, and the resolved paths of all right cameras' files.

    Args:
        paths: the files under `--data`, by name.
        deployments: their `right`, `calibration` and `right_offset` override the flags.
        right: `--right`.
        calibration: `--calibration`.
        settings: for the time offset and the calibration's unit.
    """
    rights = _right_footage(right, paths) if right else {}
    excluded = {path.resolve() for path in rights.values()}
    excluded |= {paths[name].resolve() for name in right_cameras(deployments, paths)}
    lefts = {name: path for name, path in paths.items() if path.resolve() not in excluded}
    partners = pair_names(lefts, rights)
    deployed = {name for deployment in deployments for name in deployment.files}
    singles = [Deployment(name, (name,)) for name in lefts if name not in deployed]
    read_rig = functools.cache(lambda path: read_calibration(path, settings.unit_mm))

    recordings, unpaired, uncalibrated = [], [], []
    for one in (*deployments, *singles):
        if not (ours := {name: lefts[name] for name in one.files if name in lefts}):
            continue
        source = one.calibration or calibration
        if one.right and source:
            among = rights or paths
            theirs = {name: among[name] for name in one.right_files(among)}
        else:
            named = itertools.takewhile(partners.__contains__, ours)
            theirs = {partners[name]: rights[partners[name]] for name in named}
        if not source or not theirs:
            uncalibrated += [one.name] * bool(theirs or one.right)
            unpaired += [one.name] * bool(not theirs and (source or right))
            continue
        if not source.exists():
            raise InputError(f"The calibration of {one.name}, {source}, does not exist.")
        offset = settings.offset if one.right_offset is None else one.right_offset
        if all(map(is_video, (*ours.values(), *theirs.values()))):
            recordings.append(StereoRecording(ours, theirs, read_rig(source), offset))
        elif len(ours) == len(theirs) and not any(
            map(is_video, (*ours.values(), *theirs.values()))
        ):
            for still, partner in zip(ours.items(), theirs.items(), strict=True):
                recordings.append(
                    StereoRecording(dict([still]), dict([partner]), read_rig(source), 0)
                )
        else:
            raise InputError(
                f"{one.name} needs video from both cameras, or as many stills of each."
            )
    if (right or calibration) and not recordings:
        raise InputError(
            "Lengths need --calibration=FILE as well. --stage=calibrate makes one."
            if uncalibrated
            else "No file under --data has a partner of the same name under --right. Give --right, "
            "or name each deployment's partner in the column right of --deployments."
        )
    used = {path for recording in recordings for path in recording.right.values()}
    for cause, names in {
        "These have no calibration, and get no lengths": uncalibrated,
        "These have no partner from a right camera, and get no lengths": unpaired,
        "These files of --right are not used": [n for n in rights if rights[n] not in used],
    }.items():
        if names:
            log.warning("%s: %s", cause, ", ".join(names))
    return recordings, excluded


def without_right_cameras(
    store: Store, paths: dict[str, Path], recordings: Sequence[StereoRecording], right: set[Path]
) -> dict[str, Path]:
    """`paths` without the `right` files or those of earlier runs, which also leave the survey."""
    rows = [row for row in files.read_rows(store) if row.present]
    pairs = records.read_pairs(store)
    earlier = {c.path for row in rows if row.content in pairs for c in pairs[row.content].chapters}
    earlier -= {path for recording in recordings for path in recording.left.values()}
    if not (right := right | {path.resolve() for path in earlier}):
        return paths
    for row in (row for row in rows if row.path.resolve() in right):
        log.warning("%s is a right camera's, and is no longer counted.", row.path)
        files.save_row(store, dataclasses.replace(row, present=False))
    kept = {name: path for name, path in paths.items() if path.resolve() not in right}
    if not kept:
        raise InputError(
            "All of --data is the right camera of this survey. Give the left camera's footage, or "
            "--right=none to forget the stereo pairs."
        )
    return kept


def _check_fit(rig: Rig, pictures: Iterator, name: object) -> None:
    if not checks.check_fit(rig, pictures):
        log.warning("%s shows too little detail to check the calibration against.", name)


def _video_offset(recording: StereoRecording) -> float:
    """The time offset of a video whose calibration fits it. Otherwise it raises `InputError`."""
    left, right, rig, offset = recording
    sizes = footage.read_size(recording.first[0]), footage.read_size(recording.first[1])
    chapters = footage.read_chapters(left), footage.read_chapters(right)

    def check(offset: float) -> None:
        _check_fit(
            rig, footage.spread_pairs(*chapters, offset, _CHECKED_FRAMES), recording.first[0]
        )

    if offset is None:
        try:
            offset = find_offset(rig, sizes, list(left.values()), list(right.values()))
        except InputError:
            # A wrong calibration is the likelier cause, and a fixed camera still shows it.
            check(0)
            raise
        log.info("The time offset of %s is %.3f s.", recording.first[1], offset)
    check(offset)
    return offset


def _stills_problem(stills: Sequence[StereoRecording]) -> str | None:
    """Why the calibration does not fit the stills of one folder, if it does not."""
    pictures = (
        pair
        for left, right, *_ in stills[:: math.ceil(len(stills) / _CHECKED_FRAMES)]
        for pair in footage.spread_pairs(
            footage.read_chapters(left), footage.read_chapters(right), 0, 1
        )
    )
    try:
        _check_fit(stills[0].rig, pictures, stills[0].first[0].parent)
    except InputError as error:
        return str(error)
    return None


def _examine(
    recording: StereoRecording, stills_problem: Callable[[StereoRecording], str | None]
) -> tuple[float, str | None]:
    """The time offset of a recording, and why it cannot be measured, if it cannot."""
    left, right = recording.first
    try:
        checks.check_sizes(recording.rig, (footage.read_size(left), footage.read_size(right)))
        return (
            (_video_offset(recording), None) if is_video(left) else (0, stills_problem(recording))
        )
    except InputError as error:
        return 0, str(error)


def prepare_pairs(store: Store, recordings: Sequence[StereoRecording]) -> dict[str, str]:
    """Stores the pair of each left file, and returns why any cannot be measured, by name.

    A pair is synchronised and checked only once, until its files, rig or given offset change.
    """
    sources, known = files.read_sources(store), records.read_pairs(store)
    folders = collections.defaultdict(list)
    for recording in (one for one in recordings if not is_video(one.first[0])):
        folders[recording.first[0].parent, recording.rig].append(recording)
    check_folder = functools.cache(lambda folder, rig: _stills_problem(folders[folder, rig]))

    def content_of(path: Path) -> str:
        source = files.identify(sources, path)
        if not source.content:
            raise InputError(str(source.failure))
        if not files.unchanged_source(sources, path):
            files.save_source(store, source)
        return source.content

    problems: dict[str, str] = {}
    for recording in progress(recordings, "Checking stereo"):
        left, right, rig, given = recording
        try:
            contents = list(map(content_of, (*left.values(), *right.values())))
            ours, theirs = footage.read_chapters(left), footage.read_chapters(right)
        except InputError as error:
            problems |= dict.fromkeys(left, str(error))
            continue
        inputs = digest(*contents, rig.to_json(), repr(given))
        before = [known.get(content) for content in contents[: len(left)]]
        pairs = [p._replace(chapters=theirs) for p in before if p and p.inputs == inputs]
        if len(pairs) < len(left) or any(pair.problem for pair in pairs):
            offset, problem = _examine(recording, lambda r: check_folder(r.first[0].parent, r.rig))
            pairs = [
                StereoPair(content, inputs, rig, theirs, chapter.start + offset, problem)
                for content, chapter in zip(contents, ours, strict=False)
            ]
        for name, pair, old in zip(left, pairs, before, strict=True):
            if not old or pair._replace(rig=old.rig) != old:
                records.save_pair(store, pair)
            if pair.problem:
                problems[name] = pair.problem
    return problems
