"""Batches of crops of single fish, for pretraining the detector's encoder."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import PyTree, UInt8

from fishjax.media.images import resize
from fishjax.training.batches.sampling import shuffled_batch
from fishjax.training.loop import Batch

type Crops = UInt8[np.ndarray, "n s s 3"]
_CHUNK = 32


def fish_crop_batch(crops: Crops, seed: int, examples: Sequence[int]) -> Batch:
    """Returns each `image`, a random square of the crop with that `number`, perhaps mirrored."""

    def example(rng: np.random.Generator, number: int) -> Batch:
        side = crops.shape[1]
        span = round(side * rng.uniform(0.8, 1))
        top, left = rng.integers(side - span + 1, size=2)
        image = resize(crops[number, top : top + span, left : left + span], (side, side))
        return {"image": image[:, :: rng.choice([1, -1])], "number": np.int32(number)}

    return shuffled_batch(example, len(crops), seed, examples)


def map_in_chunks(function: Callable[..., PyTree], variables: PyTree, crops: Crops) -> PyTree:
    """Returns `function(variables, crops)`, jitted and run on a few crops at a time."""
    run, order = jax.jit(function), np.arange(len(crops) + -len(crops) % _CHUNK) % len(crops)
    results = [run(variables, crops[chunk]) for chunk in order.reshape(-1, _CHUNK)]
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[: len(crops)], *results)
