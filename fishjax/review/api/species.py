"""Calls for naming tracks: those that the app asks about, suggestions, and given names."""

import itertools

import numpy as np

from fishjax.errors import InputError
from fishjax.review.app import FROM_APP, App, Json, Request
from fishjax.survey import editing, naming
from fishjax.survey.questions import choose_questions
from fishjax.survey.store import files, results
from fishjax.survey.tracks import REJECTED

_QUESTIONS_PER_PAGE, _TRACKS_PER_PAGE = 12, 24
_COUNTING_SECONDS = 0.4
_CLIP_FRAMES = 12


def _counted_tracks(app: App) -> tuple[np.ndarray, list[int]]:
    """The tracks that count, and those of them that set a MaxN."""
    app.summaries.update(_COUNTING_SECONDS)
    summaries = app.summaries.latest().values()
    numbers = np.concatenate([np.zeros(0, int), *(summary.tracks for summary in summaries)])
    return np.unique(numbers), [track for summary in summaries for track in summary.at_maxn]


def _names(app: App, number: int) -> Json:
    label, named_by, suggestion, chance = app.session.survey.tracks.name(number)
    return {"name": label if named_by == "user" else "", "suggestion": suggestion, "chance": chance}


def _touches_edge(box: list[float], size: tuple[int, int]) -> bool:
    x, y, width, height = box
    return min(x, y, size[1] - x - width, size[0] - y - height) < 2


def _card(app: App, number: int) -> Json | None:
    """A track's crops, each with the fish's box and outline, and the frames of a short clip."""
    store = app.session.store
    file = files.file_of_track(store, number)
    if not file or file.name not in app.session.files:
        return None
    own, crops = number - file.first_track, []
    for index, frame in enumerate(results.read_crop_frames(store, file.content, own)):
        (found,) = results.read_frames(store, file.content, -1, True, frame, frame)
        fish = found.instances.select(np.flatnonzero(found.instances.track_ids == own))
        outline = fish.outlines[0].ravel().tolist() if fish.outlines else []
        crops.append(
            {"index": index, "frame": frame, "box": fish.boxes[0].tolist(), "outline": outline}
        )
    if not crops:
        return None
    crops.sort(key=lambda crop: _touches_edge(crop["box"], found.size))
    detections = results.read_track(store, file.content, own)
    best = [frame for frame, _, _ in detections].index(crops[0]["frame"])
    first = max(min(best - _CLIP_FRAMES // 2, len(detections) - _CLIP_FRAMES), 0)
    return _names(app, number) | {
        "track": number,
        "file": file.name,
        "content": file.content,
        "size": found.size,
        "interval": file.interval,
        "frames": len(detections),
        "crops": crops,
        "clip": [{"frame": n, "box": box} for n, _, box in detections[first:][:_CLIP_FRAMES]],
    }


def _groups(app: App, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each track's name or else its suggestion, as a label; and whether it is named."""
    labels = app.session.survey.tracks
    is_named = np.isin(numbers, list(labels.given))
    suggestions = labels.suggestions[numbers]
    return np.where(suggestions >= 0, suggestions, labels.labels[numbers]), is_named


def species_groups(app: App, request: Request) -> Json:
    """For each species, how many tracks have been given it, and for how many it is suggested."""
    labels, (numbers, _) = app.session.survey.tracks, _counted_tracks(app)
    groups, is_named = _groups(app, numbers)
    rows = [
        {
            "species": labels.class_name(label),
            "named": int(np.sum(is_named & (groups == label))),
            "suggested": int(np.sum(~is_named & (groups == label))),
        }
        for label in (*range(len(labels.classes)), REJECTED)
        if label in groups and labels.class_name(label) != naming.UNNAMED
    ]
    return {
        "groups": rows,
        "tracks": len(numbers),
        "named": int(is_named.sum()),
        "guessed": int(labels.guessed[numbers].sum()),
    }


def questions(app: App, request: Request) -> Json:
    """The next tracks to name. Until tracks can be compared, they are those that set a MaxN."""
    labels, (numbers, at_maxn) = app.session.survey.tracks, _counted_tracks(app)
    skipped = set(map(int, request.numbers("skipped"))) if "skipped" in request.values else set()
    wanted = [number for number in numbers.tolist() if number not in skipped]
    embeddings = app.worker.embeddings
    if any(number in embeddings and number not in labels.given for number in wanted):
        asked = choose_questions(
            embeddings, app.worker.extents, labels, wanted, at_maxn, _QUESTIONS_PER_PAGE
        )
        cards = (
            card | {"groupSize": size, "setsMaxn": sets_maxn}
            for track, size, sets_maxn in asked
            if (card := _card(app, track))
        )
    else:
        left_out = labels.given.keys() | skipped
        unnamed = (n for n in dict.fromkeys(at_maxn) if not embeddings and n not in left_out)
        cards = (card | {"setsMaxn": True} for track in unnamed if (card := _card(app, track)))
    return {"cards": list(itertools.islice(cards, _QUESTIONS_PER_PAGE))}


def species_tracks(app: App, request: Request) -> Json:
    """A `page` of the tracks that were given a `species`, or else of those suggested for it."""
    labels, (numbers, at_maxn) = app.session.survey.tracks, _counted_tracks(app)
    groups, is_named = _groups(app, numbers)
    is_wanted = is_named == bool(request.values.get("isNamed"))
    own = numbers[is_wanted & (groups == labels.index(request.species))]
    own = own[np.argsort(-labels.chances[own], kind="stable")]
    pages = max(-(-len(own) // _TRACKS_PER_PAGE), 1)
    page = int(np.clip(request.whole("page"), 0, pages - 1))
    shown = own[page * _TRACKS_PER_PAGE :][:_TRACKS_PER_PAGE].tolist()
    cards = [card | {"setsMaxn": n in at_maxn} for n in shown if (card := _card(app, n))]
    return {"cards": cards, "page": page, "pages": pages}


def track_names(app: App, request: Request) -> Json:
    """The name and the suggestion that some `tracks` have now."""
    known = range(len(app.session.survey.tracks.labels))
    numbers = (int(number) for number in request.numbers("tracks"))
    return {"names": {number: _names(app, number) for number in numbers if number in known}}


def name(app: App, request: Request) -> Json:
    """Gives a `species` to some `tracks`, as one action."""
    survey, species = app.session.survey, request.species
    if not (numbers := request.numbers("tracks")):
        raise InputError("No track is chosen.")
    new = [editing.name_track(survey, int(number), species) for number in numbers]
    app.session.save(new, FROM_APP, request.author)
    return {"species": species}


CALLS = species_groups, questions, species_tracks, track_names, name
