"""Importing pretrained weights, as `transformers` or `timm` save them, from the hub or a folder."""

import contextlib
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fishjax.errors import InputError
from fishjax.inference.torch_file import read_torch_file
from fishjax.models.dinov2 import Dinov2
from fishjax.models.mit import MixTransformer
from fishjax.models.mobilenet import MobileNet

type Tensors = dict[str, np.ndarray]
_FILES = ("model.safetensors", "pytorch_model.bin")  # The nvidia/mit-* models have the second.

# Commits, so that a new upload cannot change a result. Any other model is read at `main`.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "nvidia/mit-b0": "80983a413c30d36a39c20203974ae7807835e2b4",
    "nvidia/mit-b1": "13ddceec4e8bdf401e7cd7acf5aebc526222518c",
    "nvidia/mit-b2": "3bb39e8739149c3777d0325349b2a6c32c6413db",
    "nvidia/mit-b3": "0e0522cf0515903a0d35abc5adc9df78a25fde7c",
    "nvidia/mit-b4": "3844ddaa13d9ce98816bacb904688a5284f164af",
    "nvidia/mit-b5": "40357155205b036cf11b61f132d53d2f8861f170",
}

# Patterns for our layers, and their names in PyTorch. {block} is the number of a stage's block.
_NAMES = {
    Dinov2: {
        r"patches": "embeddings.patch_embeddings.projection",
        r"positions": "embeddings.position_embeddings",
        r"token": "embeddings.cls_token",
        r"norm": "layernorm",
        r"stage\d/(norm\d)": r"encoder.layer.{block}.\1",
        r"stage\d/scale(\d)": r"encoder.layer.{block}.layer_scale\1.lambda1",
        r"stage\d/attention/out": "encoder.layer.{block}.attention.output.dense",
        r"stage\d/attention/(\w+)": r"encoder.layer.{block}.attention.attention.\1",
        r"stage\d/(fc\d)": r"encoder.layer.{block}.mlp.\1",
    },
    MixTransformer: {
        r"patches(\d)": r"encoder.patch_embeddings.\1.proj",
        r"patches_norm(\d)": r"encoder.patch_embeddings.\1.layer_norm",
        r"norm(\d)": r"encoder.layer_norm.\1",
        r"stage(\d)/norm(\d)": r"encoder.block.\1.{block}.layer_norm_\2",
        r"stage(\d)/attention/out": r"encoder.block.\1.{block}.attention.output.dense",
        r"stage(\d)/attention/(\w+)": r"encoder.block.\1.{block}.attention.self.\2",
        r"stage(\d)/reduce": r"encoder.block.\1.{block}.attention.self.sr",
        r"stage(\d)/reduce_norm": r"encoder.block.\1.{block}.attention.self.layer_norm",
        r"stage(\d)/fc(\d)": r"encoder.block.\1.{block}.mlp.dense\2",
        r"stage(\d)/depthwise": r"encoder.block.\1.{block}.mlp.dwconv.dwconv",
    },
    MobileNet: {
        r"stem": "conv_stem",
        r"block0_0/project": "blocks.0.0.conv_pw",
        r"block(\d)_(\d)/expand": r"blocks.\1.\2.conv_pw",
        r"block(\d)_(\d)/depthwise": r"blocks.\1.\2.conv_dw",
        r"block(\d)_(\d)/project": r"blocks.\1.\2.conv_pwl",
        r"block(\d)_(\d)/reduce": r"blocks.\1.\2.se.conv_reduce",
        r"block(\d)_(\d)/excite": r"blocks.\1.\2.se.conv_expand",
    },
}
_LEAVES = {"kernel": ".weight", "scale": ".weight", "bias": ".bias", "gain": ".gain"}


def _download(repository: str) -> Path:
    """The weights file of a hub model. The network is used only if none is cached."""
    revision = REVISIONS.get(repository)
    for name in _FILES:
        if isinstance(path := hub.try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(path)
    with contextlib.suppress(hub.errors.RemoteEntryNotFoundError):
        return Path(hub.hf_hub_download(repository, _FILES[0], revision=revision))
    return Path(hub.hf_hub_download(repository, _FILES[1], revision=revision))


def _locate(source: str) -> Path:
    """The weights file of a folder or a hub model."""
    if (folder := Path(source).expanduser()).is_dir():
        for name in _FILES:
            if (folder / name).is_file():
                return folder / name
        raise InputError(f"{source} holds neither {' nor '.join(_FILES)}.")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise InputError(f"model.weights is {source!r}: neither a folder nor a hub name.")
    try:
        return _download(source)
    except Exception as error:  # The HTTP and Xet clients have no class of error in common.
        if isinstance(error, OSError) and error.errno:  # Only the file system's have a number.
            raise InputError(
                f"Cannot save {source} in {hub.constants.HF_HUB_CACHE}: {error.strerror}. Set the "
                "environment variable HF_HUB_CACHE to a writable folder with free space."
            ) from error
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Could not download {source} from huggingface.co ({cause}). Check the name and the "
            "connection, and run the same command again; or fetch it on another machine and pass "
            "its folder as --config.model.weights=DIR; or train from scratch with "
            "--config.model.pretrained=False."
        ) from error


