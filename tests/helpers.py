"""Small datasets, and ways to run the command on them."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import av
import jax
import numpy as np
from scipy import ndimage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fishjax.main import main
from fishjax.media.images import write_image
from fishjax.synth.compositor import composite_batch
from fishjax.synth.fish import fish_bank
from fishjax.synth.settings import PasteSettings

ROOT = Path(__file__).parent.parent


def picture(seed=0, shape=(32, 48, 3)):
    """Smooth noise over the full range."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), (1.5, 1.5, 0))
    return np.uint8(255 * (noise - noise.min()) / np.ptp(noise))


def record(path, frames, rate=25, codec="libx264", pixels="yuv420p", turn=0, sound=0, **options):
    timecode = options.pop("timecode", None)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt, stream.cctx.bit_rate = pixels, 1_000_000
        if timecode:  # It gets a data track of its own.
            stream.metadata["timecode"] = timecode
        if turn:
            stream.set_display_rotation(turn)
        audio = container.add_stream("aac", 8000) if sound else None
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * sound), np.float32), "fltp", "mono"
            )
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def write_dataset(root):
    """12 training and 6 validation frames of plain water, two in three with a fish."""
    rng = np.random.default_rng(0)
    water = (rng.integers(70, 170, (18, 1, 1, 3)) + rng.integers(0, 4, (18, 80, 120, 3))).astype(
        np.uint8
    )
    recipe = PasteSettings(counts=(0, 1), size=(0.4, 0.6), match="none", bend=0.05)
    keys, bank = jax.random.split(jax.random.key(1), 18), fish_bank(jax.random.key(2), 6)
    made = jax.device_get(
        composite_batch(keys, water, np.zeros(water.shape[:3], np.float32), bank, recipe)
    )
    for i in range(18):
        empty = i % 3 == 0
        split, name = "train" if i < 12 else "val", f"{'empty' if empty else 'fish'}/{i}.png"
        write_image(root / split / "images" / name, water[i] if empty else made.image[i])
        write_image(root / split / "masks" / name, made.mask[i] & (not empty))
    return root


def arguments(*settings, **flags):
    flags = {"config": ROOT / "tests" / "tiny.py"} | flags
    given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    return given + [f"--config.{setting}" for setting in settings]


def run(*settings, **flags):
    """Runs the command in this process, with the tiny config unless another is named."""
    return main(arguments(*settings, **flags))


def start(*settings, devices=1, stderr=None, **flags):
    """Starts the command as a process of its own."""
    module = "tests.loopback" if flags.get("coordinator") else "fishjax.main"
    command = [sys.executable, "-m", module, *arguments(*settings, **flags)]
    return subprocess.Popen(
        command, cwd=ROOT, stderr=stderr, env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    )


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def losses(workdir, phase="stage1"):
    """The loss curve, as TensorBoard reads it."""
    events = EventAccumulator(str(workdir / "tensorboard" / phase)).Reload()
    return np.array([event.value for event in events.Scalars("loss")])


def weights(workdir):
    return (workdir / "model" / "weights.safetensors").read_bytes()
