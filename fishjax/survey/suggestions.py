"""The likeliest species of each track, and its chance of being right, from a few named tracks.

Kernel ridge regression on the embeddings picks the species. Each named track is also predicted
from the others (leave-one-out), and those results calibrate the chances on this survey's own fish.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, log_expit, softmax

type Values = Float[np.ndarray, " n"]

_SHARPNESS = 3  # The kernel is exp(sharpness * (cosine - 1)).
_RIDGE = 0.05
_CHUNK = 2048  # Tracks that are compared at once, and the size of the sample that gives densities.


def unit_vectors(embeddings: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    """The embeddings about their mean, each of length 1."""
    units = embeddings - embeddings.mean(0)
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-9
    return units


def kernel(
    first: Float[np.ndarray, "n d"], second: Float[np.ndarray, "m d"]
) -> Float[np.ndarray, "n m"]:
    """The similarity of each pair of `unit_vectors`, from 0 to 1."""
    return np.exp(_SHARPNESS * (first @ second.T - 1))


def _predict(
    units: Float[np.ndarray, "n d"], named: Int[np.ndarray, " k"], targets: Float[np.ndarray, "k c"]
) -> tuple[Float[np.ndarray, "n c"], ...]:
    """Three measures of each track for each class. A track's own name enters none of them.

    They are the regression's score; the similarity of the nearest track with that name; and the
    share of the track's neighbours, weighted by the squared kernel, that have that name.
    """
    examples, sample = units[named], units[:: 1 + len(units) // _CHUNK]
    gram = kernel(examples, examples)
    inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(named)))
    weights = inverse @ targets
    scores, nearest, shares = np.zeros((3, len(units), targets.shape[1]), np.float32)
    for start in range(0, len(units), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        kernels = [kernel(units[chunk], x) for x in (examples, sample)]
        scores[chunk] = kernels[0] @ weights
        # A kernel of 1 is the track itself, or a copy of it.
        near_named, near_any = (np.where(k < 0.999, k**2, 1e-9) for k in kernels)
        nearest[chunk] = np.stack([near_named[:, t > 0].max(1, initial=0) for t in targets.T], 1)
        shares[chunk] = near_named @ targets / near_any.sum(1, keepdims=True)
    # The closed form of leave-one-out regression.
    scores[named] = targets - weights / np.diag(inverse)[:, None]
    return scores, nearest, shares


def _chance_right(
    margins: Values, named: Int[np.ndarray, " k"], right: Bool[np.ndarray, " k"]
) -> Values:
    """The chance of being right at each margin, for a track that is like the named ones.

    It is a Bayesian logistic regression on a grid, in which a tie is right half the time at best.
    """
    offset, slope = (x.reshape(-1, 1) for x in np.mgrid[-4:0:9j, 0:10:21j])
    logits = offset + slope * margins[named]
    log_likelihood = log_expit(np.where(right, logits, -logits)).sum(1)
    posterior = softmax(log_likelihood - (slope[:, 0] / 4) ** 2 / 2)
    grid = np.linspace(-1, 1.5, 51)
    return np.interp(margins, grid, posterior @ expit(offset + slope * grid))


def _chance_familiar(closeness: Values, named: Int[np.ndarray, " k"]) -> Values:
    """The chance that a track is of a species that was named, from its closeness to the names.

    If the names are a fair sample of the tracks, named tracks rank evenly among the others by
    closeness. A species that no one named fills the low ranks, and pushes the named tracks up. So
    the density of named tracks over the ranks, fitted as a soft step, is the chance.
    """
    others = np.sort(np.delete(closeness, named))
    ranks = np.searchsorted(others, closeness) / len(others)
    steps = np.meshgrid(np.linspace(-0.5, 1.2, 35), [0.05, 0.1, 0.2, 0.4])
    middle, width = (x.reshape(-1, 1) for x in steps)
    grid = np.linspace(0, 1, 41)
    curves = expit((grid - middle) / width)
    log_density = log_expit((ranks[named] - middle) / width) - np.log(curves.mean(1, keepdims=True))
    return np.interp(ranks, grid, softmax(log_density.sum(1)) @ curves)


def suggest(
    embeddings: Float[np.ndarray, "n d"],
    named: Int[np.ndarray, " k"],
    species: Int[np.ndarray, " k"],
) -> tuple[Int[np.ndarray, " n"], Values]:
    """The likeliest species of each track, and its chance of being right.

    Args:
        embeddings: one for each track. At least one track must have no name.
        named: the rows of the tracks that a person named.
        species: their species, from 0, or -1 for "not a fish". That is never suggested, but it
            lowers the chance of tracks that look like it.
    """
    units = unit_vectors(embeddings)
    targets = np.eye(species.max() + 2)[species]
    scores, nearest, shares = _predict(units, named, targets)
    guesses = scores[:, :-1].argmax(1)
    guessed = np.arange(len(units)), guesses
    best = scores[guessed]
    scores[guessed] = -np.inf
    chances = _chance_right(best - scores.max(1), named, guesses[named] == species)
    chances *= np.minimum(*(_chance_familiar(x[guessed], named) for x in (nearest, shares)))
    # Only named tracks of other kinds can show that a species is told apart from them. Laplace's
    # rule of succession says how far that many can be trusted.
    others = len(named) - targets.sum(0)[guesses]
    return guesses, chances * (others + 1) / (others + 2)
