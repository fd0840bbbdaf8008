"""The ops, each as `jit(vmap(op))`, over batch sizes, picture sizes and dtypes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch

from benchmarks import op_peers
from benchmarks.timing import Benchmark, Runner, mean_abs_difference, per_image
from fishjax import ops
from fishjax.media.images import Rgb, resize

TORCH_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"
_CASES = (
    (1, 128, 128, "uint8"),
    (128, 128, 128, "uint8"),
    (16, 256, 256, "uint8"),
    (16, 256, 256, "float32"),
    (1, 480, 640, "uint8"),
    (1, 1080, 1920, "uint8"),
)


def batch_of(pictures: list[Rgb], count: int, height: int, width: int) -> np.ndarray:
    resized = [resize(picture, (height, width)) for picture in pictures[:count]]
    return np.stack([resized[i % len(resized)] for i in range(count)])


def _cases(pictures: list[Rgb]) -> Iterator[tuple[str, np.ndarray]]:
    for count, height, width, dtype in _CASES:
        batch = batch_of(pictures, count, height, width)
        yield (
            f"{count} x {width}x{height} {dtype}",
            batch if dtype == "uint8" else batch / np.float32(255),
        )


def _ours(op: Callable[..., Any], *batches: np.ndarray) -> Runner:
    return functools.partial(jax.jit(jax.vmap(op)), *jax.device_put(batches))


def tps(pictures: list[Rgb]) -> Iterator[Benchmark]:
    for case, batch in _cases(pictures):
        sides = np.array(batch.shape[2:0:-1]) - 1
        grid = np.array([[x, y] for x in (0, 0.5, 1) for y in (0, 0.5, 1)]) * sides
        source = np.tile(grid, (len(batch), 1, 1)).astype(np.float32)
        target = source + (np.random.default_rng(0).normal(0, 0.03, source.shape) * sides).astype(
            np.float32
        )
        planes = np.moveaxis(batch, 3, 1) / np.float32(255 if batch.dtype == np.uint8 else 1)
        tensors = [
            torch.tensor(np.ascontiguousarray(x), device=TORCH_DEVICE)
            for x in (planes, source, target)
        ]
        peers = per_image("albumentations", op_peers.tps_albumentations, batch, source, target)
        peers["kornia"] = synchronised(functools.partial(op_peers.tps_kornia, *tensors))
        yield Benchmark(
            "TPS",
            case,
            _ours(ops.tps_warp, batch, source, target),
            peers,
            mean_abs_difference,
            1,
            "levels",
        )


def synchronised(runner: Runner) -> Runner:
    """Returns the runner, made to wait for the GPU, which PyTorch does not do by itself."""
    if TORCH_DEVICE == "cpu":
        return runner

    def waiting() -> Any:
        made = runner()
        torch.cuda.synchronize()
        return made

    return waiting


def histograms(pictures: list[Rgb]) -> Iterator[Benchmark]:
    for (case, batch), (_, others) in zip(_cases(pictures), _cases(pictures[::-1]), strict=True):
        peers = per_image("scikit-image", op_peers.histograms_skimage, batch, others)
        yield Benchmark(
            "histograms",
            case,
            _ours(ops.match_histograms, batch, others),
            peers,
            mean_abs_difference,
            1,
            "levels",
        )


def retinex(pictures: list[Rgb]) -> Iterator[Benchmark]:
    for case, batch in _cases(pictures):
        peers = per_image("OpenCV", op_peers.retinex_opencv, batch)
        yield Benchmark(
            "retinex", case, _ours(ops.msr, batch), peers, mean_abs_difference, 1, "levels"
        )


def retina(pictures: list[Rgb]) -> Iterator[Benchmark]:
    for case, batch in _cases(pictures):
        peers = per_image("NumPy and OpenCV", op_peers.retina_opencv, batch)
        yield Benchmark(
            "retina",
            case,
            _ours(ops.retina_enhance, batch),
            peers,
            mean_abs_difference,
            1,
            "levels",
        )
