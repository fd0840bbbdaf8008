"""Initialising a network's variables."""

import functools
from typing import Any

import jax
import numpy as np

from fishjax.models.encoders import EncoderNetwork

type Variables = dict[str, Any]


def _dummy_input(network: EncoderNetwork) -> np.ndarray:
    return np.zeros((1, 2 * network.spec.multiple, 2 * network.spec.multiple, 3), np.uint8)


@functools.cache
def variable_shapes(network: EncoderNetwork) -> Variables:
    """Returns the shapes of the network's variables, without computing them."""
    return jax.eval_shape(lambda: network.init(jax.random.key(0), _dummy_input(network)))


def initialise(network: EncoderNetwork, seed: int, encoder: Variables | None = None) -> Variables:
    """Returns random variables, with the `encoder`'s parameters if those are given."""

    def random(key: jax.Array) -> Variables:
        variables = dict(network.init(key, _dummy_input(network)))
        if encoder is not None:
            del variables["params"]["encoder"]  # So that it is never compiled.
        return variables

    # This generator compiles several times faster than the default one.
    variables = jax.jit(random)(jax.random.key(seed, impl="unsafe_rbg"))
    variables["params"].setdefault("encoder", encoder)
    return variables


def with_encoder(variables: Variables, encoder: Variables) -> Variables:
    return variables | {"params": variables["params"] | {"encoder": encoder}}
