"""Calls that any screen makes: the state of the app, undo, learning, and finding moved footage."""

from pathlib import Path

from fishjax.errors import InputError
from fishjax.media.files import list_files
from fishjax.review.app import FROM_APP, App, Json, Request
from fishjax.survey import learning, naming, reopening
from fishjax.survey.store import edits, files
from fishjax.survey.store.edits import Edit

_HISTORY_LENGTH = 300


def state(app: App, request: Request) -> Json:
    session, worker = app.session, app.worker
    store, workdir = session.store, files.absolute(session.store.path.parent)
    learned = store.get("learned")
    return {
        "workdir": str(workdir),
        "title": workdir.name,
        "author": app.author,
        "revision": session.revision,
        "classes": session.survey.tracks.classes,
        "task": worker.task and {"title": worker.task[0], "share": worker.task[1]},
        "errors": dict(worker.errors),
        "isGuessing": worker.guessed_edit != edits.last_id(store),
        "isLearning": worker.wants_learning,
        "isLearningUnfinished": bool(store.get("learning")),
        "tablesAreCurrent": reopening.outputs_are_current(store) and not worker.wants_tables,
        "learnedModel": learned and str(workdir / learned["folder"]),
    }


def species_names(app: App, request: Request) -> Json:
    """The names to complete from: those in use, and then the user's species list."""
    used = [name for name in app.session.survey.tracks.classes if name != naming.UNNAMED]
    special = naming.UNIDENTIFIABLE, naming.NOT_A_FISH
    return {"names": list(dict.fromkeys([*used, *special, *app.session.species_list.names]))}


def _describe(action: list[Edit]) -> str:
    kinds, last = [edit.kind for edit in action], action[-1]
    if last.kind == "verify":
        return f"Verified a MaxN of {last.details['maxn']} for {last.species}"
    if last.kind == "measure":
        verb = "Measured" if "points" in last.details else "Removed the length of"
        return f"{verb} a fish: {last.species}"
    if last.kind == "confirm":
        return f"Confirmed the count of {last.species}"
    if set(kinds) <= {"name", "rename"} and len({edit.species for edit in action}) == 1:
        what = f"{len(action)} tracks" if len(action) > 1 else f"track {last.track}"
        return f"Named {what}: {last.species}"
    if kinds in (["add"], ["delete"]):
        return f"{'Added' if last.kind == 'add' else 'Deleted'} a fish: {last.species}"
    if kinds[0] == "delete" and set(kinds[1:]) == {"add"} and len(kinds) > 2:
        return f"Split a fish into {len(kinds) - 1}"
    return f"Made {len(kinds)} changes"


def history(app: App, request: Request) -> Json:
    session = app.session
    done = set(edits.undo_stacks(session.store)[0])
    names = {file.content: name for name, file in session.files.items()}
    actions = [
        {
            "action": last.action,
            "text": _describe(action),
            "file": names.get(last.content, ""),
            "frame": last.frame,
            "author": last.author,
            "time": last.time,
            "isUndone": last.action not in done,
        }
        for action in edits.read_actions(session.store, _HISTORY_LENGTH)
        for last in action[-1:]
    ]
    return {"actions": actions}


def _set_undone(app: App, request: Request, is_undone: bool) -> Json:
    stack = edits.undo_stacks(app.session.store)[0 if is_undone else 1]
    verb = "undo" if is_undone else "redo"
    if "action" not in request.values and not stack:
        raise InputError(f"There is nothing to {verb}.")
    number = request.whole("action") if "action" in request.values else stack[-1]
    if not (action := edits.read_action(app.session.store, number)):
        raise InputError(f"There is no such edit to {verb}.")
    app.session.set_undone(number, is_undone, FROM_APP, request.author)
    return {"text": _describe(action)}


def undo(app: App, request: Request) -> Json:
    """Undoes the `action`, or else the newest one."""
    return _set_undone(app, request, True)


def redo(app: App, request: Request) -> Json:
    return _set_undone(app, request, False)


def write_tables(app: App, request: Request) -> Json:
    app.worker.wants_tables = True
    return {}


def training_set(app: App, request: Request) -> Json:
    """How much there is to learn from, and to process again."""
    footage = app.session.files.values()
    return {
        "frames": len(learning.confirmed_frames(app.session)),
        "files": len(footage),
        "seconds": sum(file.seconds for file in footage),
    }


def learn(app: App, request: Request) -> Json:
    app.worker.errors.pop("learning", None)
    app.worker.wants_learning = True
    return {}


def locate(app: App, request: Request) -> Json:
    """Looks in a folder for the survey's missing files, which are known by their content."""
    place = Path(request.text("folder").strip().strip('"')).expanduser()
    if "\0" in str(place) or not place.exists():
        raise InputError(f"{place} does not exist.")
    paths = list(list_files(place).values()) if place.is_dir() else [place]
    if not (found := files.find_moved(app.session.store, paths)):
        raise InputError(f"None of the survey's missing files is in {place}.")
    app.worker.wants_tables = True
    return {"found": found}


CALLS = state, species_names, history, undo, redo, write_tables, training_set, learn, locate
