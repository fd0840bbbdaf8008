"""The targets and the loss of an instance network, which `models.instances` describes."""

from collections.abc import Callable
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from fishjax.models.instances import CENTRE, FISH, LOG_SIZE, OFFSET, InstanceMaps
from fishjax.models.layers import TrainContext
from fishjax.models.variables import Variables
from fishjax.synth.scenes import IGNORED, Scene
from fishjax.training.loop import Batch, LossAndAux, Objective
from fishjax.training.objectives.segmentation import draw

WEIGHT = 6  # Targets have the six channels of the maps, and then each cell's weight in the loss.
_CENTRE_SIGMA = 0.2  # Of a fish's width and height.
_USUAL_AREA = 40  # In cells. Those of a smaller fish weigh more, and those of a larger one less.


def make_targets(scene: Scene, grid: tuple[int, int]) -> Float[np.ndarray, "h w 7"]:
    """Returns what a network should predict for a scene, on a `grid` of (height, width)."""
    height, width = grid
    samples = cv2.resize(scene.ids, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST_EXACT)
    samples = samples.reshape(height, 2, width, 2).transpose(1, 3, 0, 2).reshape(4, *grid)
    ids = np.where(samples == IGNORED, 0, samples)
    owner = ids.max(0)
    targets = np.zeros((*grid, WEIGHT + 1), np.float32)
    targets[..., FISH] = (ids > 0).sum(0) / np.float32(4)
    targets[..., WEIGHT] = (samples != IGNORED).all(0)

    y, x = np.nonzero(owner)
    fish, count = owner[y, x] - 1, len(scene.boxes)
    cover = (ids[:, y, x] == owner[y, x]).mean(0)
    area = np.bincount(fish, cover, count)[fish, None]
    cells = np.stack([x, y], 1) + 0.5
    centroid = np.stack([np.bincount(fish, cover * c, count)[fish] for c in cells.T], 1) / area
    boxes = scene.boxes[fish] * np.tile(np.divide(grid, scene.size)[::-1], 2)
    sides = np.maximum(boxes[:, 2:], 0.25)
    distance = (cells - centroid) / np.maximum(_CENTRE_SIGMA * sides, 0.7)
    heat = np.exp(-np.square(distance).sum(1) / 2) * (1 + cover)
    peaks = np.zeros(count)
    np.maximum.at(peaks, fish, heat)
    targets[y, x, CENTRE] = heat / peaks[fish]
    targets[y, x, OFFSET] = 2 * (boxes[:, :2] + sides / 2 - cells) / np.maximum(sides, 2)
    targets[y, x, LOG_SIZE] = np.log(sides)
    targets[y, x, WEIGHT] = np.clip(np.sqrt(_USUAL_AREA / area[:, 0]), 0.3, 3)
    return targets


def make_example(scene: Scene, grid: tuple[int, int]) -> Batch:
    """Returns a scene as one example of a batch."""
    return {
        "image": scene.image,
        "plate": scene.image if scene.plate is None else scene.plate,
        "plated": np.float32(scene.plate is not None),
        "targets": make_targets(scene, grid),
    }


def instance_loss(
    maps: InstanceMaps, targets: Float[Array, "b h w 7"], train: TrainContext
) -> Float[Array, ""]:
    """Returns the sum of four losses, each pooled over the whole batch on all devices.

    They are cross-entropy and Dice on fish, the quality focal loss (Li et al. 2020) on centres,
    and L1 on the boxes of the cells that are on a fish.
    """
    weight = targets[..., WEIGHT] * train.weights[:, None, None]

    def total(x: Array) -> Array:
        return train.psum(jnp.sum(weight * x))

    fish, centre = targets[..., FISH], targets[..., CENTRE]
    found = jax.nn.sigmoid(maps[..., FISH])
    entropy = optax.sigmoid_binary_cross_entropy(maps[..., :2], targets[..., :2])
    dice = 1 - (2 * total(found * fish) + 1) / (total(found + fish) + 1)
    focal = entropy[..., CENTRE] * jnp.abs(jax.nn.sigmoid(maps[..., CENTRE]) - centre)
    box_weight = (fish > 0) * (centre + 0.15)
    box_error = jnp.abs(maps[..., 2:WEIGHT] - targets[..., 2:WEIGHT]).sum(-1)
    # The constants keep the loss of a batch with few fish in proportion.
    return (
        total(entropy[..., FISH]) / (total(fish) + 200)
        + dice
        + 2 * total(focal) / (total(centre) + 50)
        + total(box_weight * box_error) / (total(box_weight) + 10)
    )


def objective(apply: Callable[..., Any]) -> Objective:
    """Returns `instance_loss` for batches of `make_example`.

    The maps are `apply(variables, images, plates, plated, train)`. If a batch has `features`, they
    are passed before the images.
    """

    def loss(variables: Variables, _: None, batch: Batch, train: TrainContext) -> LossAndAux:
        inputs = [batch[name] for name in ("features", "image", "plate", "plated") if name in batch]
        maps, targets = apply(variables, *inputs, train), batch["targets"]
        outputs = {
            "image": batch["image"],
            "label": targets[..., FISH] > 0.4,
            "found": maps[..., FISH] > 0,
        }
        return instance_loss(maps, targets, train), ({}, outputs)

    return Objective(loss, draw)
