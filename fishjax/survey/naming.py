"""Species for a survey's tracks, from the few tracks that a person has named."""

import collections
import difflib
import itertools
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from fishjax.errors import InputError
from fishjax.media.user_tables import parse_table
from fishjax.progress import log
from fishjax.survey.suggestions import suggest

NOT_A_FISH = "not a fish"  # A track of this name is rejected, and counts nowhere.
UNIDENTIFIABLE = "unidentifiable"  # A fish whose species a person cannot tell. It is never guessed.
UNNAMED = "fish"  # The one class of a model that knows no species.
MIN_CHANCE = 0.9  # Of being right, for a suggestion to become a track's label.


class TrackName(NamedTuple):
    """What is known of a track's species.

    Attributes:
        label: None where the track keeps the model's label.
        named_by: `user` for a name that was given, and `likeness` for one that was guessed.
        suggestion: the likeliest species of a track that no one has named.
        suggestion_score: its chance of being right.
    """

    label: str | None = None
    named_by: Literal["user", "likeness", "model"] = "model"
    suggestion: str = ""
    suggestion_score: float | None = None


class Guesses(NamedTuple):
    """For each of `tracks`, the index of its likeliest `species`, and its chance of being right."""

    species: Sequence[str] = ()
    tracks: Int[np.ndarray, " n"] = np.zeros(0, int)
    indices: Int[np.ndarray, " n"] = np.zeros(0, int)
    chances: Float[np.ndarray, " n"] = np.zeros(0)


def clean_name(text: str) -> str:
    """A name with single spaces and composed accents. R's `NA` for a blank cell is no name."""
    name = " ".join(unicodedata.normalize("NFC", text).split())
    return "" if name in ("NA", "N/A", "#N/A") else name


def parse_names(content: bytes, source: str) -> dict[int, str]:
    """The name of each track in a `track,species` table. `source` is what messages call it."""
    names: dict[int, str] = {}
    for row in parse_table(content, source, ("track", "species")):
        if species := clean_name(row.text("species")):
            track = row.whole("track")
            if names.setdefault(track, species).casefold() != species.casefold():
                raise InputError(
                    f"{row.where}: track {track} is both {names[track]} and {species}."
                )
    return names


def nearly_same(first: str, second: str) -> bool:
    """Whether two names differ by a letter or two. A last number or lone letter is not compared."""
    first, second = (re.sub(r" ?\d+$| \w$", "", name.casefold()) for name in (first, second))
    steps = difflib.SequenceMatcher(None, first, second).get_opcodes()
    edits = sum(max(b - a, d - c) for step, a, b, c, d in steps if step != "equal")
    return 0 < edits <= (2 if min(len(first), len(second)) > 3 else 1)


def respelt(given: Mapping[int, str], classes: Collection[str]) -> dict[int, str]:
    """Names that differ only in case take the spelling of the model's class, or the commonest."""
    spellings = {name.casefold(): name for name in (NOT_A_FISH, UNIDENTIFIABLE, *classes)}
    for name, _ in collections.Counter(given.values()).most_common():
        chosen = spellings.setdefault(name.casefold(), name)
        if chosen not in (name, NOT_A_FISH):
            log.warning("The name %r is taken for %r: they differ only in case.", name, chosen)
    return {track: spellings[name.casefold()] for track, name in given.items()}


def _typos(given: Mapping[int, str], known: Collection[str]) -> set[str]:
    """Each name that is nearly the same as a `known` name, or as one that is given as often."""
    uses = collections.Counter(given.values())
    typos = set()
    for name, other in itertools.product(uses, dict.fromkeys([*known, *uses])):
        rarer = other in known or uses[name] <= uses[other]
        if name not in known and rarer and nearly_same(name, other):
            typos.add(name)
            track = min(track for track in given if given[track] == name)
            message = "Is %r (track %d) a typo for %r? It is not given to any other track."
            log.warning(message, name, track, other)
    return typos


def guess(
    given: Mapping[int, str],
    embeddings: Mapping[int, Float[np.ndarray, " d"]],
    classes: Collection[str] = (UNNAMED,),
) -> Guesses:
    """A suggestion for each track that has an embedding and no name.

    Args:
        given: the names that a person gave, by track, as `respelt` gives them.
        embeddings: by track, the mean of `Predictor.embed` over its crops. Tracks may be absent.
        classes: the model's. A track that is given one of them teaches nothing.
    """
    typos = _typos(given, (NOT_A_FISH, UNIDENTIFIABLE, *classes))
    examples = {
        row: given[track]
        for row, track in enumerate(embeddings)
        if track in given and given[track] not in typos and given[track] not in classes
    }
    species = sorted(set(examples.values()) - {NOT_A_FISH, UNIDENTIFIABLE})
    if not species or embeddings.keys() <= given.keys():
        return Guesses()
    targets = [species.index(name) if name in species else -1 for name in examples.values()]
    indices, chances = suggest(
        np.stack(list(embeddings.values())), np.array(list(examples)), np.array(targets)
    )
    tracks = np.array(list(embeddings))
    is_unnamed = ~np.isin(tracks, list(given))
    return Guesses(species, tracks[is_unnamed], indices[is_unnamed], chances[is_unnamed].round(3))
