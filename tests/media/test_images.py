import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from fishjax import InputError
from fishjax.data.cutouts import read_cutouts
from fishjax.media import images
from fishjax.media.files import IMAGE_SUFFIXES

MASK = np.zeros((24, 40), bool)
MASK[4:12, 8:24] = True
GREY = np.uint8(np.where(MASK, 200, 60))
RGB = np.dstack([GREY] * 3)


def saved(picture, kind="PNG", **options):
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def paletted(indices, colours):
    picture = Image.fromarray(np.uint8(indices))
    picture.putpalette(colours)
    return picture


def rotated(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(
        np.rot90(RGB), kind, exif=exif.tobytes(), **({} if kind == "TIFF" else {"quality": 100})
    )


PICTURES = {
    "bmp": saved(RGB, "BMP"),
    "tiff": saved(RGB, "TIFF"),
    "webp": saved(RGB, "WEBP", lossless=True),
    "grey": saved(GREY),
    "16-bit grey": saved(np.uint16(GREY) * 257),
    "16-bit tiff": cv2.imencode(".tif", np.uint16(RGB) * 257)[1].tobytes(),
    "palette": saved(paletted(MASK, [60] * 3 + [200] * 3)),
    "alpha": saved(np.dstack([RGB, np.full_like(GREY, 255)])),
    **{f"turned {kind}": rotated(kind) for kind in ("JPEG", "PNG", "TIFF", "HEIF")},
}
MASKS = {
    "0/1": saved(np.uint8(MASK)),
    "0/255": saved(np.uint8(MASK) * 255),
    "1-bit": saved(MASK),
    "16-bit ids": saved(np.uint16(MASK * np.arange(40) * 32)),
    "rgb": saved(np.uint8(MASK[..., None] * [0, 0, 1])),
    "palette": saved(paletted(MASK, [0, 0, 0, 128, 0, 0])),
    "palette, white first": saved(paletted(~MASK, [255, 255, 255, 0, 0, 0])),
    "palette with no black": saved(paletted(MASK, [68, 1, 84, 253, 231, 36])),
    "opaque rgba": saved(np.uint8(MASK[..., None] * [255, 255, 255, 0] + [0, 0, 0, 255])),
    "black on transparent": saved(np.uint8(MASK[..., None] * [0, 0, 0, 255])),
    "jpeg": saved(np.uint8(MASK) * 255, "JPEG"),
}


@pytest.mark.parametrize("content", PICTURES.values(), ids=PICTURES)
def test_every_way_of_saving_gives_the_clean_picture(content):
    np.testing.assert_allclose(images.decode_image(content, "x"), np.int32(RGB), atol=2)
    assert images.image_size(content, "x") == (24, 40)


@pytest.mark.parametrize("content", MASKS.values(), ids=MASKS)
def test_every_way_of_saving_gives_the_same_mask(content):
    np.testing.assert_array_equal(images.decode_mask(content, "x"), MASK)


def test_an_empty_jpeg_mask_is_empty():
    assert not images.decode_mask(saved(np.zeros_like(GREY), "JPEG"), "x").any()


@pytest.mark.parametrize(
    "content", [b"", b"text", saved(RGB, "JPEG")[:-30], saved(RGB)[:-40], saved(RGB, "HEIF")[:-20]]
)
def test_a_damaged_picture_is_named(content):
    with pytest.raises(InputError, match=r"reef\.jpg .*damaged"):
        images.decode_image(content, "reef.jpg", longest=8)


@pytest.mark.parametrize("side", [13_000, 30_000])
def test_a_huge_picture_is_refused_from_its_header(side):
    png = saved(GREY)
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(InputError, match="limit of 160 megapixels"):
        images.decode_image(
            png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], "x"
        )


@pytest.mark.parametrize("suffix", [*IMAGE_SUFFIXES, ".JPG", ".HEIC"])
def test_every_format_that_is_found_can_be_written_and_read(suffix):
    colour = np.uint8(RGB * [1, 0.9, 0.8])
    decoded = images.decode_image(images.encode_image(colour, suffix), suffix, longest=64)
    assert np.abs(np.int32(decoded) - colour).mean() < 3


def test_a_cutout_is_trimmed_and_keeps_its_shape_and_colour(tmp_path):
    (tmp_path / "a.png").write_bytes(saved(np.dstack([RGB, np.uint8(MASK) * 255])))
    (fish,) = read_cutouts(tmp_path)
    assert cv2.boundingRect(fish[..., 3]) == (16, 72, 224, 112)
    assert (fish[fish[..., 3] > 0] == (200, 200, 200, 255)).all()


@pytest.mark.parametrize(
    ("pixels", "cause"), [(RGB, "no alpha"), (np.dstack([RGB, 0 * GREY]), "wholly transparent")]
)
def test_a_useless_cutout_is_named(tmp_path, pixels, cause):
    (tmp_path / "cod.png").write_bytes(saved(pixels))
    with pytest.raises(InputError, match=rf"cod\.png .*{cause}"):
        read_cutouts(tmp_path)
