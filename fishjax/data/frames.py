"""A frame of a dataset. It is read when it is asked for, so no dataset has to fit in memory."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fishjax.media import images
from fishjax.media.plates import Motion, motion
from fishjax.structures import Annotations


@dataclasses.dataclass(frozen=True)
class Frame:
    """A picture with no label of any kind. Unsupervised training takes nothing else."""

    name: str
    read_image: Callable[[], bytes]
    empty: bool = False  # Known to show no fish.
    read_plate: Callable[[], bytes] | None = None
    persistent_motion: Motion | None = None  # Where its video nearly always moves, as weed does.
    video: str = ""  # The name of the video that it was sampled from, if any.
    read_next: Callable[[], bytes] | None = None  # That video's picture about 0.2 s later.

    def next(self) -> "Frame":
        """The frame that `read_next` reads, with the same plate."""
        assert self.read_next
        name = f"{self.name}/next"
        return dataclasses.replace(self, name=name, read_image=self.read_next, read_next=None)

    def image(self, longest: int | None = None) -> images.Rgb:
        return images.decode_image(self.read_image(), self.name, longest)

    def plate(self, longest: int | None = None) -> images.Rgb | None:
        return (
            images.decode_image(self.read_plate(), self.name, longest) if self.read_plate else None
        )

    def motion_masks(self) -> tuple[images.Mask, images.Mask] | None:
        """Low-resolution masks of all motion and of transient motion, or None with no plate."""
        if (plate := self.plate(480)) is None:
            return None
        moved = motion(self.image(480), plate)
        persistent = () if self.persistent_motion is None else self.persistent_motion.view(np.uint8)
        transient = moved.copy()
        for kind, where in zip(transient, persistent, strict=False):
            kind &= images.resize(where, kind.shape) == 0
        return moved.max(0), transient.max(0)


class MaskedFrame(NamedTuple):
    """A frame with a person's mask of its fish."""

    frame: Frame
    read_mask: Callable[[], bytes]

    def mask(self) -> images.Mask:
        return images.decode_mask(self.read_mask(), self.frame.name)


class BoxedFrame(NamedTuple):
    """A frame with a person's boxes, measured in a picture of `size`, (height, width)."""

    frame: Frame
    annotations: Annotations
    size: tuple[int, int]


class Split(NamedTuple):
    """Frames with no labels. The digest of a split changes whenever its frames or labels do."""

    frames: list[Frame]
    digest: str


class MaskSplit(NamedTuple):
    """The frames of a split that have masks, and those that have none."""

    masked: list[MaskedFrame]
    unlabelled: list[Frame]
    digest: str


@dataclasses.dataclass(frozen=True)
class BoxSplit:
    """Frames with boxes, whose labels index `classes`."""

    frames: list[BoxedFrame]
    digest: str
    classes: tuple[str, ...] = ("fish",)
    notes: dict[str, int] = dataclasses.field(default_factory=dict)  # Counts of repaired labels.
    samples: dict[str, list[Path]] = dataclasses.field(default_factory=dict)  # Crops, by class.
