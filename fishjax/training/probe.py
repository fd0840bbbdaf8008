"""Linear probes that say which patches of a real picture may be fish, learned with no labels.

A network that is taught to find pasted fish in real frames also learns that the real fish in them
are background. A strongly regularised linear discriminant cannot tell the two kinds apart, so it
finds real fish as well. What it finds is then left out of the network's loss.

A second probe is fitted to the real fish that the network finds. Most of them are right, so it
tells them from the few that are not, such as a bait bag or a head of coral.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from fishjax.models.encoders import Encoder
from fishjax.models.variables import Variables
from fishjax.synth.scenes import Scene

# Added to the covariance's diagonal, in units of its mean variance.
_SHRINKAGE, _SITE_SHRINKAGE = 10, 3
_MIN_FISH = 30
_USUAL_LIKENESS = 0.8  # The site's probe gives 0 this far from the background to the mean fish.

type Features = Float[np.ndarray, "h w c"]
type Example = tuple[Scene, Features]


def _patches(examples: Sequence[Example], encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """Returns each patch's features, and the share of it that is fish or ignored.

    They are of the encoder's last block, which says most about what a thing is.
    """
    features = [each[..., -encoder.module.width :] for _, each in examples]
    grid = features[0].shape[1::-1]
    masks = (np.float32(scene.ids > 0) for scene, _ in examples)
    cover = np.ravel([cv2.resize(mask, grid, interpolation=cv2.INTER_AREA) for mask in masks])
    return np.concatenate(features, dtype=np.float32).reshape(len(cover), -1), cover


def _discriminant(fish: np.ndarray, background: np.ndarray, shrinkage: float) -> Variables:
    """Returns a `kernel` and `bias` that give 1 for `fish`, and 0 for the mean `background`."""
    mean, covariance = background.mean(0), np.cov(background.T, ddof=0, dtype=np.float32)
    ridge = (shrinkage * covariance.diagonal().mean() + 1e-6) * np.eye(len(mean))
    kernel = np.linalg.solve(covariance + ridge, fish - mean)
    kernel = np.float32(kernel / max(kernel @ (fish - mean), 1e-6))[:, None]
    return {"kernel": kernel, "bias": -mean @ kernel}


def fit_probe(composites: Sequence[Example], encoder: Encoder) -> Variables:
    """Returns a probe that gives 1 for the mean pasted fish, and 0 for background."""
    patches, cover = _patches(composites, encoder)
    fish, background = np.average(patches, 0, cover**2 + 1e-9), patches[cover == cover.min()]
    # The second fit leaves out the real fish that the first one finds.
    is_background = apply_probe(_discriminant(fish, background, _SHRINKAGE), background) < 0.5
    return _discriminant(fish, background[is_background], _SHRINKAGE)


def fit_site_probe(labelled: Sequence[Example], encoder: Encoder) -> Variables:
    """Returns the teacher's layer for `LIKENESS`. With too few fish it always gives 0."""
    width, middles = encoder.module.width, []
    for scene, features in labelled:
        centres = (scene.boxes[:, 1::-1] + scene.boxes[:, :1:-1] / 2) / scene.size
        rows, columns = (centres.clip(0, 0.999) * features.shape[:2]).astype(int).T
        middles += list(features[rows, columns, -width:])
    if len(middles) < _MIN_FISH:
        return {"kernel": np.zeros((width, 1), np.float32), "bias": np.zeros(1, np.float32)}
    patches, cover = _patches(labelled[:: len(labelled) // 100 + 1], encoder)
    fish = np.mean(middles, 0, np.float32)
    probe = _discriminant(fish, patches[cover == cover.min()], _SITE_SHRINKAGE)
    return probe | {"bias": probe["bias"] - _USUAL_LIKENESS}


def apply_probe(probe: Variables, features: Float[np.ndarray, "*n c"]) -> Float[np.ndarray, "*n"]:
    last_block = features[..., -len(probe["kernel"]) :].astype(np.float32)
    return np.einsum("...c,c->...", last_block, probe["kernel"][:, 0]) + probe["bias"]
