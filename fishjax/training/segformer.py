"""Distilling a teacher into a SegFormer that starts from random weights."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from fishjax.config.settings import Settings
from fishjax.data.cutouts import centre_cutout
from fishjax.inference.model_folder import ModelSettings
from fishjax.inference.segmenter import input_size
from fishjax.media import images
from fishjax.models.layers import normalise
from fishjax.models.precision import bfloat16_on_cpu
from fishjax.models.student import patch_size
from fishjax.models.variables import Variables, initialise, with_encoder
from fishjax.progress import progress
from fishjax.sequences import evenly_spaced
from fishjax.synth.compositor import FishBank
from fishjax.threads import threaded_map
from fishjax.training import loop, runs
from fishjax.training.batches.segmenter import TrainingFrame
from fishjax.training.batches.student import StudentBatches
from fishjax.training.objectives import segformer
from fishjax.training.segmenter import Model

_PATCH_SHARES = 3 / 4, 1 / 2  # A training patch's share of the model's height and width.
_COMPONENTS = 64  # The principal components of the teacher's features that are distilled.
_MIN_CUTOUT, _SURE = 48, 230  # A real fish is pasted if it has this length and mean confidence.
_MAX_CUTOUTS = 600
_RESIDUAL_SCALE = 0.2


def _teacher_features(teacher: Model, frames: Sequence[TrainingFrame]) -> list[np.ndarray]:
    """Returns the principal components of the teacher's last feature map, for each frame."""
    saved = teacher.settings
    encoder = jax.device_put({"params": {"encoder": teacher.variables["params"]["encoder"]}})

    @jax.jit
    def last_map(variables: Variables, image: images.Rgb) -> jax.Array:
        with bfloat16_on_cpu():
            maps: Any = saved.segmenter.apply(variables, image[None], method="encode")
        return maps[-1][0]

    def encode(one: TrainingFrame) -> np.ndarray:
        image = one.frame.image(max(saved.size))
        size = input_size(saved.size, saved.spec.multiple, image.shape)
        return np.asarray(last_map(encoder, images.resize(image, size)), np.float16)

    maps = list(progress(threaded_map(encode, frames), "Features", len(frames)))
    sample = np.concatenate([x.reshape(-1, x.shape[-1]) for x in evenly_spaced(maps, 100)])
    mean, axes = cv2.PCACompute(sample.astype(np.float32), np.empty(0), maxComponents=_COMPONENTS)
    axes = axes.T / ((sample - mean) @ axes.T).std()
    return [(x - mean) @ axes for x in maps]


def own_fish(frames: Sequence[TrainingFrame]) -> list[np.ndarray]:
    """Returns RGBA cut-outs of the pseudo-labelled fish that are sure, large and wholly in view."""
    cutouts = []
    for frame, read in evenly_spaced([one for one in frames if one.confidence], _MAX_CUTOUTS):
        assert read
        confidence = read()
        _, ids, stats, _ = cv2.connectedComponentsWithStats((confidence > 127).view(np.uint8))
        image = images.resize(frame.image(max(ids.shape)), ids.shape)
        for number, (x, y, width, height, _) in enumerate(stats[1:], 1):
            window = np.s_[y : y + height, x : x + width]
            own = ids[window] == number
            is_whole = min(x, y, ids.shape[1] - x - width, ids.shape[0] - y - height) > 0
            if (
                is_whole
                and max(own.shape) >= _MIN_CUTOUT
                and confidence[window][own].mean() > _SURE
            ):
                alpha = cv2.GaussianBlur(own * np.uint8(255), (0, 0), 0.8)
                cutouts.append(centre_cutout(Image.fromarray(np.dstack([image[window], alpha]))))
    return evenly_spaced(cutouts, _MAX_CUTOUTS)


def whitening_stem(pictures: Sequence[images.Rgb], shape: tuple[int, ...]) -> Variables:
    """Returns a convolution whose outputs are the whitened principal components of patches.

    Under water nearly all the variance of a patch is the water's colour. After a random
    convolution and a layer norm, the edge of a fish would be too faint to learn from.
    """
    windows = (sliding_window_view(np.asarray(normalise(x)), shape[:3]) for x in pictures)
    patches = np.concatenate([x[::9, ::9].reshape(-1, np.prod(shape[:3])) for x in windows])
    mean, axes, variances = cv2.PCACompute2(patches, np.empty(0), maxComponents=shape[3])
    kernel = (axes / np.sqrt(variances + np.median(variances) + 1e-6)).T
    return {"kernel": kernel.reshape(shape), "bias": -mean[0] @ kernel}


def _initial_variables(
    model: ModelSettings, frames: Sequence[TrainingFrame], seed: int
) -> Variables:
    """Returns random variables, with a whitening stem and residual branches that start small."""
    variables = initialise(model.segmenter, seed)
    encoder = jax.tree.map_with_path(
        lambda path, x: x * (_RESIDUAL_SCALE if path[-2].key in ("out", "fc2") else 1),
        variables["params"]["encoder"],
    )
    longest = max(model.size)
    pictures = [images.shrink(f.image(longest), longest) for f, _ in evenly_spaced(frames, 64)]
    encoder["patches0"] = whitening_stem(pictures, encoder["patches0"]["kernel"].shape)
    variables["params"]["features"] = segformer.feature_head(model.segmenter, _COMPONENTS)
    return with_encoder(variables, encoder)


def train_segformer(
    settings: Settings, teacher: Model, frames: list[TrainingFrame], bank: FishBank, workdir: Path
) -> Model:
    """Returns a SegFormer that has learned the teacher's features and the labels of `frames`.

    Fish are pasted at every step, as in stage 2: those of `bank`, and the real ones.
    """
    wanted = settings.segformer
    splitting = dataclasses.replace(teacher.settings.splitting, mask_counted_only=True)
    saved = dataclasses.replace(
        teacher.settings, encoder=wanted.encoder, enhance="none", student=None, splitting=splitting
    )
    height, width = patch_size(saved.size, _PATCH_SHARES)
    pasting = None
    if settings.stage2.paste:
        scale = max(saved.size) / max(height, width)
        least, most = (min(x * scale, 1.0) for x in settings.stage2.size)
        pasting = dataclasses.replace(settings.stage2.pasting, size=(least, most))
        bank = np.stack([*bank[: len(bank) // 2 + 1], *own_fish(frames)])

    phase = runs.make_phase(
        settings, "segformer", wanted.steps, wanted.learning_rate, wanted.encoder, frozen=False
    )
    phase = dataclasses.replace(
        phase, lr_multipliers=(("encoder/patches0/", 0.0),), rule=wanted.optimiser
    )
    runs.record_phase(workdir, settings, phase, frames=len(frames), paste=pasting and vars(pasting))

    def make_source() -> loop.BatchSource:
        features = _teacher_features(teacher, frames)
        batches = StudentBatches(
            frames, lambda *_: (), saved.size, (height, width), settings.train.crop_zoom, features
        )
        return functools.partial(batches.batch, phase.seed)

    objective = segformer.objective(
        saved.segmenter, pasting, bank, settings.stage2.doubt, wanted.feature_weight
    )
    start = _initial_variables(saved, frames, settings.seed)
    trained = loop.train(objective, make_source, start, phase, workdir)
    del trained["params"]["features"]
    return Model(saved, trained)
