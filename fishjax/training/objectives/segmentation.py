"""Training a segmenter: its examples, its loss, and its two kinds of batch source."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from fishjax import ops
from fishjax.media.images import Rgb
from fishjax.models.layers import TrainContext, resize
from fishjax.models.segmenter import Segmenter
from fishjax.models.variables import Variables, with_encoder
from fishjax.ops.lowering import on_cpu
from fishjax.progress import progress
from fishjax.synth.compositor import FishBank, composite_batch
from fishjax.synth.settings import PasteSettings
from fishjax.training import loop, parallel
from fishjax.training.batches.segmenter import (
    CropSettings,
    TrainingFrame,
    segmenter_batch,
    shuffled,
)
from fishjax.training.loop import Batch
from fishjax.viz.drawing import MAX_TILES, contact_sheet, draw_masks

_NEAR = 8  # Pixels beside a fish that weigh as much as it does.
IGNORED = -1  # The label of a pixel that the loss leaves out.


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """What a phase learns from.

    Attributes:
        scenes: real frames, with whatever is known of their fish.
        views: how they are cropped.
        recipe: how fish from `bank` are pasted on them, or None to paste nothing.
        doubt: a pixel whose confidence is over this, but not over 0.5, is left out of the loss.
        fish_weight: how much more a pixel on or beside a fish counts in the cross-entropy.
    """

    frames: Sequence[TrainingFrame]
    crop: CropSettings
    paste: PasteSettings | None = None
    bank: FishBank | None = None
    doubt: float = 0.5
    fish_weight: float = 1.0


def segmentation_loss(
    logits: Float[Array, "b h w"],
    labels: Int[Array, "b h w"],
    train: TrainContext,
    fish_weight: float = 1.0,
    fin_weight: float = 1.0,
) -> Float[Array, ""]:
    """Cross-entropy plus Dice, pooled like the score over the pixels of the whole batch.

    `fin_weight` is that of a fish pixel with no other near it, such as the tip of a fin.
    The Dice is not optax's, because its sums have to run over all devices.
    """
    weight, fish = (
        (labels != IGNORED) * train.weights[:, None, None],
        (labels == 1).astype(jnp.float32),
    )
    entropy, found = optax.sigmoid_binary_cross_entropy(logits, fish), jax.nn.sigmoid(logits)
    if fish_weight != 1 or fin_weight != 1:
        coarse = tuple(max(side // _NEAR, 1) for side in fish.shape[1:])
        near = resize(resize(fish[..., None], coarse), fish.shape[1:])[..., 0]
        # On both sides of an edge, or outlines would swell.
        entropy *= 1 + (fish_weight - 1) * jnp.maximum(jnp.minimum(5 * near, 1), fish)
        entropy *= 1 + (fin_weight - 1) * fish * (1 - near)
    sums = jnp.stack([jnp.sum(weight * x) for x in (1, entropy, found * fish, found + fish)])
    pixels, entropy, overlap, mass = train.psum(sums)
    return entropy / jnp.maximum(pixels, 1) + 1 - (2 * overlap + 1) / (mass + 1)


def pixel_labels(
    fish: Bool[Array, "b h w"], confidence: Float[Array, "b h w"], doubt: float
) -> Int[Array, "b h w"]:
    return jnp.where(fish, 1, jnp.where(confidence > doubt, IGNORED, 0)).astype(jnp.int8)


def _examples(training_set: TrainingSet, keys: PRNGKeyArray, batch: Batch, bank: Array) -> Batch:
    """The `image` and `labels` of a batch of scenes."""
    image, confidence = batch["frame"], ops.to_float(batch["confidence"])
    fish = confidence > 0.5
    if training_set.paste:
        image, fish, *_ = composite_batch(
            keys, image, confidence, bank, training_set.paste, batch["span"]
        )
    return {"image": image, "labels": pixel_labels(fish, confidence, training_set.doubt)}


def _loss(
    network: Segmenter,
    training_set: TrainingSet,
    variables: Variables,
    bank: Array,
    batch: Batch,
    train: TrainContext,
) -> tuple[Array, tuple[Variables, Batch]]:
    apply = functools.partial(network.apply, variables, mutable="batch_stats")
    if "maps" in batch:
        logits, statistics = apply(batch["maps"], batch["image"], train, method="decode")
    else:
        batch = _examples(training_set, train.fold(0).keys, batch, bank)
        logits, statistics = apply(batch["image"], train.fold(1))
    outputs = {"image": batch["image"], "label": batch["labels"] == 1, "found": logits > 0}
    loss = segmentation_loss(logits, batch["labels"], train, training_set.fish_weight)
    return loss, (dict(statistics), outputs)


def draw(outputs: Batch) -> Rgb:
    shown = zip(*(outputs[name][:MAX_TILES] for name in ("image", "found", "label")), strict=True)
    return contact_sheet([draw_masks(*example) for example in shown])


def _pool_source(
    network: Segmenter, encoder: PyTree, training_set: TrainingSet, phase: loop.Phase, size: int
) -> loop.BatchSource:
    """Runs a frozen encoder over `size` examples once, and serves batches of them from memory."""

    def encode(_: None, constants: PyTree, batch: Batch) -> tuple[None, Batch]:
        params, bank, seed = constants
        made = _examples(
            training_set, loop.example_keys(seed, jnp.int32(-1), batch["number"]), batch, bank
        )
        made["image"] = ops.enhance_batch(network.enhance, made["image"])
        maps = network.apply({"params": {"encoder": params}}, made["image"], method="encode")
        return None, made | {"maps": jax.tree.map(lambda x: x.astype(jnp.float16), maps)}

    run = parallel.on_devices(encode)
    constants = parallel.replicate((encoder, training_set.bank, np.uint32(phase.seed)))
    # A CPU is fastest on one picture at a time, which stays in its cache.
    chunk = parallel.devices() * (1 if on_cpu() else 8)

    def frames(numbers: Sequence[int]) -> Batch:
        return segmenter_batch(training_set.frames, training_set.crop, phase.seed, numbers) | {
            "number": np.array(numbers)
        }

    parts, pool = range(-(-size // chunk)), None
    for part, batch in enumerate(
        progress(loop.prefetched(frames, parts, chunk), f"{phase.name} features", len(parts))
    ):
        made = parallel.collect(run(None, constants, batch)[1], chunk)
        pool = pool or jax.tree.map(lambda x: np.empty((len(parts), *x.shape), x.dtype), made)
        for store, x in zip(jax.tree.leaves(pool), jax.tree.leaves(made), strict=True):
            store[part] = x

    def source(examples: Sequence[int]) -> Batch:
        chosen = np.divmod(shuffled(phase.seed + 1, size, examples), chunk)
        return jax.tree.map(lambda x: x[chosen], pool)

    return source


def train_segmenter(
    network: Segmenter,
    variables: Variables,
    training_set: TrainingSet,
    phase: loop.Phase,
    pool: int | None,
    workdir: Path,
) -> Variables:
    """Runs one phase.

    With a `pool` size the encoder is frozen, and the decoder learns from that many cached
    examples. Without, everything learns, and each step pastes fresh fish on the devices.
    """
    loss = functools.partial(_loss, network, training_set)
    if pool is None:
        source = functools.partial(
            segmenter_batch, training_set.frames, training_set.crop, phase.seed
        )
        return loop.train(
            loop.Objective(loss, draw, training_set.bank), lambda: source, variables, phase, workdir
        )

    params = dict(variables["params"])
    encoder, size = params.pop("encoder"), min(pool, phase.steps * phase.batch_size)
    cached = functools.partial(_pool_source, network, encoder, training_set, phase, size)
    trained = loop.train(
        loop.Objective(loss, draw), cached, variables | {"params": params}, phase, workdir
    )
    return with_encoder(trained, encoder)
