"""Calls for verifying a MaxN: its candidate frames, the fish of a frame, and edits to them."""

import numpy as np

from fishjax.errors import InputError
from fishjax.review.api.overview import species_rows
from fishjax.review.app import FROM_APP, App, Json, Request, deployment_id
from fishjax.survey import candidates, naming
from fishjax.survey.counting import DOUBT_MARGIN
from fishjax.survey.editing import Fish, FrameEditor
from fishjax.survey.recordings import Recording
from fishjax.survey.store import results
from fishjax.survey.store.files import SurveyFile

_TIMELINE_BINS = 600
_CLIP_SECONDS, _MAX_CLIP_FRAMES = 1.5, 20  # On each side of a frame.


def _plan(app: App, request: Request) -> tuple[Recording, candidates.Plan]:
    recording = app.session.recording(request.deployment)
    if not recording.frame_count:
        raise InputError("No frame of this deployment lies between its start and its end.")
    return recording, candidates.plan(app.session.survey, recording, request.species)


def _place(recording: Recording, timeline: candidates.Timeline, index: int) -> Json:
    file = recording.files[timeline.files[index]].file
    return {
        "file": file.name,
        "content": file.content,
        "frame": int(timeline.frames[index]),
        "position": float(_positions(timeline)[index]),
        "time": float(timeline.times[index]),
        "count": int(timeline.counts[index]),
    }


def _positions(timeline: candidates.Timeline) -> np.ndarray:
    """Where each frame is along the timeline, from 0 to 1."""
    return (np.arange(len(timeline.frames)) + 0.5) / len(timeline.frames)


