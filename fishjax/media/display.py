"""Turning a decoded video frame into the RGB picture that a player shows."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import ColorTrc
from jaxtyping import Float, UInt16

from fishjax.media.images import Rgb

_UNTAGGED = 2  # FFmpeg's AVCOL_SPC_UNSPECIFIED.
_PQ, _HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_WHITE_NITS = 203  # HDR reference white, from ITU-R BT.2408.
_KNEE = 0.5  # Light up to this share of reference white is not compressed.
_BT2020_TO_BT709 = np.array(  # The inverse of ITU-R BT.2087's matrix.
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def deinterlace(frames: Sequence[av.VideoFrame]) -> av.VideoFrame:
    """The middle of three consecutive frames, deinterlaced by FFmpeg's yadif."""
    middle = frames[1]
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(template=middle, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
    for frame in frames:  # Joined chapters may differ in size.
        is_alike = (frame.width, frame.height, frame.format.name) == (
            middle.width,
            middle.height,
            middle.format.name,
        )
        graph.vpush(frame if is_alike else middle)
    graph.vpull()
    return graph.vpull()


def _display_light(signal: Float[np.ndarray, "h w 3"], transfer: int) -> np.ndarray:
    """Light in nits, by the PQ or HLG transfer function of ITU-R BT.2100, tables 4 and 5."""
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        return 10_000 * ratio ** (1 / 0.1593017578125)
    logarithmic = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, logarithmic)
    luminance = cv2.transform(scene, np.array([[0.2627, 0.6780, 0.0593]]))
    return 1000 * luminance[..., None] ** 0.2 * scene


def _tone_map(pixels: UInt16[np.ndarray, "h w 3"], transfer: int) -> Rgb:
    """BT.709 pixels for HDR ones. Highlights are compressed by Reinhard's curve above a knee."""
    nits = _display_light(pixels / np.float32(65535), transfer)
    light = np.maximum(cv2.transform(nits, _BT2020_TO_BT709 / _WHITE_NITS), 0)
    peak = np.maximum(np.maximum.reduce(cv2.split(light)), _KNEE)[..., None]
    compressed = 1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)
    return cv2.convertScaleAbs((light * (compressed / peak)) ** (1 / 2.4), alpha=255)


def to_rgb(frame: av.VideoFrame, scale: float) -> Rgb:
    """The stored pixels as standard-range RGB, shrunk if `scale` is under 1."""
    options: dict[str, Any] = {}
    if scale < 1:
        width, height = (max(round(side * scale), 1) for side in (frame.width, frame.height))
        options = {"width": width, "height": height, "interpolation": "AREA"}
    if frame.color_trc in (_PQ, _HLG):
        return _tone_map(frame.to_ndarray(format="rgb48le", **options), frame.color_trc)
    is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) >= 720
    if is_hd and frame.colorspace == _UNTAGGED:
        options["src_colorspace"] = "ITU709"
    return frame.to_ndarray(format="rgb24", **options)


def orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether the display matrix transposes a frame, and then its step along rows and columns."""
    stored = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(stored, np.int32)[:5].tolist() if stored else (1, 0, 0, 0, 1)
    is_transposed = abs(b) > abs(a)
    down, across = (b, c) if is_transposed else (d, a)
    return is_transposed, -1 if down < 0 else 1, -1 if across < 0 else 1
