"""Pure image operations.

Each takes one image, height x width x channels, as uint8 or as float in [0, 1], and returns the
same dtype. Points are (x, y) in pixels, with (0, 0) at the centre of the top-left pixel. `jax.jit`
and `jax.vmap` work on all of them, and `jax.grad` on floats.
"""

from fishjax.ops.affine import affine_matrix, affine_points, affine_warp
from fishjax.ops.boxes import mask_box
from fishjax.ops.filters import gaussian_blur
from fishjax.ops.histograms import match_histograms
from fishjax.ops.pixels import to_dtype, to_float
from fishjax.ops.sampling import pixel_grid, sample_bilinear
from fishjax.ops.tps import Spline, tps_apply, tps_solve, tps_warp, tps_warp_points

__all__ = [
    "Spline",
    "affine_matrix",
    "affine_points",
    "affine_warp",
    "gaussian_blur",
    "mask_box",
    "match_histograms",
    "pixel_grid",
    "sample_bilinear",
    "to_dtype",
    "to_float",
    "tps_apply",
    "tps_solve",
    "tps_warp",
    "tps_warp_points",
]
