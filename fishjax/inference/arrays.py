"""Converting the paths and arrays that users pass to a model into RGB pictures."""

import os
from pathlib import Path

import numpy as np
from jax.typing import ArrayLike

from fishjax.errors import InputError
from fishjax.media import images

type Picture = ArrayLike | str | os.PathLike[str]


def as_rgb(picture: Picture) -> images.Rgb:
    if isinstance(picture, str | os.PathLike):
        return images.decode_image(Path(picture).read_bytes(), picture)
    image = np.atleast_3d(np.asarray(picture))
    if np.ndim(picture) not in (2, 3) or image.shape[2] not in (1, 3, 4) or not image.size:
        raise InputError(
            f"An image is height x width x 1, 3 or 4 channels, not {np.shape(picture)}."
        )
    if image.dtype.kind == "f" and image.min() > -1e-3 and image.max() < 1 + 1e-3:
        image = np.round(image * 255).astype(np.uint8)
    if image.dtype != np.uint8:
        raise InputError(
            f"An image is uint8, or float in [0, 1], not {image.dtype} from {image.min()} to "
            f"{image.max()}."
        )
    return np.ascontiguousarray(image[..., :3]) if image.shape[2] > 1 else image.repeat(3, 2)
