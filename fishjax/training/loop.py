"""The training loop. Every kind of training is an objective and a batch source handed to it."""

import dataclasses
import functools
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, PyTree

from fishjax.errors import InputError
from fishjax.media.images import Rgb, write_image
from fishjax.models.layers import TrainContext
from fishjax.models.variables import Variables
from fishjax.progress import log, progress
from fishjax.threads import threaded_map
from fishjax.training import checkpoints, hosts, parallel
from fishjax.training.summaries import open_summaries

type Batch = dict[str, Any]
type BatchSource = Callable[[Sequence[int]], Batch]  # Returns the examples with these numbers.
type LossAndAux = tuple[Array, tuple[Variables, Batch]]

_PICTURES = 4  # How many times a phase draws its batch.
_PREFETCH = 3  # Batches that are made while the devices work.


class Objective(NamedTuple):
    """What to minimise.

    Attributes:
        loss: `(variables, constants, batch, train) -> loss, (new statistics, outputs)`.
            It runs on each device, and returns the loss of the whole batch over all devices.
        draw: returns a picture of a batch's outputs.
        constants: arrays that are copied to each device once.
    """

    loss: Callable[[Variables, PyTree, Batch, TrainContext], LossAndAux]
    draw: Callable[[Batch], Rgb]
    constants: PyTree = None


