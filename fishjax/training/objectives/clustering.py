"""Bottom-up clustering: Chen 2022, equation 16, after Lin et al. 2019.

Each crop starts as a cluster of its own. The encoder learns to tell the clusters apart, and after
each stage the closest ones merge. Merging is part of the jitted step, so that one phase, with its
checkpoints, covers all the stages.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from fishjax.media.images import Rgb
from fishjax.models.layers import TrainContext
from fishjax.models.parts import l2_normalise
from fishjax.models.self_supervised import Embedder
from fishjax.models.variables import Variables
from fishjax.training.loop import Batch, Objective
from fishjax.viz.drawing import contact_sheet

_TEMPERATURE, _ATTRACTION, _DIVERSITY = 0.1, 0.1, 0.003

# `members`: each crop's latest embedding. `owner`: its cluster, named by one of its crops.
# `table`: V, with a row for each crop; those of clusters that have merged away are masked.
Clusters = dict[str, Array]


def initial_clusters(embeddings: Float[np.ndarray, "n c"]) -> Clusters:
    members = jnp.asarray(embeddings)
    return {"members": members, "table": members, "owner": jnp.arange(len(members))}


def merge(members: Float[Array, "n c"], owner: Int[Array, " n"], count: int) -> Clusters:
    """Joins the closest two clusters, `count` times. Large clusters count as farther apart."""
    n, names = len(members), jnp.arange(len(members))
    gaps = 2 - 2 * jnp.matmul(members, members.T, precision="highest")
    for _ in range(2):  # Between clusters, it is the least gap between their members.
        gaps = jax.ops.segment_min(gaps, owner, n).T

    def join(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        gaps, owner = state
        sizes = jnp.bincount(owner, length=n)
        burden = jnp.where(sizes > 0, _DIVERSITY * sizes, jnp.inf)
        costs = jnp.where(names[:, None] < names, gaps + burden + burden[:, None], jnp.inf)
        kept = costs.min(1).argmin()
        lost = costs[kept].argmin()
        nearest = jnp.minimum(gaps[kept], gaps[lost])
        return gaps.at[kept].set(nearest).at[:, kept].set(nearest), jnp.where(
            owner == lost, kept, owner
        )

    owner = jax.lax.fori_loop(0, count, join, (gaps, owner))[1]
    return {
        "members": members,
        "table": l2_normalise(jax.ops.segment_sum(members, owner, n)),
        "owner": owner,
    }


def cluster_loss(v: Float[Array, "b c"], own: Int[Array, " b"], clusters: Clusters) -> Array:
    """For each crop, repulsion from the other clusters and attraction to its `own`."""
    table, alive = clusters["table"], clusters["owner"] == jnp.arange(len(clusters["owner"]))
    logits = jnp.where(alive, v @ table.T / _TEMPERATURE, -1e4)
    repulsion = optax.softmax_cross_entropy_with_integer_labels(logits, own)
    return repulsion + _ATTRACTION * 0.5 * jnp.square(v - table[own]).sum(-1)


@dataclasses.dataclass(frozen=True)
class MergeSchedule:
    """A stage of `epochs`, then ones a tenth as long, until a tenth of the clusters is left."""

    crops: int
    batch_size: int
    epochs: int

    @property
    def merged(self) -> int:
        return self.crops // 20

    @property
    def merge_steps(self) -> range:
        first, later = (
            -(-self.crops * self.epochs // (self.batch_size * part)) for part in (1, 10)
        )
        stages = int(0.9 * self.crops) // self.merged if self.merged else 0
        return range(first, first + stages * later, later)

    @property
    def steps(self) -> int:
        return self.merge_steps.stop


def _loss(
    network: Embedder,
    schedule: MergeSchedule,
    variables: Variables,
    _: None,
    batch: Batch,
    train: TrainContext,
) -> tuple[Array, tuple[Variables, Batch]]:
    before = variables["clusters"]
    clusters = jax.lax.cond(
        batch["merge"][0],
        lambda: merge(before["members"], before["owner"], schedule.merged),
        lambda: before,
    )
    v = jnp.asarray(network.apply({"params": variables["params"]}, batch["image"]))
    own = clusters["owner"][batch["number"]]

    def summed(rows: Array) -> Array:
        seen = jax.lax.stop_gradient(v) * train.weights[:, None]
        return train.psum(jax.ops.segment_sum(seen, rows, schedule.crops))

    latest = summed(batch["number"])
    after = clusters | {
        "members": jnp.where(
            latest.any(1, keepdims=True), l2_normalise(latest), clusters["members"]
        ),
        "table": l2_normalise(clusters["table"] + summed(own)),
    }
    outputs = {"image": batch["image"], "cluster": own}
    return train.mean(cluster_loss(v, own, clusters)), ({"clusters": after}, outputs)


def _draw(outputs: Batch) -> Rgb:
    """The batch, with the crops of a cluster side by side."""
    return contact_sheet(list(outputs["image"][np.argsort(outputs["cluster"])]))


def objective(network: Embedder, schedule: MergeSchedule) -> Objective:
    """Its variables include `clusters`, and its batches say at which steps to `merge`."""
    return Objective(functools.partial(_loss, network, schedule), _draw)
