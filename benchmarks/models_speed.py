"""The networks against PyTorch's. Weights are random, which does not affect the times."""

import copy
import functools
import tempfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch
import transformers
from torchvision.models import detection

from benchmarks.ops_speed import TORCH_DEVICE, batch_of, synchronised
from benchmarks.segformer_weights import segformer_head
from benchmarks.timing import Benchmark, Runner
from fishjax.inference import weights
from fishjax.inference.detector import DetectorPredictor
from fishjax.inference.model_folder import ModelSettings
from fishjax.media.images import Rgb
from fishjax.models.detector import DetectorSettings
from fishjax.models.encoders import ENCODERS
from fishjax.models.layers import normalise
from fishjax.models.segmenter import Segmenter
from fishjax.models.variables import Variables, initialise, variable_shapes
from fishjax.ops.lowering import one_at_a_time
from fishjax.training import loop, parallel
from fishjax.training.objectives.segmentation import segmentation_loss

_B0 = Segmenter(ENCODERS["mit_b0"])
_PRECISIONS = {"float32": False, "bfloat16": True}  # Whether PyTorch casts down.
_SPECIES = 15


def _matching_models() -> tuple[torch.nn.Module, Variables]:
    """SegFormer-B0 in `transformers`, and the same weights as ours."""
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    theirs = transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig(id2label={0: "fish"})
    )
    with tempfile.TemporaryDirectory() as folder:
        theirs.save_pretrained(folder)
        tensors = weights.read_weights(folder)
    ours, shapes = segformer_head(tensors), variable_shapes(_B0)["params"]["encoder"]
    ours["params"]["encoder"] = weights.import_encoder(_B0.spec.module, shapes, tensors, "B0")
    return theirs.to(TORCH_DEVICE, memory_format=torch.channels_last), ours  # type: ignore[call-overload]


def _logits(model: Any, pixels: torch.Tensor, bfloat16: bool) -> torch.Tensor:
    with torch.autocast(TORCH_DEVICE, torch.bfloat16, bfloat16):
        logits = model(pixel_values=pixels).logits
    return torch.nn.functional.interpolate(logits.float(), pixels.shape[2:], mode="bilinear")[:, 0]


def _pixels(batch: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.array(normalise(jax.device_put(batch))), device=TORCH_DEVICE).permute(
        0, 3, 1, 2
    )


def _percent_difference(ours: Any, theirs: torch.Tensor) -> float:
    wanted = theirs.detach().cpu().numpy()
    return 100 * float(np.abs(ours - wanted).mean() / np.abs(wanted).mean())


def _peer_variants(model: torch.nn.Module, compiled: bool) -> Iterator[tuple[str, Any, bool]]:
    """Each precision is a peer of its own, with or without `torch.compile`."""
    for precision, bfloat16 in _PRECISIONS.items():
        yield f"transformers, {precision}", copy.deepcopy(model), bfloat16
        if compiled:
            yield (
                f"transformers, {precision}; compiled",
                torch.compile(copy.deepcopy(model), dynamic=False),
                bfloat16,
            )


@jax.jit
def _infer(variables: Variables, images: np.ndarray) -> Any:
    """A CPU takes one picture at a time, as a `Predictor` does."""
    return jax.vmap(one_at_a_time(lambda v, x: _B0.apply(v, x[None])[0]), (None, 0))(
        variables, images
    )


def inference(pictures: list[Rgb], compiled: bool) -> Iterator[Benchmark]:
    theirs, variables = _matching_models()
    forms = list(_peer_variants(theirs.eval(), compiled))
    for count, height, width in ((1, 288, 512), (16, 256, 256)):
        batch = batch_of(pictures, count, height, width)
        pixels, infer = _pixels(batch), torch.no_grad()(_logits)
        peers = {
            name: synchronised(functools.partial(infer, m, pixels, half)) for name, m, half in forms
        }
        ours = functools.partial(_infer, *jax.device_put((variables, batch)))
        yield Benchmark(
            "B0 inference", f"{count} x {width}x{height}", ours, peers, _percent_difference, 5, "%"
        )


