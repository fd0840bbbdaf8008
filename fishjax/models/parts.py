"""The part model of Chen 2022, equations 11 to 14 and 17 to 21.

A box has four square parts. Each has a prototype, which all boxes share, and a window, which mean
shift finds in each box. Positions and sides are in units of the box.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax import ops

PARTS, CELLS = 4, 14
SHIFTS = 5  # Steps of mean shift.
Cells = Float[Array, "14 14 c"]
Prototypes = Float[Array, "4 c"]

_CENTRES = (np.arange(CELLS, dtype=np.float32) + 0.5) / CELLS
_OTHERS = 1 - np.eye(PARTS, dtype=np.float32)
_SPREAD = 0.4  # A part's kernel has a sigma of this much of its side.
_BASE = 1.25  # The ratio of the scales that are tried.
_DISCRIMINATION = 0.1
_TINY = 1e-6


class Windows(NamedTuple):
    centres: Float[Array, "4 2"]
    sides: Float[Array, "4"]

    def boxes(self) -> Float[Array, "4 4"]:
        sides = jnp.stack([self.sides, self.sides], -1)
        return jnp.concatenate([self.centres - sides / 2, sides], -1)


def l2_normalise(x: Float[Array, "*n c"]) -> Float[Array, "*n c"]:
    return x * jax.lax.rsqrt(jnp.sum(x * x, -1, keepdims=True) + 1e-12)


def normalise_cells(cells: Cells) -> Cells:
    """How each cell differs from the box's mean."""
    return l2_normalise(cells - cells.mean((0, 1)))


def _inside(centres: Array, sides: Array) -> Windows:
    """Equation 11."""
    sides = jnp.clip(sides, 0.15, 0.6)
    return Windows(jnp.clip(centres, sides[:, None] / 2, 1 - sides[:, None] / 2), sides)


def _kernels(centres: Array, sigmas: Float[Array, "*n 4"]) -> tuple[Array, Array]:
    """The two factors, along x and along y, of Gaussians that sum to 1 over the cells."""
    both = jax.nn.softmax(-0.5 * ((_CENTRES - centres[..., None]) / sigmas[..., None, None]) ** 2)
    return both[..., 0, :], both[..., 1, :]


def _weighed(centres: Array, sigmas: Array, weights: Float[Array, "4 14 14"]) -> Array:
    across, down = _kernels(centres, sigmas)
    return down[..., :, None] * across[..., None, :] * weights


def pool(cells: Cells, windows: Windows) -> Float[Array, "4 c"]:
    """The mean of the cells under each part's kernel."""
    kernels = _weighed(windows.centres, _SPREAD * windows.sides, jnp.ones(()))
    return jnp.einsum("kyx,yxc->kc", kernels, cells)


def locate(seen: Cells, prototypes: Prototypes, shifts: int = SHIFTS) -> Windows:
    """Mean shift from the four quadrants, in position (17, 18) and then in scale (19, 20)."""
    likeness = jnp.maximum(jnp.einsum("kc,yxc->kyx", prototypes, seen), 0) ** 2
    steps = jnp.arange(-2.0, 3.0)[:, None]

    def shift(_: Array, windows: Windows) -> Windows:
        centres, sides = windows
        within = jnp.abs(_CENTRES - centres[..., None]) <= sides[:, None, None] / 2
        covered = within[:, 1, :, None] & within[:, 0, None, :]
        weights = likeness * jnp.where(covered.sum(0) > covered, 0.5, 1) + _TINY
        pull = _weighed(centres, _SPREAD * sides, weights)
        moments = jnp.stack([pull.sum(1) @ _CENTRES, pull.sum(2) @ _CENTRES], -1)
        centres = moments / pull.sum((1, 2))[:, None]

        sigmas = _SPREAD * sides * _BASE**steps
        near, far = (_weighed(centres, sigmas * f, weights).sum((2, 3)) for f in (1 / 1.26, 1.26))
        response = jnp.maximum(near - far, 0)
        return _inside(
            centres, sides * _BASE ** ((steps * response).sum(0) / (response.sum(0) + _TINY))
        )

    quadrants = jnp.array([[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]])
    return jax.lax.fori_loop(
        0, shifts, shift, Windows(quadrants, jnp.full(PARTS, 0.3, jnp.float32))
    )


def appearance(seen: Cells, windows: Windows) -> Float[Array, "4 c"]:
    return l2_normalise(pool(seen, windows))


def cost(seen: Cells, prototypes: Prototypes, windows: Windows) -> Float[Array, ""]:
    """Fitness (12), separation (13) and discrimination (14), for one box."""
    fitness = jnp.sum(1 - jnp.sum(prototypes * appearance(seen, windows), -1))
    separation = jnp.sum(_OTHERS * ops.box_iou(windows.boxes(), windows.boxes()))
    distances = jnp.sum(_OTHERS * (1 - prototypes @ prototypes.T)) / 2
    return fitness + separation - _DISCRIMINATION * distances


def refit(prototypes: Prototypes, mean_appearance: Float[Array, "4 c"]) -> Prototypes:
    """Equation 21: each prototype in turn becomes the best one for windows that stay put."""
    for i in range(PARTS):
        best = l2_normalise(mean_appearance[i] - _DISCRIMINATION * _OTHERS[i] @ prototypes)
        prototypes = prototypes.at[i].set(best)
    return prototypes


def fit(
    seen: Float[Array, "n 14 14 c"], shifts: int = SHIFTS, rounds: int = 10
) -> tuple[Prototypes, Float[Array, " rounds"]]:
    """Prototypes for some boxes, with the mean cost after each round of locating and refitting."""

    def look(prototypes: Prototypes, shifts: int) -> tuple[Windows, Array]:
        windows = jax.vmap(lambda cells: locate(cells, prototypes, shifts))(seen)
        return windows, jax.vmap(appearance)(seen, windows).mean(0)

    def improve(prototypes: Prototypes, _: None) -> tuple[Prototypes, Array]:
        windows, mean = look(prototypes, shifts)
        prototypes = refit(prototypes, mean)
        return prototypes, jax.vmap(cost, (0, None, 0))(seen, prototypes, windows).mean()

    first = l2_normalise(look(jnp.zeros((PARTS, seen.shape[-1])), 0)[1])
    return jax.lax.scan(improve, first, length=rounds)
