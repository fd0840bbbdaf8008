"""The two-stage species detector of Chen 2022. Its shapes are static, so all of it jits."""

import dataclasses
import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from fishjax import ops
from fishjax.models import parts
from fishjax.models.encoders import EncoderNetwork
from fishjax.models.layers import FeatureMaps, Images, TrainContext, dropout
from fishjax.models.parts import SHIFTS
from fishjax.models.precision import Dense
from fishjax.models.pyramid import STRIDES, MotionEncoder, Pyramid

OFFSET_UNITS = np.array([0.1, 0.1, 0.2, 0.2], np.float32)  # Of the RoI head's box offsets.
_WIDTH, _NARROW, _PART_WIDTH, _HIDDEN = 96, 32, 32, 512
_SHAPES = [(size * ratio**-0.5, size * ratio**0.5) for size in (1, 1.5) for ratio in (0.5, 1, 2)]
_CONTEXT = 1.25  # The RoI head pools a box this much larger than a proposal, so it can widen it.


@dataclasses.dataclass(frozen=True)
class DetectorSettings:
    """The detector's options and post-processing. They are saved with its model.

    Attributes:
        plates: whether it also sees a frame minus its plate, which is the view with no fish.
        parts: whether the part model feeds the species head.
        shifts: steps of mean shift for each part; 0 fixes them at the quadrants.
        proposals: the boxes that the RoI head classifies, and so the most fish in one image.
        proposal_nms_iou: the NMS threshold for proposals.
        nms_iou: the NMS threshold for detections, which ignores their species.
        vote_iou: boxes with a higher IoU are averaged together (box voting).
        top_labels: the number of species returned for each fish.
        top_label_power: the score of the likeliest is P(fish) P(species) ** this. Below 1, a
            clear fish keeps a high score even if its species is uncertain.
    """

    plates: bool = True
    parts: bool = False
    shifts: int = SHIFTS
    proposals: int = 100
    proposal_nms_iou: float = 0.7
    nms_iou: float = 0.45
    vote_iou: float = 0.55
    top_labels: int = 3
    top_label_power: float = 0.75


class RegionOutputs(NamedTuple):
    """The RoI head's outputs for each region."""

    logits: Float[Array, "b r classes+1"]  # The background comes last.
    offsets: Float[Array, "b r 4"]
    appearance: Float[Array, "b r 4 c"] | None  # Of its parts.


class PaddedDetections(NamedTuple):
    """A row for each likely species of each proposal. Suppressed ones have a score of 0."""

    boxes: Float[Array, "*b n 4"]
    scores: Float[Array, "*b n"]
    labels: Int[Array, "*b n"]


