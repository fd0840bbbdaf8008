"""The part model of Chen 2022, equations 11 to 14 and 17 to 21.

A box has four square parts. Each has a prototype, which all boxes share, and a window, which mean
shift finds in each box. Positions and sides are fractions of the box. A box's features are a
grid of 14 x 14 cells, which go through `normalise_cells` before parts are located.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fishjax import ops
from fishjax.models.layers import l2_normalise

PARTS, CELLS = 4, 14
SHIFTS = 5  # Steps of mean shift.
type Cells = Float[Array, "14 14 c"]
type Prototypes = Float[Array, "4 c"]

_CENTRES = (np.arange(CELLS, dtype=np.float32) + 0.5) / CELLS
_OTHERS = 1 - np.eye(PARTS, dtype=np.float32)
_SIGMA = 0.4  # Of a part's Gaussian kernel, as a fraction of its side.
_SCALE_STEP = 1.25  # The ratio of the scales that are tried.
_DISCRIMINATION = 0.1
_EPSILON = 1e-6


class Windows(NamedTuple):
    centres: Float[Array, "4 2"]
    sides: Float[Array, "4"]

    def boxes(self) -> Float[Array, "4 4"]:
        sides = jnp.stack([self.sides, self.sides], -1)
        return jnp.concatenate([self.centres - sides / 2, sides], -1)


def normalise_cells(cells: Cells) -> Cells:
    """Returns the unit vector from the box's mean feature to each cell's."""
    return l2_normalise(cells - cells.mean((0, 1)))


def _constrained(centres: Array, sides: Array) -> Windows:
    """Returns the windows limited in size, and moved inside the box (equation 11)."""
    sides = jnp.clip(sides, 0.15, 0.6)
    return Windows(jnp.clip(centres, sides[:, None] / 2, 1 - sides[:, None] / 2), sides)


def _weighted_kernels(centres: Array, sigmas: Array, weights: Float[Array, "4 14 14"]) -> Array:
    """Returns `weights` times a Gaussian for each part that sums to 1 over the cells."""
    xy = jax.nn.softmax(-0.5 * ((_CENTRES - centres[..., None]) / sigmas[..., None, None]) ** 2)
    return xy[..., 1, :, None] * xy[..., 0, None, :] * weights


def pool(cells: Cells, windows: Windows) -> Float[Array, "4 c"]:
    """Returns the mean of the cells under each part's kernel."""
    kernels = _weighted_kernels(windows.centres, _SIGMA * windows.sides, jnp.ones(()))
    return jnp.einsum("kyx,yxc->kc", kernels, cells)


def locate(cells: Cells, prototypes: Prototypes, shifts: int = SHIFTS) -> Windows:
    """Returns the windows that mean shift finds, in position (17, 18) and in scale (19, 20)."""
    similarity = jnp.maximum(jnp.einsum("kc,yxc->kyx", prototypes, cells), 0) ** 2
    steps = jnp.arange(-2.0, 3.0)[:, None]

    def shift(_: Array, windows: Windows) -> Windows:
        centres, sides = windows
        within = jnp.abs(_CENTRES - centres[..., None]) <= sides[:, None, None] / 2
        covered = within[:, 1, :, None] & within[:, 0, None, :]
        weights = similarity * jnp.where(covered.sum(0) > covered, 0.5, 1) + _EPSILON
        density = _weighted_kernels(centres, _SIGMA * sides, weights)
        moments = jnp.stack([density.sum(1) @ _CENTRES, density.sum(2) @ _CENTRES], -1)
        centres = moments / density.sum((1, 2))[:, None]

        sigmas = _SIGMA * sides * _SCALE_STEP**steps
        narrow = _weighted_kernels(centres, sigmas * (1 / 1.26), weights).sum((2, 3))
        wide = _weighted_kernels(centres, sigmas * 1.26, weights).sum((2, 3))
        response = jnp.maximum(narrow - wide, 0)  # A difference of Gaussians, at each scale.
        mean_step = (steps * response).sum(0) / (response.sum(0) + _EPSILON)
        return _constrained(centres, sides * _SCALE_STEP**mean_step)

    quadrants = jnp.array([[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]])
    start = Windows(quadrants, jnp.full(PARTS, 0.3, jnp.float32))
    return jax.lax.fori_loop(0, shifts, shift, start)


def appearance(cells: Cells, windows: Windows) -> Float[Array, "4 c"]:
    return l2_normalise(pool(cells, windows))


def cost(cells: Cells, prototypes: Prototypes, windows: Windows) -> Float[Array, ""]:
    """Returns one box's fitness (equation 12), separation (13) and discrimination (14) costs."""
    fitness = jnp.sum(1 - jnp.sum(prototypes * appearance(cells, windows), -1))
    separation = jnp.sum(_OTHERS * ops.box_iou(windows.boxes(), windows.boxes()))
    distances = jnp.sum(_OTHERS * (1 - prototypes @ prototypes.T)) / 2
    return fitness + separation - _DISCRIMINATION * distances


def refit(prototypes: Prototypes, mean_appearance: Float[Array, "4 c"]) -> Prototypes:
    """Returns the prototypes, each optimised in turn with the windows fixed (equation 21)."""
    for i in range(PARTS):
        best = l2_normalise(mean_appearance[i] - _DISCRIMINATION * _OTHERS[i] @ prototypes)
        prototypes = prototypes.at[i].set(best)
    return prototypes


def fit(
    cells: Float[Array, "n 14 14 c"], shifts: int = SHIFTS, rounds: int = 10
) -> tuple[Prototypes, Float[Array, " rounds"]]:
    """Returns prototypes for some boxes, and the mean cost after each `locate` and `refit`."""

    def e_step(prototypes: Prototypes, shifts: int) -> tuple[Windows, Array]:
        windows = jax.vmap(lambda box: locate(box, prototypes, shifts))(cells)
        return windows, jax.vmap(appearance)(cells, windows).mean(0)

    def iterate(prototypes: Prototypes, _: None) -> tuple[Prototypes, Array]:
        windows, mean = e_step(prototypes, shifts)
        prototypes = refit(prototypes, mean)
        return prototypes, jax.vmap(cost, (0, None, 0))(cells, prototypes, windows).mean()

    first = l2_normalise(e_step(jnp.zeros((PARTS, cells.shape[-1])), 0)[1])
    return jax.lax.scan(iterate, first, length=rounds)
