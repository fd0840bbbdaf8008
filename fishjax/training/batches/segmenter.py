"""The segmenter's batches: axis-aligned crops of real frames."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from fishjax.data.frames import Frame, MaskedFrame
from fishjax.media.images import resize
from fishjax.training.batches.sampling import sample_centre, shuffled_batch
from fishjax.training.loop import Batch

type Confidence = UInt8[np.ndarray, "h w"]  # The probability of fish, from 0 to 255, at any size.


class TrainingFrame(NamedTuple):
    """A frame and a reader of its label or pseudo-label. With none, the frame has no fish."""

    frame: Frame
    confidence: Callable[[], Confidence] | None = None


def labelled_frame(masked: MaskedFrame) -> TrainingFrame:
    return TrainingFrame(masked.frame, lambda: masked.mask().astype(np.uint8) * 255)


@dataclasses.dataclass(frozen=True)
class CropSettings:
    """How frames are cropped. A crop is never stretched, and is mirrored half of the time.

    Attributes:
        size: the (height, width) of a crop. It shows a fish if the frame has one.
        zoom: half of the crops are magnified, by up to this factor.
    """

    size: tuple[int, int]
    zoom: float


def segmenter_batch(
    frames: Sequence[TrainingFrame], crop: CropSettings, seed: int, examples: Sequence[int]
) -> Batch:
    """Returns `frame`, `confidence` and `span`: the whole frame's longer side in crop pixels."""

    def example(rng: np.random.Generator, index: int) -> Batch:
        frame, read_label = frames[index]
        zoom = crop.zoom ** rng.uniform(0.2, 1) if rng.random() < 0.5 else 1
        image = frame.image(round(max(crop.size) * zoom))
        shape = image.shape[:2]
        label = resize(read_label(), shape) if read_label else np.zeros(shape, np.uint8)
        whole, size = np.array(shape[::-1]), np.array(crop.size[::-1])
        span = np.clip(np.round(size * (whole / size).min() / zoom).astype(int), 1, whole)
        rows, columns = np.divmod(np.flatnonzero(label > 127), whole[0])
        centre = sample_centre(rng, whole, span, np.c_[columns, rows], aim=1, jitter=0.2)
        # Cutting at whole pixels keeps the crop sharper than a warp would.
        x, y = np.round(centre - span / 2).astype(int)
        window, mirror = np.s_[y : y + span[1], x : x + span[0]], rng.choice([1, -1])
        image, label = (resize(part[window], crop.size)[:, ::mirror] for part in (image, label))
        longest = np.float32(whole.max() * size[1] / span[1])
        return {"frame": image, "confidence": label, "span": longest}

    return shuffled_batch(example, len(frames), seed, examples)
