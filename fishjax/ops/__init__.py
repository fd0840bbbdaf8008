"""Pure image operations.

Each takes one image, height x width x channels, as uint8 or as float in [0, 1], and returns the
same dtype. Points are (x, y) in pixels, with (0, 0) at the centre of the top-left pixel. Boxes are
(x, y, width, height) from that pixel's corner. `jax.jit` and `jax.vmap` work on all of them, and
`jax.grad` on floats.
"""

from fishjax.ops.affine import affine_matrix, affine_points, affine_warp
from fishjax.ops.boxes import (
    box_centres,
    box_iou,
    clip_boxes,
    decode_boxes,
    encode_boxes,
    mask_box,
    nms,
    roi_align,
)
from fishjax.ops.enhancers import ENHANCERS, enhance_batch, enhance_frame
from fishjax.ops.filters import gaussian_blur
from fishjax.ops.histograms import match_histograms
from fishjax.ops.levels import balance, stretch
from fishjax.ops.pixels import to_dtype, to_float
from fishjax.ops.retina import retina_enhance
from fishjax.ops.retinex import msr, msrcr, ssr
from fishjax.ops.sampling import pixel_grid, sample_bilinear
from fishjax.ops.tps import Spline, tps_apply, tps_solve, tps_warp, tps_warp_points

__all__ = [
    "ENHANCERS",
    "Spline",
    "affine_matrix",
    "affine_points",
    "affine_warp",
    "balance",
    "box_centres",
    "box_iou",
    "clip_boxes",
    "decode_boxes",
    "encode_boxes",
    "enhance_batch",
    "enhance_frame",
    "gaussian_blur",
    "mask_box",
    "match_histograms",
    "msr",
    "msrcr",
    "nms",
    "pixel_grid",
    "retina_enhance",
    "roi_align",
    "sample_bilinear",
    "ssr",
    "stretch",
    "to_dtype",
    "to_float",
    "tps_apply",
    "tps_solve",
    "tps_warp",
    "tps_warp_points",
]
