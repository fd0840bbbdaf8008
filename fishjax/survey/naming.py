"""Species from a few named tracks: the others take the name of the track that they look like."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float

from fishjax.errors import InputError
from fishjax.media import images
from fishjax.media.files import write_file
from fishjax.media.user_tables import read_table
from fishjax.models.encoders import Encoder
from fishjax.models.layers import normalise
from fishjax.models.variables import Variables
from fishjax.progress import progress
from fishjax.survey.sightings import CROP
from fishjax.survey.tracks import NOT_A_FISH, Watched

_ALIKE = 0.5  # The least cosine at which a track takes another's name.


def read_names(path: Path) -> dict[int, str]:
    """Names that differ only in case or spacing are one species, spelt as it first is."""
    names: dict[int, str] = {}
    spellings = {NOT_A_FISH: NOT_A_FISH}
    for row in read_table(path, "track", "species"):
        if species := " ".join(row.text("species").split()):
            species, track = spellings.setdefault(species.casefold(), species), row.whole("track")
            if names.setdefault(track, species) != species:
                raise InputError(
                    f"{row.where}: track {track} is both {names[track]} and {species}."
                )
    return names


@functools.partial(jax.jit, static_argnums=0)
def _look(spec: Encoder, params: Variables, portrait: Array) -> Float[Array, " d"]:
    """The encoder's last features, over the middle of the portrait where the fish is."""
    maps: Any = spec.module.apply({"params": params}, normalise(portrait[None]))
    last = maps[-1][0]
    weights = np.hanning(len(last) + 2)[1:-1] ** 2
    return jax.nn.standardize(
        weights @ (weights @ last.reshape(len(last), -1)).reshape(len(last), -1)
    )


def looks(file: Watched, spec: Encoder, params: Variables) -> dict[int, np.ndarray]:
    """A vector for each track that has a portrait. They are kept beside the file's sightings."""
    path = file.lines.with_name("looks.safetensors")
    if not path.exists():
        side, made = round(CROP / spec.multiple) * spec.multiple, {}
        for key, track in file.tracks.items():
            portraits = [images.decode_image(jpeg, "a portrait") for jpeg in file.portraits(track)]
            if portraits:
                made[str(key)] = np.mean(
                    [_look(spec, params, images.resize(p, (side, side))) for p in portraits], 0
                )
        write_file(path, safetensors.numpy.save(made))
    return {file.tracks[int(key)].number: x for key, x in safetensors.numpy.load_file(path).items()}


def spread(names: dict[int, str], vectors: dict[int, np.ndarray]) -> dict[int, str]:
    """For each track that is enough like a named one, that one's name."""
    if not (named := sorted(names.keys() & vectors.keys())):
        return {}
    units = {number: x / (np.linalg.norm(x) + 1e-9) for number, x in vectors.items()}
    examples, guessed = np.array([units[number] for number in named]), {}
    for number, unit in units.items():
        if (likeness := examples @ unit).max() > _ALIKE:
            guessed[number] = names[named[likeness.argmax()]]
    return guessed


def name_tracks(
    files: Sequence[Watched], names: dict[int, str], encoder: tuple[Encoder, Variables] | None
) -> None:
    """Sets the tracks' labels. With no `encoder`, only the named tracks change."""
    tracks = {track.number: track for file in files for track in file.tracks.values()}
    if lost := sorted(names.keys() - tracks.keys()):
        raise InputError(f"--names lists track {lost[0]}, which this survey does not have.")
    guessed = {}
    if encoder and names:
        spec, params = encoder[0], jax.device_put(encoder[1])
        vectors = {
            n: x
            for f in progress(files, "Comparing tracks")
            for n, x in looks(f, spec, params).items()
        }
        guessed = spread(names, vectors)
    for number, label in (guessed | names).items():
        tracks[number].label = label
        tracks[number].named_by = "user" if number in names else "likeness"
