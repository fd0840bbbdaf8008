"""The label of each track: the model's class, a person's name for it, or a guessed name."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from fishjax.media.images import Rgb, decode_image
from fishjax.progress import progress
from fishjax.survey import naming
from fishjax.survey.store import results
from fishjax.survey.store.database import Store
from fishjax.survey.store.files import SurveyFile

type Embed = Callable[[list[Rgb]], np.ndarray]  # `Predictor.embed`.

REJECTED = -1  # The label of a track that a person marked "not a fish".


class TrackLabels(NamedTuple):
    """The labels of a survey's tracks. The arrays are indexed by track number."""

    classes: list[str]  # The model's, and then the species that people named.
    labels: Int[np.ndarray, " tracks"]  # An index into `classes`, or `REJECTED`.
    guessed: Bool[np.ndarray, " tracks"]
    names: dict[int, naming.TrackName]  # Only for tracks with a name or a suggestion.

    def text(self, track: int) -> str:
        label = self.labels[track]
        return naming.NOT_A_FISH if label == REJECTED else self.classes[label]


def _embeddings(store: Store, file: SurveyFile, embed: Embed) -> dict[int, np.ndarray]:
    """The mean vector of each track's crops, by track number. It is computed once and stored."""
    vectors = results.read_embeddings(store, file.content)
    if not vectors:
        for track in results.tracks_with_crops(store, file.content):
            crops = results.read_crops(store, file.content, track)
            vectors[track] = embed([decode_image(jpeg, "a crop") for jpeg in crops]).mean(0)
        results.save_embeddings(store, file.content, vectors)
    return {file.first_track + track: vector for track, vector in vectors.items()}


def label_tracks(
    store: Store, files: Collection[SurveyFile], given: dict[int, str], embed: Embed
) -> TrackLabels:
    """The labels of the tracks of `files`, with the names that people have `given` by number."""
    model_classes = store.get("classes")
    labels = np.full(store.get("next_track"), REJECTED)
    embeddings: dict[int, np.ndarray] = {}
    for file in progress(files, "Labelling tracks"):
        own = slice(file.first_track, file.first_track + file.track_count)
        labels[own] = results.read_track_classes(store, file.content)
        if given and len(model_classes) == 1:
            embeddings |= _embeddings(store, file, embed)
    names = naming.name_tracks(given, embeddings, model_classes)
    species = {name.label for name in names.values() if name.label}
    classes = [*model_classes, *sorted(species - {naming.NOT_A_FISH, *model_classes})]
    guessed = np.zeros(len(labels), bool)
    for track, name in names.items():
        if name.label:
            labels[track] = classes.index(name.label) if name.label in classes else REJECTED
        guessed[track] = name.named_by == "likeness"
    return TrackLabels(classes, labels, guessed, names)
