"""A user's own fish pictures, as a bank for the compositor."""

from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps

from fishjax.errors import InputError
from fishjax.media.files import find_files
from fishjax.media.images import open_image
from fishjax.synth.fish import SIZE

MAX_CUTOUTS = 5000


def _solid(fish: Image.Image) -> Image.Image:
    return fish.getchannel("A").point(lambda alpha: 255 * (alpha > 127))


def centre_cutout(fish: Image.Image) -> UInt8[np.ndarray, "s s 4"]:
    """An RGBA picture, trimmed to its fish and centred on a square."""
    # Pillow premultiplies as it resizes, so colours hidden under alpha 0 do not bleed in.
    fish = ImageOps.contain(fish.crop(_solid(fish).getbbox()), (SIZE * 7 // 8,) * 2)
    canvas = Image.new("RGBA", (SIZE, SIZE))
    canvas.paste(fish, ((SIZE - fish.width) // 2, (SIZE - fish.height) // 2))
    return np.asarray(canvas)


def _read(path: Path) -> UInt8[np.ndarray, "s s 4"]:
    with open_image(path.read_bytes(), path) as picture:
        fish = ImageOps.exif_transpose(picture).convert("RGBA")
    solid = _solid(fish)
    if solid.getextrema()[0] == 255:
        raise InputError(f"The cut-out {path} has no alpha, or no transparent background in it.")
    if solid.getbbox() is None:
        raise InputError(f"The cut-out {path} is wholly transparent.")
    return centre_cutout(fish)


def read_cutouts(folder: Path) -> UInt8[np.ndarray, "n s s 4"]:
    """The `centre_cutout` of every picture under `folder`."""
    paths = find_files(folder).values()
    if not paths:
        raise InputError(f"{folder} holds no pictures. Cut-outs are RGBA files, such as PNG.")
    if len(paths) > MAX_CUTOUTS:
        raise InputError(f"{folder} holds {len(paths)} cut-outs; the limit is {MAX_CUTOUTS}.")
    return np.stack([_read(path) for path in paths])