def _muon_direction() -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for kernels, at the scale of Adam, which has the rest."""

    def axes(path: jax.tree_util.KeyPath, x: Array) -> optax.contrib.MuonDimensionNumbers | None:
        if path[-1].key != "kernel" or x.shape[-1] == 1 or x.shape[-2] == 1:
            return None
        # A dense kernel has one axis of inputs and a convolution three. `nn.scan` adds one before.
        inputs = range(x.ndim % 2, x.ndim - 1)
        return optax.contrib.MuonDimensionNumbers(tuple(inputs), x.ndim - 1)

    kernels = functools.partial(jax.tree.map_with_path, axes)
    return optax.contrib.muon(-1.0, muon_weight_dimension_numbers=kernels, consistent_rms=0.2)


@dataclasses.dataclass(frozen=True)
class Phase:
    """One run of an optimiser, with its own checkpoints.

    Attributes:
        steps: the number of batches. The weights are updated once in every `accumulate` of them.
        rule: `sgd` is Chen 2022's momentum SGD, whose rate falls tenfold at 4/7 and at 11/14 of
            the run. `adamw` and `muon` have a short warm-up and a cosine decay.
        lr_multipliers: (regex, factor) pairs. The first that matches the start of a parameter's
            path scales its learning rate. A factor of 0 freezes it, and skips its gradient.
    """

    name: str
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    seed: int
    log_every: int = 10
    checkpoint_seconds: float = 60
    accumulate: int = 1
    rule: str = "adamw"
    lr_multipliers: tuple[tuple[str, float], ...] = ()

    def schedule(self) -> optax.Schedule:
        """Returns the learning rate as a function of the number of updates so far."""
        rate, updates = self.learning_rate, self.steps // self.accumulate
        if self.rule == "sgd":
            drops = {-(-updates * 4 // 7): 0.1, -(-updates * 11 // 14): 0.1}
            return optax.piecewise_constant_schedule(rate, drops)
        return optax.warmup_cosine_decay_schedule(rate / 20, rate, updates // 20, updates)

    def lr_multiplier(self, path: jax.tree_util.KeyPath) -> float:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return next((x for pattern, x in self.lr_multipliers if re.match(pattern, name)), 1.0)

    def optimiser(self) -> optax.GradientTransformation:
        def is_kernel(params: PyTree) -> PyTree:
            return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

        def scale_by_path(steps: PyTree, _: PyTree) -> PyTree:
            return jax.tree.map_with_path(lambda path, x: x * self.lr_multiplier(path), steps)

        decay = optax.add_decayed_weights(self.weight_decay, is_kernel)
        rules = {
            "adamw": (optax.scale_by_adam(), decay),
            "sgd": (decay, optax.trace(0.9)),
            "muon": (_muon_direction(), decay),
        }
        chain = optax.chain(
            optax.clip_by_global_norm(10.0 if self.rule == "sgd" else 1.0),
            *rules[self.rule],
            optax.scale_by_learning_rate(self.schedule()),
            optax.stateless(scale_by_path),
        )
        if self.accumulate == 1:
            return chain
        return optax.MultiSteps(chain, self.accumulate).gradient_transformation()


class TrainState(NamedTuple):
    step: ArrayLike
    variables: Variables
    optimiser: optax.OptState


def example_keys(seed: ArrayLike, step: ArrayLike, index: Array) -> Array:
    """Returns a key for each example, so resuming needs no random state, nor the same devices."""
    step_key = jax.random.fold_in(jax.random.key(seed), step)
    return jax.vmap(jax.random.fold_in, (None, 0))(step_key, index)


def make_train_step(objective: Objective, phase: Phase) -> Callable[..., tuple[TrainState, Batch]]:
    """Returns a step on all devices: `(state, (seed, constants), batch) -> state, outputs`."""

    def freeze(path: jax.tree_util.KeyPath, x: Array) -> Array:
        return x if phase.lr_multiplier(path) else jax.lax.stop_gradient(x)

    def update(state: TrainState, constants: PyTree, batch: Batch) -> tuple[TrainState, Batch]:
        seed, constants = constants
        keys = example_keys(seed, state.step, batch["index"])
        train = TrainContext(keys, batch["weight"], parallel.psum)

        def loss(params: PyTree) -> LossAndAux:
            variables = state.variables | {"params": jax.tree.map_with_path(freeze, params)}
            return objective.loss(variables, constants, batch, train)

        params = state.variables["params"]
        (value, (statistics, outputs)), grads = jax.value_and_grad(loss, has_aux=True)(params)
        steps, optimiser = phase.optimiser().update(parallel.pmean(grads), state.optimiser, params)
        variables = {**statistics, "params": optax.apply_updates(params, steps)}
        return TrainState(state.step + 1, variables, optimiser), outputs | {"loss": value[None]}

    return parallel.pmap(update)


def prefetched(source: BatchSource, steps: range, size: int) -> Iterator[Batch]:
    """Yields the batches of `steps`, made ahead on other threads and sharded over the devices."""

    def batch(step: int) -> Batch:
        examples = parallel.local_examples(range(step * size, (step + 1) * size))
        return parallel.shard(source(examples), size)

    return threaded_map(batch, steps, _PREFETCH)


class _DataWaitTimer:
    """Measures the fraction of the time, after the first step, that the devices wait for data."""

    def __init__(self) -> None:
        self._first = self._asked = self._waited = 0.0

    def wants_batch(self) -> None:
        self._asked = time.monotonic()
        self._first = self._first or self._asked

    def got_batch(self, last_result: Any) -> None:
        if self._asked and last_result.is_ready():
            self._waited += time.monotonic() - self._asked

    @property
    def fraction(self) -> float:
        return self._waited / max(self._asked - self._first, 1e-9)


def train(
    objective: Objective,
    make_source: Callable[[], BatchSource],
    variables: Variables,
    phase: Phase,
    workdir: Path,
) -> Variables:
    """Returns the trained variables, resuming if need be. A finished phase makes no source."""
    folder = workdir / "checkpoints" / phase.name
    fresh = TrainState(np.int32(0), variables, jax.jit(phase.optimiser().init)(variables["params"]))
    state = hosts.broadcast(checkpoints.restore(folder, fresh)[1] if hosts.is_first() else fresh)
    done = int(state.step)
    if done == phase.steps:
        return state.variables

    batches = prefetched(make_source(), range(done, phase.steps), phase.batch_size)
    update, state = make_train_step(objective, phase), parallel.replicate(state)
    constants = parallel.replicate((np.uint32(phase.seed), objective.constants))
    bar, saved_at = progress(batches, phase.name, phase.steps, done), time.monotonic()
    with open_summaries(workdir / "tensorboard" / phase.name, done + 1) as summaries:
        timer = _DataWaitTimer()
        for step, batch in enumerate(bar, done + 1):
            timer.got_batch(state.step)
            state, outputs = update(state, constants, batch)
            last = step == phase.steps
            if last or step == 1 or step % phase.log_every == 0:
                loss = float(np.asarray(outputs["loss"]).flat[0])
                _stop_unless_finite(loss, phase, step)
                bar.set_postfix(loss=f"{loss:.4f}", refresh=False)
                summaries.scalar("loss", loss, step)
                rate = phase.schedule()((step - 1) // phase.accumulate)
                summaries.scalar("learning_rate", float(rate), step)
            if last or step % max(phase.steps // _PICTURES, 50) == 0:
                picture = objective.draw(parallel.unshard(outputs, phase.batch_size))
                summaries.picture("batch", picture, step)
                write_image(workdir / "batches" / f"{phase.name}_{step:06}.jpg", picture)
            if last or time.monotonic() - saved_at >= phase.checkpoint_seconds:
                _stop_unless_finite(state, phase, step)
                if hosts.is_first():
                    checkpoints.save(folder, step, state)
                saved_at = time.monotonic()
            timer.wants_batch()
        summaries.scalar("waiting_for_data", timer.fraction, phase.steps)
    log.info("%s waited for data for %.1f%% of its time.", phase.name, 100 * timer.fraction)
    return jax.device_get(state.variables)


def _stop_unless_finite(values: PyTree, phase: Phase, step: int) -> None:
    if not all(np.isfinite(np.asarray(x)).all() for x in jax.tree.leaves(values)):
        raise InputError(
            f"The loss turned NaN by step {step} of {phase.name}. The last good checkpoint is "
            "kept. Train in a new workdir, with --config.train.learning_rate below "
            f"{phase.learning_rate:g}."
        )