def read_weights(source: str) -> Tensors:
    """All tensors of a folder or a hub model, named as in the bare encoder."""
    path = _locate(source)
    try:
        tensors = (
            read_torch_file(path) if path.suffix == ".bin" else safetensors.numpy.load_file(path)
        )
    except (safetensors.SafetensorError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise InputError(f"Cannot read the weights in {path}: {error}") from error
    return {re.sub(r"^(segformer|dinov2)\.", "", name): x for name, x in tensors.items()}


def _fold_norms(tensors: Tensors) -> Tensors:
    """Turns each of timm's convolutions and its batch norm into unit kernels, gains and biases."""
    folded = {
        name: x.squeeze((2, 3)) if ".se." in name and x.ndim == 4 else x
        for name, x in tensors.items()
    }
    for name in tensors:
        if not (norm := re.fullmatch(r"(.*)bn(\d)\.running_var", name)):
            continue
        order = ["conv_stem", "conv_pw", "conv_dw", "conv_pwl"]
        if norm[1].startswith("blocks.0."):  # The first block does not expand.
            order = ["conv_dw", "conv_pw"]
        present = [norm[1] + conv for conv in order if f"{norm[1]}{conv}.weight" in tensors]
        for conv in present[int(norm[2]) - 1 :][:1]:
            scale, bias, mean, variance = (
                tensors[name.replace("running_var", leaf)]
                for leaf in ("weight", "bias", "running_mean", "running_var")
            )
            kernel, scale = tensors[f"{conv}.weight"], scale / np.sqrt(variance + 1e-5)
            length = np.sqrt(np.square(kernel).sum((1, 2, 3), keepdims=True)) + 1e-12
            folded[f"{conv}.weight"] = kernel / length
            folded[f"{conv}.gain"] = scale * length.ravel()
            folded[f"{conv}.bias"] = bias - mean * scale
    return folded


def _torch_names(module: Any, path: str) -> list[str]:
    """The tensors behind one of our parameters: several, where a stage stacks its blocks."""
    layer, _, leaf = path.rpartition("/")
    layer, suffix = (layer, _LEAVES[leaf]) if leaf in _LEAVES else (path, "")
    matches = ((re.fullmatch(ours, layer), theirs) for ours, theirs in _NAMES[type(module)].items())
    name = next(match.expand(theirs) for match, theirs in matches if match) + suffix
    if not (stage := re.match(r"stage(\d)", path)):
        return [name]
    first = sum(module.depths[: int(stage[1])]) if isinstance(module, Dinov2) else 0
    return [name.format(block=first + i) for i in range(module.depths[int(stage[1])])]


def import_encoder(
    module: Any, shapes: dict[str, Any], tensors: Tensors, source: str
) -> dict[str, Any]:
    """The parameters of an encoder, in the tree of `shapes`. One error lists all mismatches."""
    tensors = _fold_norms(tensors) if isinstance(module, MobileNet) else tensors
    params, problems, used = {}, [], set()
    for path, wanted in flatten_dict(shapes, sep="/").items():
        names = _torch_names(module, path)
        used.update(names)
        if missing := [name for name in names if name not in tensors]:
            problems.append(f"{missing[0]} is missing")
            continue
        parts = [tensors[name] for name in names]
        if path.endswith("kernel"):  # PyTorch has (out, in, ...), and Flax (..., in, out).
            parts = [x.transpose(*range(2, x.ndim), 1, 0) for x in parts]
        value = np.stack(parts) if path.startswith("stage") else parts[0]
        if value.shape != wanted.shape:
            problems.append(f"{names[0]} has the wrong shape, {tensors[names[0]].shape}")
        params[path] = np.ascontiguousarray(value, np.float32)
    problems += [
        f"{name} is extra" for name in tensors if name.startswith("encoder.") and name not in used
    ]
    if problems:
        listed = "; ".join(problems[:4])
        raise InputError(f"{source} does not fit this encoder in {len(problems)} places: {listed}.")
    return unflatten_dict(params, sep="/")
