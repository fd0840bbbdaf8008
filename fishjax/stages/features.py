"""The feature module of Chen 2022: what is learned from fish crops before the detector trains."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fishjax import ops
from fishjax.data.frames import BoxedFrame
from fishjax.media.images import write_image
from fishjax.models import parts
from fishjax.models.detector import Detector
from fishjax.models.self_supervised import Autoencoder, Embedder
from fishjax.models.variables import Variables, initialise, with_encoder
from fishjax.progress import log
from fishjax.stages import runs
from fishjax.stages.job import Job
from fishjax.training import loop
from fishjax.training.batches.fish_crops import Crops, fish_crop_batch, map_in_chunks
from fishjax.training.batches.labelled_fish import square_crops
from fishjax.training.objectives import clustering, denoising
from fishjax.viz import drawing

_CROP, _DRAWN = 64, 36


def _crops(job: Job, frames: list[BoxedFrame], most: int) -> Crops:
    step = job.model_settings.spec.multiple
    return square_crops(frames, most, round(_CROP / step) * step)


def _phase(job: Job, name: str, steps: int, rate: float) -> loop.Phase:
    """Plain Adam, whatever trains the detector."""
    plain = {"steps": steps, "batch_size": job.config.features.batch_size, "accumulate": 1}
    return dataclasses.replace(
        runs.phase(job, name, steps, rate), sgd=False, weight_decay=0, **plain
    )


def _denoise(job: Job, crops: Crops, encoder: Variables) -> Variables:
    config, network = job.config.features, Autoencoder(job.model_settings.spec)
    phase = _phase(job, "dae", -(-config.epochs * len(crops) // config.batch_size), 1e-3)

    source = functools.partial(fish_crop_batch, crops, phase.seed)
    first = initialise(network, phase.seed, encoder)
    return loop.train(denoising.objective(network), lambda: source, first, phase, job.workdir)


def _cluster(job: Job, crops: Crops, encoder: Variables) -> Variables:
    config, network = job.config.features, Embedder(job.model_settings.spec)
    plan = clustering.MergeSchedule(len(crops), config.batch_size, config.epochs)
    phase = _phase(job, "cluster", plan.steps, 1e-4)

    def source(examples: Sequence[int]) -> loop.Batch:
        merge = np.full(len(examples), examples[0] // phase.batch_size in plan.merge_steps)
        return fish_crop_batch(crops, phase.seed, examples) | {"merge": merge}

    first = initialise(network, phase.seed, encoder)
    first["clusters"] = clustering.initial_clusters(map_in_chunks(network.apply, first, crops))
    return loop.train(
        clustering.objective(network, plan), lambda: source, first, phase, job.workdir
    )


def _cells(network: Detector, variables: Variables, crops: Crops) -> jax.Array:
    """The part features of whole crops."""
    bound, side = network.bind(variables), crops.shape[1]
    boxes = jnp.tile(jnp.array([0.0, 0.0, side, side]), (len(crops), 1, 1))
    return jax.vmap(parts.normalise_cells)(
        bound.part_cells(bound.features(jnp.asarray(crops), None), boxes)[:, 0]
    )


def pretrain(job: Job, frames: list[BoxedFrame], variables: Variables) -> Variables:
    """The detector's variables after each part of the module that is switched on."""
    config, network = job.config.detector, job.model_settings.detector
    if not (config.dae or config.cluster or config.parts):
        return variables
    crops = _crops(job, frames, job.config.features.crops)
    if config.dae or config.cluster:
        enhanced = map_in_chunks(lambda _, x: ops.enhance_batch(network.enhance, x), None, crops)
    for wanted, learn in ((config.dae, _denoise), (config.cluster, _cluster)):
        if wanted:
            learned = learn(job, enhanced, variables["params"]["encoder"])
            variables = with_encoder(variables, learned["params"]["encoder"])
    if config.parts:
        seen = map_in_chunks(functools.partial(_cells, network), variables, crops)
        prototypes, costs = jax.jit(parts.fit, static_argnums=1)(seen, config.shifts)
        log.info(
            "Parts are fitted to %d crops, at a mean cost of %.3f.",
            len(crops),
            costs[-1],
        )
        variables = variables | {"parts": {"prototypes": prototypes}}
    return variables


def draw_parts(job: Job, frames: list[BoxedFrame], variables: Variables) -> None:
    """Where the parts settle on some training fish, as in the paper's Figure 6."""
    network, crops = job.model_settings.detector, _crops(job, frames, _DRAWN)

    def windows(variables: Variables, crops: Crops) -> jax.Array:
        def boxes(seen: jax.Array) -> jax.Array:
            return parts.locate(seen, variables["parts"]["prototypes"], network.head.shifts).boxes()

        return jax.vmap(boxes)(_cells(network, variables, crops))

    tiles = list(map(drawing.draw_parts, crops, map_in_chunks(windows, variables, crops)))
    write_image(job.workdir / "parts.png", drawing.contact_sheet(tiles))
