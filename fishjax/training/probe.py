"""A linear probe that says which patches of a real picture may be fish, learned with no labels.

A network that is taught to find pasted fish in real frames also learns that the real fish in them
are background. A strongly regularised linear discriminant cannot tell the two kinds apart, so it
finds real fish as well. What it finds is then left out of the network's loss.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.models.encoders import Encoder
from fishjax.models.variables import Variables
from fishjax.synth.scenes import Scene

_SHRINKAGE = 10  # Added to the covariance's diagonal, in units of its mean variance.

type Features = Float[np.ndarray, "h w c"]


def fit_probe(composites: Sequence[tuple[Scene, Features]], encoder: Encoder) -> Variables:
    """Returns a `kernel` and `bias` that give 1 for the mean pasted fish, and 0 for background.

    It reads only the encoder's last block, whose features say most about what a thing is.
    """
    features = [each[..., -encoder.module.width :] for _, each in composites]
    grid = features[0].shape[1::-1]
    masks = (np.float32(scene.ids > 0) for scene, _ in composites)
    cover = np.ravel([cv2.resize(mask, grid, interpolation=cv2.INTER_AREA) for mask in masks])
    patches = np.concatenate(features, dtype=np.float32).reshape(len(cover), -1)
    fish = np.average(patches, 0, cover**2 + 1e-9)
    background = patches[cover == cover.min()]
    for _ in range(2):  # The second fit leaves out the real fish that the first one finds.
        mean, covariance = background.mean(0), np.cov(background.T, ddof=0, dtype=np.float32)
        ridge = (_SHRINKAGE * covariance.diagonal().mean() + 1e-6) * np.eye(len(mean))
        kernel = np.linalg.solve(covariance + ridge, fish - mean)
        kernel = np.float32(kernel / max(kernel @ (fish - mean), 1e-6))
        background = background[(background - mean) @ kernel < 0.5]
    return {"kernel": kernel[:, None], "bias": -mean @ kernel[:, None]}


def apply_probe(probe: Variables, features: Features) -> Float[np.ndarray, "h w"]:
    last_block = features[..., -len(probe["kernel"]) :].astype(np.float32)
    return np.einsum("hwc,c->hw", last_block, probe["kernel"][:, 0]) + probe["bias"]
