"""Bottom-up clustering: Chen 2022, equation 16, after Lin et al. 2019.

Each crop starts as a cluster of its own. The encoder learns to tell the clusters apart, and after
each stage the closest ones merge. Merging is part of the jitted step, so one phase runs all stages.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from fishjax.media.images import Rgb
from fishjax.models.layers import TrainContext, l2_normalise
from fishjax.models.self_supervised import Embedder
from fishjax.models.variables import Variables
from fishjax.training.loop import Batch, LossAndAux, Objective
from fishjax.viz.drawing import contact_sheet

_TEMPERATURE, _ATTRACTION, _DIVERSITY = 0.1, 0.1, 0.003

# `members`: each crop's latest embedding. `owner`: its cluster, as the index of one member.
# `table`: the paper's V, a centroid for each cluster. Rows of merged clusters are ignored.
type Clusters = dict[str, Array]


def initial_clusters(embeddings: Float[np.ndarray, "n c"]) -> Clusters:
    members = jnp.asarray(embeddings)
    return {"members": members, "table": members, "owner": jnp.arange(len(members))}


def merge(members: Float[Array, "n c"], owner: Int[Array, " n"], count: int) -> Clusters:
    """Returns the clusters after `count` single-linkage merges, with a penalty on size."""
    n, ids = len(members), jnp.arange(len(members))
    distances = 2 - 2 * jnp.matmul(members, members.T, precision="highest")
    for _ in range(2):  # Take the minimum over each cluster's members, on both axes.
        distances = jax.ops.segment_min(distances, owner, n).T

    def join(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        distances, owner = state
        sizes = jnp.bincount(owner, length=n)
        penalty = jnp.where(sizes > 0, _DIVERSITY * sizes, jnp.inf)
        costs = jnp.where(ids[:, None] < ids, distances + penalty + penalty[:, None], jnp.inf)
        kept = costs.min(1).argmin()
        absorbed = costs[kept].argmin()
        nearest = jnp.minimum(distances[kept], distances[absorbed])
        distances = distances.at[kept].set(nearest).at[:, kept].set(nearest)
        return distances, jnp.where(owner == absorbed, kept, owner)

    owner = jax.lax.fori_loop(0, count, join, (distances, owner))[1]
    table = l2_normalise(jax.ops.segment_sum(members, owner, n))
    return {"members": members, "table": table, "owner": owner}


def cluster_loss(v: Float[Array, "b c"], assigned: Int[Array, " b"], clusters: Clusters) -> Array:
    """Returns each crop's repulsion from other clusters plus attraction to its own."""
    table, alive = clusters["table"], clusters["owner"] == jnp.arange(len(clusters["owner"]))
    logits = jnp.where(alive, v @ table.T / _TEMPERATURE, -1e4)
    repulsion = optax.softmax_cross_entropy_with_integer_labels(logits, assigned)
    return repulsion + _ATTRACTION * 0.5 * jnp.square(v - table[assigned]).sum(-1)


@dataclasses.dataclass(frozen=True)
class MergeSchedule:
    """A stage of `epochs`, then stages a tenth as long, until a tenth of the clusters remain."""

    crops: int
    batch_size: int
    epochs: int

    @property
    def merged(self) -> int:
        return self.crops // 20

    @property
    def merge_steps(self) -> range:
        steps = self.crops * self.epochs / self.batch_size
        first, later = math.ceil(steps), math.ceil(steps / 10)
        stages = int(0.9 * self.crops) // self.merged if self.merged else 0
        return range(first, first + stages * later, later)

    @property
    def steps(self) -> int:
        return self.merge_steps.stop


def _draw(outputs: Batch) -> Rgb:
    """Returns the batch's crops, with those of one cluster side by side."""
    return contact_sheet(list(outputs["image"][np.argsort(outputs["cluster"])]))


def objective(network: Embedder, schedule: MergeSchedule) -> Objective:
    """Returns the objective. It needs `clusters` in the variables, and `merge` in each batch."""

    def loss(variables: Variables, _: None, batch: Batch, train: TrainContext) -> LossAndAux:
        before = variables["clusters"]
        clusters = jax.lax.cond(
            batch["merge"][0],
            lambda: merge(before["members"], before["owner"], schedule.merged),
            lambda: before,
        )
        v = jnp.asarray(network.apply({"params": variables["params"]}, batch["image"]))
        assigned = clusters["owner"][batch["number"]]

        def summed(rows: Array) -> Array:
            weighted = jax.lax.stop_gradient(v) * train.weights[:, None]
            return train.psum(jax.ops.segment_sum(weighted, rows, schedule.crops))

        latest = summed(batch["number"])
        members = jnp.where(latest.any(1)[:, None], l2_normalise(latest), clusters["members"])
        table = l2_normalise(clusters["table"] + summed(assigned))
        state = {"clusters": clusters | {"members": members, "table": table}}
        outputs = {"image": batch["image"], "cluster": assigned}
        return train.mean(cluster_loss(v, assigned, clusters)), (state, outputs)

    return Objective(loss, _draw)
