"""Calls for checking stereo lengths: a deployment's fish, a frame's two views, and measuring."""

import numpy as np

from fishjax.errors import InputError
from fishjax.review.app import FROM_APP, App, Json, Request, deployment_id
from fishjax.survey import naming
from fishjax.survey.recordings import CountedFile
from fishjax.survey.stereo import editing, footage, records
from fishjax.survey.stereo.lengths import FishLength, Unmeasured, length_kind, read_lengths
from fishjax.survey.store.edits import Edit


def _fish(fish: FishLength | Unmeasured) -> Json:
    common = {
        "file": fish.counted.file.name,
        "frame": fish.frame,
        "track": fish.track,
        "label": fish.label,
        "box": fish.box,
    }
    if isinstance(fish, Unmeasured):
        return common | {"reason": fish.reason}
    return common | {
        "edit": fish.edit,
        "points": [*fish.left.tolist(), *fish.right.tolist()],
        "length": fish.length_mm,
        "range": fish.range_mm,
        "residual": fish.residual_mm,
        "precision": fish.precision_mm,
        "frames": fish.frames,
        "by": fish.measured_by,
    }


def _counted(app: App, request: Request) -> CountedFile:
    file = request.file
    deployment = app.session.deployment_of(file, request.whole("frame"))
    return next(one for one in app.session.recording(deployment).files if one.file == file)


def lengths(app: App, request: Request) -> Json:
    """The stereo deployments, and the fish of the chosen one or else of the first."""
    session = app.session
    paired = records.paired_contents(session.store)
    deployments = [
        one
        for one in session.deployments.values()
        if any(session.files[name].content in paired for name in one.files)
    ]
    if not deployments:
        return {"deployments": []}
    chosen = request.deployment if request.values.get("deployment") else deployments[0]
    files = [one for one in session.recording(chosen).files if len(one.frames)]
    measured, unmeasured = read_lengths(session.survey, files)
    order = {counted.file.name: index for index, counted in enumerate(files)}
    fish = [*map(_fish, measured), *map(_fish, unmeasured)]
    return {
        "deployments": [{"id": deployment_id(one), "name": one.name} for one in deployments],
        "deployment": deployment_id(chosen),
        "kind": length_kind(session.survey),
        "start": files and {"file": files[0].file.name, "frame": int(files[0].frames[0])},
        "fish": sorted(fish, key=lambda one: (order[one["file"]], one["frame"])),
    }


def stereo_frame(app: App, request: Request) -> Json:
    """The counted frame that is `step` frames on from the given one, with its fish."""
    counted = _counted(app, request)
    files = app.session.recording(counted.deployment).files
    starts = np.cumsum([0, *(len(one.frames) for one in files)])
    own = [one.file for one in files].index(counted.file)
    index = starts[own] + np.searchsorted(counted.frames, request.whole("frame"))
    index = np.clip(index + request.whole("step"), 0, starts[-1] - 1)
    own = int(np.searchsorted(starts, index, "right")) - 1
    counted = files[own]
    frame = app.session.survey.counted_frame(counted, int(counted.frames[index - starts[own]]))
    fish = frame.instances
    assert fish.track_ids is not None
    try:
        pair, moment = editing.right_view(app.session.store, counted.file.content, frame.number)
        right_size = pair.rig.right.size or footage.read_size(moment.chapter.path)
    except (InputError, OSError):  # The request for the picture gets the message.
        right_size = frame.size
    return {
        "file": counted.file.name,
        "content": counted.file.content,
        "frame": frame.number,
        "time": frame.time,
        "sizes": [frame.size, right_size],
        "fish": [
            {"track": track, "box": box, "label": app.session.survey.tracks.classes[label]}
            for track, box, label in zip(
                fish.track_ids.tolist(), fish.boxes.tolist(), fish.labels.tolist(), strict=True
            )
        ],
    }


def _points(request: Request, shape: tuple[int, ...]) -> np.ndarray:
    numbers = request.numbers("points")
    if len(numbers) != np.prod(shape):
        raise InputError(f"The request's points must be {np.prod(shape)} numbers.")
    return np.reshape(numbers, shape).astype(float)


def epipolar_line(app: App, request: Request) -> Json:
    """Where the right view may show one point of the left view."""
    pair, _ = editing.right_view(app.session.store, request.file.content, request.whole("frame"))
    return {"line": editing.epipolar_line(pair.rig, _points(request, (2,))).round(1).tolist()}


def measure(app: App, request: Request) -> Json:
    """Saves a fish's four `points`, or with none removes its length.

    The fish is a `track` with its `box`, or else a missed fish. `edit` is its first edit, if any.
    """
    session, counted, frame = app.session, _counted(app, request), request.whole("frame")
    given = {name for name, value in request.values.items() if value is not None}
    details: Json = {"replaces": request.whole("edit")} if "edit" in given else {}
    if "points" in given:
        points = _points(request, (2, 2, 2))
        details |= editing.measurement_details(session.survey, counted.file, frame, points)
    track = request.whole("track") if "track" in given else None
    if "points" in given and not track:
        box = editing.box_around(points[0])
    elif len(box := tuple(request.numbers("box"))) != 4 or min(box[2:]) <= 0:
        raise InputError("The request has no valid box.")
    if counted.deployment.hides(list(box)):
        raise InputError("That fish is in a region that the deployment ignores.")
    if request.species == naming.NOT_A_FISH:
        raise InputError(f"A fish that is measured cannot be called {naming.NOT_A_FISH!r}.")
    edit = Edit("measure", counted.file.content, frame, box, track, request.species, details)
    action = session.save([edit], FROM_APP, request.author)
    return {"edit": details.get("replaces", action)}


CALLS = lengths, stereo_frame, epipolar_line, measure
