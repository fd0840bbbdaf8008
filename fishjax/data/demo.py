"""The built-in dataset: procedural scenes, some with procedural fish that training never sees."""

import functools
from pathlib import Path

import jax
import numpy as np

from fishjax.data.caches import cache_folder
from fishjax.data.frames import BoxedFrame, BoxSplit, Frame, MaskedFrame, MaskSplit, Split
from fishjax.media.files import write_file
from fishjax.media.images import encode_image
from fishjax.structures import Annotations
from fishjax.synth.compositor import composite_batch
from fishjax.synth.fish import fish_bank
from fishjax.synth.habitats import procedural_habitat
from fishjax.synth.settings import PasteSettings

SIZES = {"train": 64, "val": 16, "test": 16}
_EMPTY_EVERY = {"train": 2, "val": 4, "test": 4}
_SIZE = 252, 448
_FISH = PasteSettings(
    size=(0.12, 0.4), bend=0.08, match="none", lighting=True, upright=1.0, blur=0.005
)
_habitat = jax.jit(lambda key: procedural_habitat(key, *_SIZE))


def _key(purpose: int, *numbers: int) -> jax.Array:
    return functools.reduce(jax.random.fold_in, (purpose, *numbers), jax.random.key(0xF15E))


@functools.cache
def _scene(name: str, index: int, empty: bool) -> tuple[bytes, bytes, np.ndarray]:
    """The JPEG, the PNG mask and the boxes of one frame of the split called `name`."""
    split = list(SIZES).index(name)
    image, mask = np.asarray(_habitat(_key(0, split, index))), np.zeros(_SIZE, bool)
    boxes = np.zeros((0, 4), np.float32)
    if not empty:
        fish, keys = fish_bank(_key(1, split, index), 3), _key(2, split, index)[None]
        made = composite_batch(keys, image[None], mask[None].astype(np.float32), fish, _FISH)
        image, mask = np.asarray(made.image[0]), np.asarray(made.mask[0])
        boxes = np.array(made.boxes[0], np.float32)
    return encode_image(image, ".jpg"), encode_image(mask, ".png"), boxes[boxes[:, 2] > 0]


def demo_split(split: str) -> Split:
    """A split's frames, which no seed changes. Each is rendered when it is first read."""

    def frame(index: int) -> Frame:
        empty = index % _EMPTY_EVERY[split] == 1
        name = f"{'empty' if empty else 'fish'}/{split}_{index:02}.jpg"
        return Frame(name, lambda: _scene(split, index, empty)[0], empty)

    return Split([frame(index) for index in range(SIZES[split])], f"demo-{split}")


def demo_masks(split: str) -> MaskSplit:
    """The same frames, with their masks."""

    def masked(index: int, frame: Frame) -> MaskedFrame:
        return MaskedFrame(frame, lambda: _scene(split, index, frame.empty)[1])

    frames, digest = demo_split(split)
    return MaskSplit([masked(*pair) for pair in enumerate(frames)], [], digest)


def demo_boxes(split: str) -> BoxSplit:
    """The same frames, with a box for each fish."""
    frames = []
    for index, frame in enumerate(demo_split(split).frames):
        boxes = _scene(split, index, frame.empty)[2]
        truth = Annotations(boxes, np.zeros(len(boxes), int), np.zeros(len(boxes), bool))
        frames.append(BoxedFrame(frame, truth, _SIZE))
    return BoxSplit(frames, f"demo-{split}")


def demo_folder() -> Path:
    """The folder in the cache that holds all the frames as files."""
    folder = cache_folder() / "demo"
    for frame in (frame for split in SIZES for frame in demo_split(split).frames):
        if not (folder / frame.name).exists():
            write_file(folder / frame.name, frame.read_image())
    return folder
