"""Batches of fish crops, for the feature module."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import PyTree, UInt8

from fishjax.media.images import resize
from fishjax.training.batches.segmenter import shuffled
from fishjax.training.loop import Batch

Crops = UInt8[np.ndarray, "n s s 3"]
_CHUNK = 32


def fish_crop_batch(crops: Crops, seed: int, examples: Sequence[int]) -> Batch:
    """Each `image` is a random part of the crop with that `number`, mirrored half of the time."""
    numbers, side, views = shuffled(seed, len(crops), examples), crops.shape[1], []
    for example, number in zip(examples, numbers, strict=True):
        rng = np.random.default_rng([seed, 1, example])
        span = round(side * rng.uniform(0.8, 1))
        top, left = rng.integers(side - span + 1, size=2)
        view = resize(crops[number, top : top + span, left : left + span], (side, side))
        views.append(view[:, :: rng.choice([1, -1])])
    return {"image": np.stack(views), "number": np.array(numbers, np.int32)}


def map_in_chunks(function: Callable[..., PyTree], variables: PyTree, crops: Crops) -> PyTree:
    """`function(variables, crops)`, a few crops at a time."""
    run, order = jax.jit(function), np.arange(len(crops) + -len(crops) % _CHUNK) % len(crops)
    results = [run(variables, crops[chunk]) for chunk in order.reshape(-1, _CHUNK)]
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[: len(crops)], *results)