def plan(app: App, request: Request) -> Json:
    recording, planned = _plan(app, request)
    timeline, label = planned.timeline, request.species
    starts = np.unique(np.arange(_TIMELINE_BINS) * len(timeline.counts) // _TIMELINE_BINS)
    deployments = list(app.session.deployments.values())
    index = deployments.index(recording.deployment)
    verified = recording.verified.get(label)
    return {
        "name": recording.deployment.name,
        "label": label,
        "index": index,
        "total": len(deployments),
        "previous": deployment_id(deployments[index - 1]),
        "next": deployment_id(deployments[(index + 1) % len(deployments)]),
        "species": species_rows(app.summaries.current(recording.deployment)),
        "auto": recording.auto_maxn(label),
        "verifiedBy": verified and verified.author,
        "isSettled": planned.is_settled,
        "ignored": recording.deployment.ignored,
        "counts": np.maximum.reduceat(timeline.counts, starts).tolist(),
        "expected": np.maximum.reduceat(timeline.means, starts).round(1).tolist(),
        "span": timeline.times[[0, -1]].tolist(),
        "confirmed": [_place(recording, timeline, i) for i in planned.confirmed],
        "candidates": [
            _place(recording, timeline, i) | {"chance": chance} for i, chance in planned.candidates
        ],
    }


def seek(app: App, request: Request) -> Json:
    """The counted frame at a `position` along the timeline."""
    recording = app.session.recording(request.deployment)
    index = int(np.clip(request.number("position"), 0, 1 - 1e-9) * recording.frame_count)
    for counted in recording.files:
        if index < len(counted.frames):
            return {"file": counted.file.name, "frame": int(counted.frames[index])}
        index -= len(counted.frames)
    raise InputError("No frame of this deployment lies between its start and its end.")


def _fish(app: App, request: Request, file: SurveyFile, number: int) -> Json:
    survey, deployment = app.session.survey, request.deployment
    editor = FrameEditor(survey, file, number)
    (found,) = results.read_frames(survey.store, file.content, -1, True, number, number)
    boxes = list(map(tuple, found.instances.boxes.tolist()))
    outlines = dict(zip(boxes, found.instances.outlines or (), strict=False))
    scores = dict(zip(boxes, found.instances.scores.tolist(), strict=True))

    def describe(fish: Fish) -> Json:
        name = survey.tracks.name(fish.track)
        outline = outlines.get(fish.box)
        return {
            "track": fish.track,
            "box": fish.box,
            "outline": [] if outline is None else outline.ravel().tolist(),
            "species": fish.species,
            "isGuessed": name.named_by == "likeness" and name.label == fish.species,
            "suggestion": name.suggestion if fish.species == naming.UNNAMED else "",
        }

    gone = {fish.track for fish in editor.deleted}
    faint = [
        fish
        for fish in editor.clickable()
        if fish.track not in gone and scores[fish.box] > survey.threshold - DOUBT_MARGIN
    ]
    counted = [fish for fish in editor.fish if fish.species != naming.NOT_A_FISH]
    return {
        "size": found.size,
        "time": found.time,
        "fish": [describe(fish) for fish in counted if not deployment.hides(list(fish.box))],
        "faint": [describe(fish) for fish in faint if not deployment.hides(list(fish.box))],
    }


def frame(app: App, request: Request) -> Json:
    """A frame's fish, and the frames around it in its `deployment`."""
    file, number, session = request.file, request.whole("frame"), app.session
    places, start = session.counted_places(request.deployment), 0
    for name, frames in places.items():
        if name == file.name:
            break
        start += len(frames)
    own = places.get(file.name, np.zeros(0))
    if number not in own:
        raise InputError(f"Frame {number} of {file.name} is not in the part that counts.")
    index, total = int(np.searchsorted(own, number)), sum(map(len, places.values()))
    reach = min(round(_CLIP_SECONDS / file.interval), _MAX_CLIP_FRAMES) if file.interval else 0
    corrected = session.survey.corrections.of_file(file).get(number)
    return _fish(app, request, file, number) | {
        "file": file.name,
        "content": file.content,
        "frame": number,
        "position": (start + index + 0.5) / total,
        "step": 1 / total,
        "interval": file.interval,
        "clip": own[max(index - reach, 0) : index + reach + 1].tolist(),
        "confirmed": [edit.species for edit in corrected.confirmed.values()] if corrected else [],
    }


def edit(app: App, request: Request) -> Json:
    """Saves an `action` on a frame, and returns that frame as it is then."""
    editor = FrameEditor(app.session.survey, request.file, request.whole("frame"))
    match request.text("action"):
        case "add" if len(place := request.numbers("place")) in (2, 4):
            if request.deployment.hides(list(editor.add(place, request.species).box)):
                raise InputError("That place is in a region that this deployment ignores.")
        case "delete":
            editor.delete(editor.find(request.whole("track")))
        case "split":
            editor.split(editor.find(request.whole("track")))
        case "rename":
            for track in request.numbers("tracks"):
                editor.rename(editor.find(int(track)), request.species)
        case action:
            raise InputError(f"That is not a valid request to {action}.")
    app.session.save(editor.edits, FROM_APP, request.author)
    return frame(app, request)


def confirm(app: App, request: Request) -> Json:
    """Confirms the `count` of a frame, and returns the new plan.

    The MaxN is verified too, if the request `isFinal` or no other frame is likely to beat it.
    """
    session, label = app.session, request.species
    shown = frame(app, request)
    if sum(fish["species"] == label for fish in shown["fish"]) != request.whole("count"):
        raise InputError("This frame has just changed. Check its fish, and confirm it again.")
    editor = FrameEditor(session.survey, request.file, request.whole("frame"))
    editor.confirm(label)
    action = session.save(editor.edits, FROM_APP, request.author)
    if request.values.get("isFinal") or _plan(app, request)[1].is_settled:
        session.verify(request.deployment, label, FROM_APP, request.author, action)
    return plan(app, request)


def verify(app: App, request: Request) -> Json:
    """Makes the highest confirmed count the MaxN, and returns the new plan."""
    app.session.verify(request.deployment, request.species, FROM_APP, request.author, None)
    return plan(app, request)


CALLS = plan, seek, frame, edit, confirm, verify
