"""Importing pretrained weights, as `transformers` or `timm` save them, from the hub or a folder."""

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

Tensors = dict[str, np.ndarray]
_FILES = ("model.safetensors", "pytorch_model.bin")  # The nvidia/mit-* models have the second.

# Our layers, and theirs. In a stage of blocks, {block} is the block's number.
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


def _locate(source: str) -> Path:
    """The weights file of a folder or a hub model. The network is used only if none is cached."""
    if Path(source).expanduser().is_dir():
        for name in _FILES:
            if (path := Path(source).expanduser() / name).is_file():
                return path
        raise InputError(f"{source} holds neither {' nor '.join(_FILES)}.")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise InputError(f"model.weights is {source!r}: neither a folder nor a hub name.")
    for cached_only in (True, False):
        for name in _FILES:
            try:
                return Path(hub.hf_hub_download(source, name, local_files_only=cached_only))
            except (hub.errors.EntryNotFoundError, OSError, ValueError):
                continue
    raise InputError(
        f"Could not download {source} from huggingface.co. Check the name and the connection; or "
        "fetch it on another machine and pass its folder as --config.model.weights=DIR; or train "
        "from scratch with --config.model.pretrained=False."
    )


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
            folded[f"{conv}.weight"], folded[f"{conv}.gain"] = (
                kernel / length,
                scale * length.ravel(),
            )
            folded[f"{conv}.bias"] = bias - mean * scale
    return folded


def _their_names(module: Any, path: str) -> list[str]:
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
    """The parameters of an encoder, in the tree of `shapes`. All misfits are reported together."""
    tensors = _fold_norms(tensors) if isinstance(module, MobileNet) else tensors
    params, problems, used = {}, [], set()
    for path, wanted in flatten_dict(shapes, sep="/").items():
        names = _their_names(module, path)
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