def _their_step(model: Any, pixels: torch.Tensor, fish: torch.Tensor, bfloat16: bool) -> Runner:
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.05, fused=True)

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        found = (logits := _logits(model, pixels, bfloat16)).sigmoid()
        dice = (2 * (found * fish).sum() + 1) / ((found + fish).sum() + 1)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, fish) + 1 - dice
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        return loss

    return synchronised(step)


def _our_step(variables: Variables, images: np.ndarray, fish: np.ndarray) -> Runner:
    """The step that `training.loop` takes."""

    def loss(variables: Variables, _: None, batch: loop.Batch, train: Any) -> Any:
        logits, statistics = _B0.apply(variables, batch["image"], train, mutable="batch_stats")
        return segmentation_loss(logits, batch["labels"], train), (dict(statistics), {})

    phase = loop.Phase("benchmark", 1000, len(images), 1e-4, 0.05, 0)
    update = loop.make_train_step(loop.Objective(loss, np.asarray), phase)
    optimiser = jax.jit(phase.optimiser().init)(variables["params"])
    state = parallel.replicate(loop.TrainState(np.int32(0), variables, optimiser))
    batch = parallel.shard({"image": images, "labels": fish.astype(np.int8)}, len(images))

    def step() -> jax.Array:
        nonlocal state
        state, outputs = update(state, (np.uint32(0), None), batch)
        return outputs["loss"]

    return step


def training(pictures: list[Rgb], compiled: bool) -> Iterator[Benchmark]:
    """The first losses are compared. They differ a little, as the two sides' dropout differs."""
    theirs, variables = _matching_models()
    images = batch_of(pictures, 8, 256, 256)
    fish = images[..., 0] > np.quantile(images[..., 0], 0.8)
    given = _pixels(images), torch.tensor(fish, dtype=torch.float32, device=TORCH_DEVICE)
    peers = {
        name: _their_step(m, *given, half)
        for name, m, half in _peer_variants(theirs.train(), compiled)
    }
    yield Benchmark(
        "B0 training",
        "8 x 256x256",
        _our_step(variables, images, fish),
        peers,
        _percent_difference,
        5,
        "%",
    )


def _their_detection(model: Any, image: Rgb, bfloat16: bool) -> Any:
    with torch.inference_mode(), torch.autocast(TORCH_DEVICE, torch.bfloat16, bfloat16):
        return model([torch.tensor(image, device=TORCH_DEVICE).permute(2, 0, 1) / 255])[0][
            "boxes"
        ].cpu()


def detector(pictures: list[Rgb]) -> Iterator[Benchmark]:
    """From a picture to its boxes. Both classify 100 proposals; torchvision's default is 1000."""
    for height, width in ((240, 320), (480, 640)):
        names = tuple(map(str, range(_SPECIES)))
        settings = ModelSettings(
            "mobilenet_v3", height, width, 0.5, False, classes=names, head=DetectorSettings()
        )
        ours = DetectorPredictor(settings, initialise(settings.detector, 0))
        theirs = (
            detection.fasterrcnn_mobilenet_v3_large_fpn(
                weights=None,
                weights_backbone=None,
                num_classes=_SPECIES + 1,
                min_size=height,
                max_size=width,
                rpn_pre_nms_top_n_test=400,
                rpn_post_nms_top_n_test=100,
            )
            .eval()
            .to(TORCH_DEVICE, memory_format=torch.channels_last)
        )
        (image,) = batch_of(pictures, 1, height, width)
        peers: dict[str, Runner] = {
            f"torchvision, {precision}": functools.partial(
                _their_detection, theirs, image, bfloat16
            )
            for precision, bfloat16 in _PRECISIONS.items()
        }
        yield Benchmark(
            "detector", f"{width}x{height}", functools.partial(ours.detect, image), peers
        )
