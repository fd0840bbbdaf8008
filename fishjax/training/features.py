"""The feature module of Chen 2022: pretraining on fish crops, before the detector trains."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from fishjax import ops
from fishjax.config.settings import Settings
from fishjax.data.frames import BoxedFrame
from fishjax.media.images import write_image
from fishjax.models import parts
from fishjax.models.detector import Detector
from fishjax.models.encoders import ENCODERS
from fishjax.models.self_supervised import Autoencoder, Embedder
from fishjax.models.variables import Variables, initialise, with_encoder
from fishjax.progress import log
from fishjax.training import loop, runs
from fishjax.training.batches.fish_crops import Crops, fish_crop_batch, map_in_chunks
from fishjax.training.batches.labelled_fish import square_crops
from fishjax.training.objectives import clustering, denoising
from fishjax.viz import drawing

_CROP_SIDE = 64
_DRAWN_CROPS = 36


def _crops(network: Detector, frames: list[BoxedFrame], most: int) -> Crops:
    step = network.spec.multiple
    return square_crops(frames, most, round(_CROP_SIDE / step) * step)


def _start_phase(
    settings: Settings, name: str, steps: int, rate: float, workdir: Path
) -> loop.Phase:
    """Returns a phase of plain Adam, whichever optimiser trains the detector, and records it."""
    phase = runs.make_phase(settings, name, steps, rate, settings.model.encoder, False)
    size = settings.features.batch_size
    phase = dataclasses.replace(
        phase, steps=steps, batch_size=size, accumulate=1, rule="adamw", weight_decay=0
    )
    runs.record_phase(workdir, settings, phase)
    return phase


def _denoise(settings: Settings, crops: Crops, encoder: Variables, workdir: Path) -> Variables:
    config, network = settings.features, Autoencoder(ENCODERS[settings.model.encoder])
    steps = math.ceil(config.epochs * len(crops) / config.batch_size)
    phase = _start_phase(settings, "dae", steps, 1e-3, workdir)
    source = functools.partial(fish_crop_batch, crops, phase.seed)
    variables = initialise(network, phase.seed, encoder)
    return loop.train(denoising.objective(network), lambda: source, variables, phase, workdir)


def _cluster(settings: Settings, crops: Crops, encoder: Variables, workdir: Path) -> Variables:
    config, network = settings.features, Embedder(ENCODERS[settings.model.encoder])
    schedule = clustering.MergeSchedule(len(crops), config.batch_size, config.epochs)
    phase = _start_phase(settings, "cluster", schedule.steps, 1e-4, workdir)

    def source(examples: Sequence[int]) -> loop.Batch:
        merge = np.full(len(examples), examples[0] // phase.batch_size in schedule.merge_steps)
        return fish_crop_batch(crops, phase.seed, examples) | {"merge": merge}

    variables = initialise(network, phase.seed, encoder)
    variables["clusters"] = clustering.initial_clusters(
        map_in_chunks(network.apply, variables, crops)
    )
    return loop.train(
        clustering.objective(network, schedule), lambda: source, variables, phase, workdir
    )


def _cells(network: Detector, variables: Variables, crops: Crops) -> jax.Array:
    """Returns the part features of whole crops."""
    bound, side = network.bind(variables), crops.shape[1]
    boxes = jnp.tile(jnp.array([0.0, 0.0, side, side]), (len(crops), 1, 1))
    return jax.vmap(parts.normalise_cells)(
        bound.part_cells(bound.features(jnp.asarray(crops), None), boxes)[:, 0]
    )


def pretrain(
    settings: Settings,
    network: Detector,
    variables: Variables,
    frames: list[BoxedFrame],
    workdir: Path,
) -> Variables:
    """Returns the detector's variables after each part of the module that is switched on."""
    config = settings.detector
    if not (config.dae or config.cluster or config.parts):
        return variables
    crops = _crops(network, frames, settings.features.crops)
    if config.dae or config.cluster:
        enhanced = map_in_chunks(lambda _, x: ops.enhance_batch(network.enhance, x), None, crops)
    for wanted, learn in ((config.dae, _denoise), (config.cluster, _cluster)):
        if wanted:
            learned = learn(settings, enhanced, variables["params"]["encoder"], workdir)
            variables = with_encoder(variables, learned["params"]["encoder"])
    if config.parts:
        seen = map_in_chunks(functools.partial(_cells, network), variables, crops)
        prototypes, costs = jax.jit(parts.fit, static_argnums=1)(seen, config.shifts)
        log.info("Parts are fitted to %d crops, at a mean cost of %.3f.", len(crops), costs[-1])
        variables = variables | {"parts": {"prototypes": prototypes}}
    return variables


def draw_parts(
    network: Detector, variables: Variables, frames: list[BoxedFrame], workdir: Path
) -> None:
    """Draws where the parts settle on some training fish, as in the paper's Figure 6."""
    crops = _crops(network, frames, _DRAWN_CROPS)

    def windows(variables: Variables, crops: Crops) -> jax.Array:
        def boxes(seen: jax.Array) -> jax.Array:
            return parts.locate(seen, variables["parts"]["prototypes"], network.head.shifts).boxes()

        return jax.vmap(boxes)(_cells(network, variables, crops))

    tiles = list(map(drawing.draw_parts, crops, map_in_chunks(windows, variables, crops)))
    write_image(workdir / "parts.png", drawing.contact_sheet(tiles))
