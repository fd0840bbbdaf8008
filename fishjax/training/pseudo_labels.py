"""A model's own verdict on real frames, kept on disk so that memory stays bounded."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fishjax.data import images
from fishjax.data.frames import Frame
from fishjax.inference.model import Model
from fishjax.progress import progress
from fishjax.training.scenes import Confidence, Scene


def _read(path: Path) -> Confidence:
    return images.decode_image(path.read_bytes(), path)[..., 0]


def pseudo_label(model: Model, frames: Sequence[Frame], folder: Path) -> list[Scene]:
    """Writes each frame's confidence as a grey PNG, unless it is there already.

    The confidence is the model's probability with its odds scaled to put the threshold at 0.5.
    """
    scenes, threshold = [], model.settings.threshold
    for frame in progress(frames, f"{folder.name} pseudo-labels", len(frames)):
        if not (path := folder / f"{frame.name}.png").exists():
            fish = model.probability(images.shrink(frame.image(model.detail), model.detail))
            confidence = fish * (1 - threshold) / (fish * (1 - threshold) + (1 - fish) * threshold)
            images.write_image(path, np.round(confidence * 255).astype(np.uint8))
        scenes.append(Scene(frame, functools.partial(_read, path)))
    return scenes


def _fish(scene: Scene) -> images.Mask:
    assert scene.confidence
    return scene.confidence() > 127


def agreement(old: Sequence[Scene], new: Sequence[Scene]) -> float:
    """The pooled IoU of two rounds of pseudo-labels: a label-free sign that they have settled."""
    both = either = 0
    for before, after in zip(map(_fish, old), map(_fish, new), strict=True):
        both += int(np.count_nonzero(before & after))
        either += int(np.count_nonzero(before | after))
    return both / either if either else 1.0


def emptiest_half(scenes: Sequence[Scene]) -> list[Scene]:
    """Stand-ins for empty habitats. Any fish in them is held at a confidence of just under 0.5."""

    def doubtful(scene: Scene) -> Confidence:
        assert scene.confidence
        return np.minimum(scene.confidence(), 127)

    chosen = sorted(scenes, key=lambda scene: float(_fish(scene).mean()))[: -(-len(scenes) // 2)]
    return [Scene(scene.frame, functools.partial(doubtful, scene)) for scene in chosen]
