"""A frame of a dataset. It is read when it is asked for, so no dataset has to fit in memory."""

import dataclasses
from collections.abc import Callable

from fishjax.data import images


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    read_image: Callable[[], bytes]
    read_mask: Callable[[], bytes] | None = None
    empty: bool = False  # Known to show no fish.

    def image(self, longest: int | None = None) -> images.Rgb:
        return images.decode_image(self.read_image(), self.name, longest)

    def mask(self) -> images.Mask:
        assert self.read_mask, f"{self.name} was loaded without a mask"
        return images.decode_mask(self.read_mask(), self.name)


@dataclasses.dataclass(frozen=True)
class Split:
    frames: list[Frame]
    digest: str  # Changes whenever the frames or their masks do.

    @property
    def labelled(self) -> bool:
        return all(frame.read_mask for frame in self.frames)


def evenly(frames: list[Frame], most: int) -> list[Frame]:
    """Up to `most` of the frames, evenly spaced."""
    count = min(most, len(frames))
    return [frames[i * len(frames) // count] for i in range(count)]
