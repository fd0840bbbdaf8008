import av
import numpy as np
import pytest

from fishjax.media import video
from tests.helpers import picture, record

SCENE = picture(0, (96, 128, 3))


def reread(path, frame, prepare):
    """The frame, after lossless encoding in a stream that `prepare` has tagged."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"})
        stream.cctx.height, stream.cctx.width = frame.height, frame.width
        stream.cctx.pix_fmt = frame.format.name
        prepare(stream)
        container.mux([*stream.encode(frame), *stream.encode()])
    (decoded,) = video.read_frames(path)
    return decoded


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_display_matrix_rotates_and_mirrors(tmp_path, turns, mirrored):
    frame = av.VideoFrame.from_ndarray(SCENE, "rgb24").reformat(format="yuv444p")
    decoded = reread(
        tmp_path / "a.mp4", frame, lambda s: s.set_display_rotation(90 * turns, hflip=mirrored)
    )
    expected = np.rot90(SCENE, turns)[:, :: -1 if mirrored else 1]
    np.testing.assert_allclose(decoded.image(), np.int32(expected), atol=3)
    assert decoded.size == expected.shape[:2]
    assert decoded.image(64).shape[:2] == tuple(side // 2 for side in decoded.size)


@pytest.mark.parametrize(
    ("size", "tag", "matrix"),
    [
        ((720, 1280), 2, "ITU709"),
        ((1280, 720), 2, "ITU709"),
        ((540, 960), 2, "ITU601"),
        ((720, 1280), 6, "ITU601"),
    ],
)
def test_only_untagged_hd_is_taken_for_bt709(tmp_path, size, tag, matrix):
    green = np.full((*size, 3), (30, 200, 60), np.uint8)
    frame = av.VideoFrame.from_ndarray(green, "rgb24")
    frame = frame.reformat(format="yuv420p", dst_colorspace=matrix)
    frame.colorspace = tag
    decoded = reread(tmp_path / "a.mp4", frame, lambda s: setattr(s.cctx, "colorspace", tag))
    for longest in (64, 2000):
        np.testing.assert_allclose(decoded.image(longest)[9, 9], (30, 200, 60), atol=4)


# The signals for black, an 18% grey card, reference white and 1,000 nits, from ITU-R BT.2408.
@pytest.mark.parametrize(("transfer", "signals"), [(16, (0, 38, 58, 75)), (18, (0, 38, 75, 100))])
def test_hdr_is_tone_mapped(tmp_path, transfer, signals):
    pixels = np.full((32, 128, 3), np.repeat(signals, 32)[:, None] * 655, np.uint16)
    frame = av.VideoFrame.from_ndarray(pixels, "rgb48le").reformat(format="yuv420p10le")

    def tag(stream):
        stream.cctx.color_trc, stream.cctx.color_primaries, stream.cctx.colorspace = transfer, 9, 9

    black, grey, white, highlight = reread(tmp_path / "a.mp4", frame, tag).image()[9, 16::32]
    np.testing.assert_allclose(grey, 255 * (26 / 203) ** (1 / 2.4), atol=4)
    assert black.max() < 3 and 220 < white.min() < highlight.min() < 255


def test_interlacing_is_removed_from_motion_and_still_detail_is_kept(tmp_path):
    fields = np.full((12, 96, 128, 3), 40, np.uint8)
    for number, field in enumerate(fields):
        field[8:40, 8 * number : 8 * number + 24] = 220
    fields[:, 60:90] = SCENE[60:90, :, :1]
    frames = fields[::2].copy()
    frames[:, 1::2] = fields[1::2, 1::2]
    path = record(tmp_path / "a.MTS", frames, flags="+ildct+ilme")

    def combing(image):
        return np.abs(np.diff(np.int32(image[12:36]), axis=0)).mean()

    for decoded in video.read_frames(path):
        woven = decoded.frame.to_ndarray(format="rgb24")
        assert combing(decoded.image()) < combing(woven) / 5
        assert np.abs(np.int32(decoded.image()) - woven)[62:88].mean() < 3
