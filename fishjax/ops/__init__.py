"""Pure image operations.

An image is height x width x channels, as uint8 or as float in [0, 1], and a resulting image has the
same dtype. Points are (x, y) in pixels, with (0, 0) at the centre of the top-left pixel. Boxes are
(x, y, width, height), measured from that pixel's top-left corner. Every operation works under
`jax.jit` and `jax.vmap`, and on floats under `jax.grad`. The first call at each size compiles.

Warping (Jelea 2024, equations 1 to 3)
    tps_warp, tps_warp_points, tps_solve, tps_apply
    affine_matrix, affine_warp, affine_points, sample_bilinear, pixel_grid
Colour (Jelea 2024, equation 4)
    match_histograms
Underwater enhancement
    balance (the default), retina_enhance (Chen 2022), ssr, msr, msrcr, stretch
    enhance_frame for video, and enhance_batch; both take a name from `ENHANCERS`
Boxes
    mask_box, box_iou, box_centres, clip_boxes, encode_boxes, decode_boxes, nms, roi_align
Pixels
    gaussian_blur, to_float, to_dtype

This warps each of eight images differently, and gives it the colours of its neighbour:

>>> import jax, numpy as np
>>> images = np.random.default_rng(0).integers(0, 256, (8, 48, 64, 3), np.uint8)
>>> source = np.array([[0, 0], [63, 0], [0, 47], [63, 47], [32, 24]])
>>> targets = source + 3 * jax.random.normal(jax.random.key(0), (8, 5, 2))
>>> def augment(image, target, reference):
...     return match_histograms(tps_warp(image, source, target), reference)
>>> jax.jit(jax.vmap(augment))(images, targets, np.roll(images, 1, 0)).shape
(8, 48, 64, 3)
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
