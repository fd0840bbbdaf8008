"""Compares our models with those of `transformers` and `timm`. It needs the `parity` extra.

python -m tests.parity            # full-size models
python -m tests.parity golden     # rewrites tests/golden, which the test suite reads
"""

import functools
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

from benchmarks.segformer_weights import segformer_head
from fishjax.inference.weights import import_encoder, read_weights
from fishjax.models.dinov2 import Dinov2
from fishjax.models.encoders import ENCODERS, Encoder
from fishjax.models.layers import normalise
from fishjax.models.mit import MixTransformer
from fishjax.models.mobilenet import MobileNet
from fishjax.models.segmenter import Segmenter
from fishjax.models.variables import variable_shapes

GOLDEN = Path(__file__).parent / "golden"
_TINY_STAGES = (
    ((3, 1, 16, 0, 16),),
    ((3, 2, 32, 0, 16),),
    ((3, 2, 32, 8, 16),),
    ((3, 2, 32, 0, 24),),
    ((3, 1, 48, 16, 24),),
)
_TINY_TIMM = (
    "ds_k3_s1_e1_c16_nre ir_k3_s2_e2_c16_nre ir_k3_s2_e2_c16_se0.25_nre "
    "ir_k3_s2_e2_c24 ir_k3_s1_e2_c24_se0.25"
)
TINY = {
    "tiny_dinov2": Encoder(
        Dinov2(16, 2, (1, 2), 5),
        str(GOLDEN / "tiny_dinov2"),
        14,
        16,
        single_scale=True,
        frozen_by_default=True,
    ),
    "tiny_mit": Encoder(
        MixTransformer((8, 8, 10, 16), (1, 2, 1, 1)), str(GOLDEN / "tiny_mit"), 32, 16
    ),
    "tiny_mobilenet": Encoder(MobileNet(_TINY_STAGES), str(GOLDEN / "tiny_mobilenet"), 16, 16),
}


def picture(spec, rows=2, columns=3):
    shape = (1, rows * spec.multiple, columns * spec.multiple, 3)
    return np.random.RandomState(0).randint(0, 256, shape, np.uint8)


def ours(spec, source, images):
    """Each feature map, and then SegFormer's logits."""
    network, tensors = Segmenter(spec), read_weights(source)
    whole = isinstance(spec.module, MixTransformer)
    variables = segformer_head(tensors) if whole else {"params": {}}
    shapes = variable_shapes(network)["params"]["encoder"]
    variables["params"]["encoder"] = import_encoder(spec.module, shapes, tensors, source)

    def run(variables):
        maps = network.apply(variables, images, method="encode")
        return (*maps, network.apply(variables, images)) if whole else maps

    with jax.default_matmul_precision("highest"):
        return jax.jit(run)(jax.tree.map(lambda x: x.astype(float), variables))


def _tiny_timm():
    import torch
    from timm.models import mobilenetv3 as timm

    stages = timm.decode_arch_def([[f"{block}_r1"] for block in _TINY_TIMM.split()])
    squeeze = functools.partial(
        timm.SqueezeExcite,
        gate_layer="hard_sigmoid",
        force_act_layer=torch.nn.ReLU,
        rd_round_fn=timm.round_channels,
    )
    return timm.MobileNetV3(
        stages, 1, num_features=8, act_layer=torch.nn.Hardswish, se_layer=squeeze
    )


def _random_model(spec):
    """Every tensor is disturbed, so that no norm or bias can hide behind its initial value."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    ours = spec.module
    if isinstance(ours, MobileNet):
        model = _tiny_timm()
    elif spec.single_scale:
        size = {
            "hidden_size": ours.width,
            "num_hidden_layers": sum(ours.depths),
            "image_size": 14 * ours.grid,
        }
        model = hf.Dinov2Model(hf.Dinov2Config(num_attention_heads=ours.heads, **size))
    else:
        size = {"hidden_sizes": list(ours.widths), "depths": list(ours.depths)}
        config = hf.SegformerConfig(decoder_hidden_size=spec.decoder_width, num_labels=1, **size)
        model = hf.SegformerForSemanticSegmentation(config)
    for x in model.state_dict().values():
        if x.is_floating_point():
            x += torch.randn_like(x) * (0.1 if x.ndim == 1 else 0.5 * x[0].numel() ** -0.5)
    return model.eval()


def _theirs(spec, model, images):
    import torch

    with torch.no_grad():
        pixels = torch.tensor(np.array(normalise(images))).permute(0, 3, 1, 2)
        if isinstance(spec.module, MobileNet):
            maps = [model.bn1(model.conv_stem(pixels))]
            for stage in model.blocks[:5]:
                maps.append(stage(maps[-1]))
            return [maps[i].permute(0, 2, 3, 1).numpy() for i in (2, 3, 5)]
        out = model(pixels, output_hidden_states=True)
        if spec.single_scale:
            grid = (1, images.shape[1] // 14, images.shape[2] // 14, -1)
            states = (out.hidden_states[i] for i in np.cumsum(spec.module.depths))
            return [model.layernorm(x)[:, 1:].reshape(grid).numpy() for x in states]
        logits = torch.nn.functional.interpolate(out.logits, images.shape[1:3], mode="bilinear")
        return [*(x.permute(0, 2, 3, 1).numpy() for x in out.hidden_states), logits[:, 0].numpy()]


def _save(model, folder):
    import safetensors.torch

    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder)
    else:
        Path(folder).mkdir(exist_ok=True)
        safetensors.torch.save_file(model.state_dict(), Path(folder, "model.safetensors"))


def write_golden():
    import safetensors.torch
    import torch

    for spec in TINY.values():
        model, folder = _random_model(spec), Path(spec.weights)
        _save(model, folder)
        np.savez(folder / "outputs.npz", *_theirs(spec, model, picture(spec)))
        if isinstance(spec.module, MixTransformer):  # As the hub holds nvidia/mit-*.
            torch.save(
                safetensors.torch.load_file(folder / "model.safetensors"),
                folder / "pytorch_model.bin",
            )
            (folder / "model.safetensors").unlink()


def compare():
    import timm
    import transformers as hf

    pretrained = {
        Dinov2: hf.Dinov2Model.from_pretrained,
        MobileNet: lambda name: timm.create_model(f"hf-hub:{name}", pretrained=True).eval(),
    }
    worst = 0.0
    for name, spec in ENCODERS.items():
        load = pretrained.get(type(spec.module))
        model = load(spec.weights) if load else _random_model(spec)
        images = picture(spec, 252 // spec.multiple, 448 // spec.multiple)
        with tempfile.TemporaryDirectory() as folder:
            _save(model, folder)
            # Pretrained features reach 76, where PyTorch's own float32 rounding passes 1e-4.
            for bits in (32, 64) if load else (32,):
                with jax.enable_x64(bits == 64):
                    theirs = _theirs(spec, model.double() if bits == 64 else model, images)
                    pairs = zip(ours(spec, folder, images), theirs, strict=True)
                    errors = [float(np.abs(a - b).max()) for a, b in pairs]
                kind = "pretrained" if load else "random"
                print(name, kind, f"float{bits}", *(f"{e:.1e}" for e in errors))
        worst = max(worst, *errors)
    return int(worst > 1e-4)


if __name__ == "__main__":
    sys.exit(write_golden() if sys.argv[1:] == ["golden"] else compare())