def anchors(size: tuple[int, ...]) -> Float[Array, "n 4"]:
    """Returns six anchor boxes for each cell of the pyramid over an image of `size`."""
    levels = []
    for stride in STRIDES:
        cells = [-(-side // stride) for side in size]
        centres = (ops.pixel_grid(*cells)[:, :, None] + 0.5) * np.divide(size, cells)[::-1]
        sides = jnp.broadcast_to(4 * stride * jnp.array(_SHAPES), (*cells, len(_SHAPES), 2))
        levels.append(jnp.concatenate([centres - sides / 2, sides], -1).reshape(-1, 4))
    return jnp.concatenate(levels)


def best_proposals(
    logits: Float[Array, " n"], offsets: Array, size: tuple[int, ...], count: int, nms_iou: float
) -> tuple[Float[Array, "count 4"], Array]:
    """Returns the `count` best boxes after NMS, and a mask of those that are not padding."""
    scores, best = jax.lax.top_k(logits, min(4 * count, len(logits)))
    boxes = ops.clip_boxes(ops.decode_boxes(offsets[best], anchors(size)[best]), size)
    kept = ops.nms(boxes, scores, nms_iou) & (boxes[:, 2:].min(1) >= 2)
    first = jnp.argsort(~kept, stable=True)[:count]
    return boxes[first], kept[first]


def merge_detections(
    settings: DetectorSettings, boxes: Array, probabilities: Float[Array, "n classes"]
) -> PaddedDetections:
    """Returns one box for each fish. Overlapping boxes vote on its position and its species."""
    fish = probabilities.sum(1)
    votes = (ops.box_iou(boxes, boxes) > settings.vote_iou) * fish**2
    votes /= jnp.maximum(votes.sum(1, keepdims=True), 1e-20)
    species = votes @ (probabilities / jnp.maximum(fish[:, None], 1e-20))
    top, labels = jax.lax.top_k(species, min(settings.top_labels, species.shape[1]))
    top = top.at[:, 0].power(settings.top_label_power)
    scores = (ops.nms(boxes, fish, settings.nms_iou) * fish)[:, None] * top
    boxes = jnp.matmul(votes, boxes, precision="highest").repeat(top.shape[1], 0)
    return PaddedDetections(boxes, scores.ravel(), labels.ravel())


class Detector(EncoderNetwork):
    """Faster R-CNN, with optional parts and motion. Its input first goes through `enhance`."""

    classes: int
    head: DetectorSettings = DetectorSettings()
    enhance: str = "none"

    def setup(self) -> None:
        small = nn.initializers.normal(0.003)
        super().setup()
        self.pyramid = Pyramid(_WIDTH)
        self.narrow, self.mix = Dense(_NARROW), nn.Conv(48, (3, 3))
        self.proposer = Dense(5 * len(_SHAPES), kernel_init=small)
        self.hidden = [Dense(_HIDDEN), Dense(_HIDDEN)]
        self.species = Dense(self.classes + 1, kernel_init=small)
        self.regressor = Dense(4, kernel_init=small)
        if self.head.plates:
            self.motion = MotionEncoder()
        if self.head.parts:
            self.part_features = Dense(_PART_WIDTH)
            shape = parts.PARTS, _PART_WIDTH
            self.prototypes = self.variable("parts", "prototypes", jnp.eye, *shape)

    def features(
        self, images: Images, motion: Array | None, train: TrainContext | None = None
    ) -> FeatureMaps:
        """Returns the pyramid. `motion` is each image minus its plate, or 0 if it has none."""
        maps = self.encode(ops.enhance_batch(self.enhance, images), train)
        motion = jnp.zeros(images.shape) if motion is None else motion
        motion_maps = self.motion(motion) if self.head.plates else ()
        return self.pyramid(maps, motion_maps, images.shape[1:3])

    def propose(self, maps: FeatureMaps) -> tuple[Float[Array, "b n"], Float[Array, "b n 4"]]:
        """Returns the RPN's objectness logit and box offsets for each of `anchors`."""
        levels = (self.proposer(nn.relu(self.mix(nn.relu(self.narrow(x))))) for x in maps)
        both = jnp.concatenate([x.reshape(len(x), -1, 5) for x in levels], 1)
        return both[..., 0], both[..., 1:]

    def part_cells(
        self, maps: FeatureMaps, boxes: Float[Array, "b r 4"]
    ) -> Float[Array, "b r 14 14 c"]:
        align = jax.vmap(ops.roi_align, (0, 0, None))
        return align(self.part_features(maps[0]), boxes / STRIDES[0], parts.CELLS)

    def part_windows(self, cells: Float[Array, "b r 14 14 c"]) -> tuple[parts.Windows, Array]:
        """Returns where each region's parts are, and their appearance, with no gradient."""

        def find(cells: Array) -> tuple[parts.Windows, Array]:
            normalised = parts.normalise_cells(cells)
            windows = parts.locate(normalised, self.prototypes.value, self.head.shifts)
            return windows, parts.appearance(normalised, windows)

        return jax.vmap(jax.vmap(find))(jax.lax.stop_gradient(cells))

    def classify(
        self, maps: FeatureMaps, boxes: Float[Array, "b r 4"], train: TrainContext | None = None
    ) -> RegionOutputs:
        """Returns the RoI head's outputs for some boxes."""
        wider = ops.decode_boxes(jnp.log(jnp.array([1, 1, _CONTEXT, _CONTEXT])), boxes)
        fine = dropout(maps[1], 0.2, train, channels=True)
        x = jax.vmap(ops.roi_align, (0, 0, None))(fine, wider / STRIDES[1], 7)
        x = x.reshape(*boxes.shape[:2], -1)
        for layer in self.hidden:
            x = nn.relu(layer(x))
        offsets, appearance = self.regressor(x), None
        if self.head.parts:
            cells = self.part_cells(maps, boxes)
            windows, appearance = self.part_windows(cells)
            pooled = jax.vmap(jax.vmap(parts.pool))(cells, windows)
            x = jnp.concatenate([x, pooled.reshape(*boxes.shape[:2], -1)], -1)
        x = dropout(x, 0.3, train and train.fold(1), channels=True)
        return RegionOutputs(self.species(x), offsets, appearance)

    def __call__(self, images: Images, motion: Array | None = None) -> PaddedDetections:
        maps, size = self.features(images, motion), images.shape[1:3]
        count, iou = self.head.proposals, self.head.proposal_nms_iou
        select = functools.partial(best_proposals, size=size, count=count, nms_iou=iou)
        boxes, valid = jax.vmap(select)(*self.propose(maps))
        logits, offsets, _ = self.classify(maps, boxes)
        boxes = ops.clip_boxes(ops.decode_boxes(offsets * OFFSET_UNITS, boxes), size)
        probabilities = nn.softmax(logits)[..., :-1] * valid[..., None]
        return jax.vmap(functools.partial(merge_detections, self.head))(boxes, probabilities)
