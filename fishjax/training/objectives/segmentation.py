"""Training a segmenter: its loss, and its batches for a trainable or a frozen encoder."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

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
from fishjax.training.batches.sampling import shuffled
from fishjax.training.batches.segmenter import CropSettings, TrainingFrame, segmenter_batch
from fishjax.training.loop import Batch, LossAndAux
from fishjax.viz.drawing import MAX_TILES, contact_sheet, draw_masks

_NEAR = 8  # Pixels within about this distance of a fish also get `fish_weight`.
IGNORED = -1  # The label of a pixel that the loss leaves out.


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """What a phase learns from.

    Attributes:
        frames: real frames, with their labels or pseudo-labels.
        crop: how they are cropped.
        paste: how fish from `bank` are pasted on them, or None to paste nothing.
        doubt: a pixel whose confidence is over this, but not over 0.5, is left out of the loss.
        fish_weight: the weight of a pixel on or beside a fish in the cross-entropy.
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
    """Returns binary cross-entropy plus Dice loss, both pooled over the batch on all devices.

    `fin_weight` multiplies the cross-entropy of thin parts of a fish, such as the tip of a fin.
    """
    weight = (labels != IGNORED) * train.weights[:, None, None]
    fish = (labels == 1).astype(jnp.float32)
    entropy, found = optax.sigmoid_binary_cross_entropy(logits, fish), jax.nn.sigmoid(logits)
    if fish_weight != 1 or fin_weight != 1:
        coarse = tuple(max(side // _NEAR, 1) for side in fish.shape[1:])
        near = resize(resize(fish[..., None], coarse), fish.shape[1:])[..., 0]
        # Weighting only the fish's side of an edge would make outlines swell.
        entropy *= 1 + (fish_weight - 1) * jnp.maximum(jnp.minimum(5 * near, 1), fish)
        entropy *= 1 + (fin_weight - 1) * fish * (1 - near)
    sums = jnp.stack([jnp.sum(weight * x) for x in (1, entropy, found * fish, found + fish)])
    pixels, entropy, overlap, mass = train.psum(sums)
    return entropy / jnp.maximum(pixels, 1) + 1 - (2 * overlap + 1) / (mass + 1)


def paste_fish(
    keys: PRNGKeyArray, batch: Batch, bank: Array, paste: PasteSettings | None, doubt: float
) -> Batch:
    """Returns each crop's `image` with fish pasted in, its pixel `labels`, and the fish's `ids`."""
    image, confidence = batch["frame"], ops.to_float(batch["confidence"])
    fish, ids = confidence > 0.5, jnp.zeros(confidence.shape, jnp.uint8)
    if paste:
        image, fish, ids, *_ = composite_batch(keys, image, confidence, bank, paste, batch["span"])
    labels = jnp.where(fish, 1, jnp.where(confidence > doubt, IGNORED, 0)).astype(jnp.int8)
    return {"image": image, "labels": labels, "ids": ids}


def draw(outputs: Batch) -> Rgb:
    rows = zip(*(outputs[name][:MAX_TILES] for name in ("image", "found", "label")), strict=True)
    return contact_sheet([draw_masks(*row) for row in rows])


def _cached_source(
    network: Segmenter, encoder: PyTree, data: TrainingSet, phase: loop.Phase, size: int
) -> loop.BatchSource:
    """Returns a source of `size` examples that are held in memory with their encoder features."""

    def encode(_: None, constants: PyTree, batch: Batch) -> tuple[None, Batch]:
        params, bank, seed = constants
        keys = loop.example_keys(seed, jnp.int32(-1), batch["number"])
        pasted = paste_fish(keys, batch, bank, data.paste, data.doubt)
        image = ops.enhance_batch(network.enhance, pasted["image"])
        maps = network.apply({"params": {"encoder": params}}, image, method="encode")
        maps = jax.tree.map(lambda x: x.astype(jnp.float16), maps)
        return None, {"image": image, "labels": pasted["labels"], "maps": maps}

    def crops(numbers: Sequence[int]) -> Batch:
        batch = segmenter_batch(data.frames, data.crop, phase.seed, numbers)
        return batch | {"number": np.array(numbers)}

    run = parallel.pmap(encode)
    constants = parallel.replicate((encoder, data.bank, np.uint32(phase.seed)))
    # A CPU is fastest on one image at a time, which stays in its cache.
    chunk = parallel.device_count() * (1 if on_cpu() else 8)
    count, pool = -(-size // chunk), None
    batches = progress(loop.prefetched(crops, range(count), chunk), f"{phase.name} features", count)
    for index, batch in enumerate(batches):
        encoded = parallel.unshard(run(None, constants, batch)[1], chunk)
        pool = pool or jax.tree.map(lambda x: np.empty((count, *x.shape), x.dtype), encoded)
        for store, x in zip(jax.tree.leaves(pool), jax.tree.leaves(encoded), strict=True):
            store[index] = x

    def source(examples: Sequence[int]) -> Batch:
        chosen = np.divmod(shuffled(phase.seed + 1, size, examples), chunk)
        return jax.tree.map(lambda x: x[chosen], pool)

    return source


def train_segmenter(
    network: Segmenter,
    variables: Variables,
    data: TrainingSet,
    phase: loop.Phase,
    pool: int | None,
    workdir: Path,
) -> Variables:
    """Returns the variables after one phase of training.

    With a `pool` size, the encoder is frozen and the decoder learns from that many cached
    examples. Otherwise the whole network learns, and each step pastes new fish on the devices.
    """

    def loss(variables: Variables, bank: Array, batch: Batch, train: TrainContext) -> LossAndAux:
        apply = functools.partial(network.apply, variables, mutable="batch_stats")
        if pool is None:
            batch = paste_fish(train.fold(0).keys, batch, bank, data.paste, data.doubt)
            logits, statistics = apply(batch["image"], train.fold(1))
        else:
            logits, statistics = apply(batch["maps"], batch["image"], train, method="decode")
        outputs = {"image": batch["image"], "label": batch["labels"] == 1, "found": logits > 0}
        value = segmentation_loss(logits, batch["labels"], train, data.fish_weight)
        return value, (dict(statistics), outputs)

    if pool is None:
        source = functools.partial(segmenter_batch, data.frames, data.crop, phase.seed)
        objective = loop.Objective(loss, draw, data.bank)
        return loop.train(objective, lambda: source, variables, phase, workdir)

    params = dict(variables["params"])
    encoder, size = params.pop("encoder"), min(pool, phase.steps * phase.batch_size)
    cached = functools.partial(_cached_source, network, encoder, data, phase, size)
    variables = variables | {"params": params}
    trained = loop.train(loop.Objective(loss, draw), cached, variables, phase, workdir)
    return with_encoder(trained, encoder)
