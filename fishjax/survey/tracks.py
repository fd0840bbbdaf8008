"""The label of each track: the model's class, a person's name for it, or a guessed name."""

import dataclasses
import functools
import io
import json
from collections.abc import Callable, Collection, Mapping

import numpy as np
from jaxtyping import Bool, Float, Int

from fishjax.media.files import digest
from fishjax.media.images import Rgb, decode_image
from fishjax.progress import progress
from fishjax.survey import naming
from fishjax.survey.naming import Guesses, TrackName
from fishjax.survey.store import caches, results
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile

type Embed = Callable[[list[Rgb]], np.ndarray]  # `Predictor.embed`.

REJECTED = -1  # The label of a track that a person marked "not a fish".
MIN_SIDE = 16  # Pixels. A track whose box is never this long is too small to identify.


@dataclasses.dataclass(frozen=True)
class TrackLabels:
    """The labels of a survey's tracks. The arrays are indexed by track number.

    Attributes:
        classes: the model's, and then the species that people named.
        labels: an index into `classes`, or `REJECTED`.
        model_labels: the same, before any name.
        suggestions: the likeliest class of a track that no one has named, or -1.
        chances: the chance that each suggestion is right.
        given: the names that people gave, by track number.
    """

    classes: list[str]
    labels: Int[np.ndarray, " tracks"]
    model_labels: Int[np.ndarray, " tracks"]
    suggestions: Int[np.ndarray, " tracks"]
    chances: Float[np.ndarray, " tracks"]
    given: dict[int, str]

    @functools.cached_property
    def guessed(self) -> Bool[np.ndarray, " tracks"]:
        """Whether each track's label is its suggestion."""
        return self.chances >= naming.MIN_CHANCE

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        indices = {name.casefold(): index for index, name in enumerate(self.classes)}
        return indices | {naming.NOT_A_FISH: REJECTED}

    def index(self, species: str) -> int | None:
        """The label for a name in any letter case, or None if the survey has no such class."""
        return self._indices.get(species.casefold())

    def class_name(self, label: int) -> str:
        return naming.NOT_A_FISH if label == REJECTED else self.classes[label]

    def text(self, track: int) -> str:
        return self.class_name(self.labels[track])

    def name(self, track: int) -> TrackName:
        """Where a track's label came from, and its suggestion."""
        if track in self.given:
            return TrackName(self.text(track), "user")
        if self.suggestions[track] < 0:
            return TrackName()
        species, chance = self.classes[self.suggestions[track]], float(self.chances[track])
        if self.guessed[track]:
            return TrackName(species, "likeness", species, chance)
        return TrackName(None, "model", species, chance)


def read_model_labels(store: Store, files: Collection[SurveyFile]) -> Int[np.ndarray, " tracks"]:
    """The model's class for each track number. It is 0 for a number that is not of `files`."""
    labels = np.zeros(store.get("next_track"), int)
    for file in files:
        own = slice(file.first_track, file.first_track + file.track_count)
        labels[own] = results.read_track_classes(store, file.content)
    return labels


def file_embeddings(
    store: Store, file: SurveyFile, embed: Embed
) -> dict[int, Float[np.ndarray, " d"]]:
    """The mean vector of each track's crops, by track number. It is computed once and stored.

    Tracks that are too small to identify have none, so they get no suggestion.
    """
    vectors = caches.read_embeddings(store, file.content)
    if not vectors:
        for track in results.tracks_with_crops(store, file.content, MIN_SIDE):
            crops = results.read_crops(store, file.content, track)
            vectors[track] = embed([decode_image(jpeg, "a crop") for jpeg in crops]).mean(0)
        caches.save_embeddings(store, file.content, vectors)
    return {file.first_track + track: vector for track, vector in vectors.items()}


def read_embeddings(
    store: Store, files: Collection[SurveyFile], embed: Embed
) -> dict[int, Float[np.ndarray, " d"]]:
    """The `file_embeddings` of all these files."""
    embeddings: dict[int, np.ndarray] = {}
    for file in progress(files, "Comparing tracks"):
        embeddings |= file_embeddings(store, file, embed)
    return embeddings


def read_guesses(store: Store) -> tuple[str, Guesses]:
    """The guesses that were last made, after the digest of what they were made from."""
    for inputs, species, arrays in store.query("SELECT * FROM guesses"):
        with np.load(io.BytesIO(arrays)) as saved:
            return inputs, Guesses(json.loads(species), **saved)
    return "", Guesses()


def guess_species(
    store: Store,
    files: Collection[SurveyFile],
    given: Mapping[int, str],
    embeddings: Callable[[], Mapping[int, np.ndarray]],
) -> Guesses:
    """The suggestions for the `given` names. They are stored, and made again only if need be."""
    classes = store.get("classes")
    if len(classes) > 1 or not set(given.values()) - {naming.NOT_A_FISH, *classes}:
        store.query("DELETE FROM guesses")
        return Guesses()
    inputs = digest(repr(sorted(given.items())), repr([file.first_track for file in files]))
    stored_inputs, guesses = read_guesses(store)
    if stored_inputs != inputs:
        guesses, arrays = naming.guess(given, embeddings(), classes), io.BytesIO()
        np.savez(arrays, tracks=guesses.tracks, indices=guesses.indices, chances=guesses.chances)
        with store.transaction():
            store.query("DELETE FROM guesses")
            row = inputs, json.dumps(guesses.species), arrays.getvalue()
            store.query("INSERT INTO guesses VALUES (?, ?, ?)", *row)
    return guesses


def label_tracks(
    model_classes: list[str],
    model_labels: Int[np.ndarray, " tracks"],
    given: Mapping[int, str],
    guesses: Guesses,
    other_species: Collection[str] = (),
) -> TrackLabels:
    """The labels of all tracks.

    Args:
        model_classes: the names that `model_labels` index.
        model_labels: by track number.
        given: the names that people gave, by track number, as `naming.respelt` gives them.
        guesses: may be older than `given`. A guess of a species that no track has is dropped.
        other_species: those that need a class although no track may have them.
    """
    known = {name.casefold() for name in (naming.NOT_A_FISH, *model_classes)}
    species = {name.casefold(): name for name in (*sorted(other_species), *given.values())}
    classes = [*model_classes, *sorted(name for key, name in species.items() if key not in known)]
    count = len(model_labels)
    suggestions, chances = np.full(count, -1), np.zeros(count)
    tracks = TrackLabels(
        classes, model_labels.copy(), model_labels, suggestions, chances, {**given}
    )

    guessed_labels = np.array([tracks.index(name) or -1 for name in guesses.species], int)
    suggestions[guesses.tracks] = guessed_labels[guesses.indices]
    suggestions[list(given)] = -1
    chances[guesses.tracks] = guesses.chances
    chances[suggestions < 0] = 0
    tracks.labels[tracks.guessed] = suggestions[tracks.guessed]
    tracks.labels[list(given)] = [tracks.index(name) for name in given.values()]
    return tracks
