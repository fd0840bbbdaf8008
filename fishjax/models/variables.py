"""The variables of any network that takes images and has an `encoder`."""

import functools
from typing import Any

import flax.linen as nn
import jax
import numpy as np

Variables = dict[str, Any]


def _probe(network: nn.Module) -> np.ndarray:
    return np.zeros((1, 2 * network.spec.multiple, 2 * network.spec.multiple, 3), np.uint8)


@functools.cache
def variable_shapes(network: nn.Module) -> Variables:
    """The tree of variables, with no values."""
    return jax.eval_shape(lambda: network.init(jax.random.key(0), _probe(network)))


def initialise(network: nn.Module, seed: int, encoder: dict[str, Any] | None = None) -> Variables:
    """Random variables, but for the `encoder`'s parameters where they are given."""

    def random(key: jax.Array) -> Variables:
        variables = dict(network.init(key, _probe(network)))
        if encoder is not None:
            del variables["params"]["encoder"]  # So that it is never compiled.
        return variables

    # This generator compiles several times faster than the default one.
    variables = jax.jit(random)(jax.random.key(seed, impl="unsafe_rbg"))
    variables["params"].setdefault("encoder", encoder)
    return variables


def with_encoder(variables: Variables, encoder: dict[str, Any]) -> Variables:
    return variables | {"params": variables["params"] | {"encoder": encoder}}
