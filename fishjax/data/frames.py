"""A frame of a dataset. It is read when it is asked for, so no dataset has to fit in memory."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from fishjax.data import images
from fishjax.data.plates import Motion, motion
from fishjax.metrics.detection import Truth

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    read_image: Callable[[], bytes]
    read_mask: Callable[[], bytes] | None = None
    empty: bool = False  # Known to show no fish.
    truth: Truth | None = None
    size: tuple[int, int] = (0, 0)  # The (height, width) that `truth` is measured in.
    read_plate: Callable[[], bytes] | None = None
    restless: Motion | None = None  # Where its video is nearly always astir, as weed is.

    def image(self, longest: int | None = None) -> images.Rgb:
        return images.decode_image(self.read_image(), self.name, longest)

    def plate(self, longest: int | None = None) -> images.Rgb | None:
        return (
            images.decode_image(self.read_plate(), self.name, longest) if self.read_plate else None
        )

    def stirring(self) -> tuple[images.Mask, images.Mask] | None:
        """At a small size, all that differs from the plate, and the part that seldom does."""
        if (plate := self.plate(480)) is None:
            return None
        moved = motion(self.image(480), plate)
        usual = () if self.restless is None else self.restless.view(np.uint8)
        new = moved.copy()
        for kind, where in zip(new, usual, strict=False):
            kind &= images.resize(where, kind.shape) == 0
        return moved.max(0), new.max(0)

    def mask(self) -> images.Mask:
        assert self.read_mask, f"{self.name} was loaded without a mask"
        return images.decode_mask(self.read_mask(), self.name)


@dataclasses.dataclass(frozen=True)
class Split:
    frames: list[Frame]
    digest: str  # Changes whenever the frames or their labels do.
    classes: tuple[str, ...] = ("fish",)
    notes: dict[str, int] = dataclasses.field(default_factory=dict)  # On what was mended.
    samples: dict[str, list[Path]] = dataclasses.field(default_factory=dict)  # Crops, by class.

    @property
    def labelled(self) -> bool:
        return all(frame.read_mask for frame in self.frames)


def evenly(items: list[T], most: int) -> list[T]:
    """Up to `most` of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]
