"""Decoding, resizing and writing pictures and masks."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from jaxtyping import Bool, Shaped, UInt8
from PIL import ExifTags, Image, ImageOps

from fishjax.errors import InputError
from fishjax.media.files import write_file

MAX_PIXELS = 160_000_000
_LOSSLESS_OPTIONS: dict[str, dict] = {
    "WEBP": {"lossless": True},
    "TIFF": {"compression": "tiff_lzw"},
}
Rgb = UInt8[np.ndarray, "h w 3"]
Mask = Bool[np.ndarray, "h w"]

pillow_heif.register_heif_opener(thumbnails=False)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # See MAX_PIXELS.


@contextlib.contextmanager
def open_image(content: bytes, name: object) -> Iterator[Image.Image]:
    """A Pillow image of at most `MAX_PIXELS`. Decoding errors become `InputError`s about `name`."""
    too_large = f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels."
    try:
        with Image.open(io.BytesIO(content)) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise InputError(too_large)
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name} is not a picture, or its start is damaged.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{name} is damaged: {error}") from error


def _orientation(picture: Image.Image) -> int:
    return picture.getexif().get(ExifTags.Base.Orientation, 1)


def orientation(content: bytes, name: object) -> int:
    """The EXIF code: 1 is upright, and from 5 to 8 the stored rows are the upright columns."""
    with open_image(content, name) as picture:
        return _orientation(picture)


def image_size(content: bytes, name: object) -> tuple[int, int]:
    """The upright (height, width)."""
    with open_image(content, name) as picture:
        # Pillow already gives a TIFF's upright size.
        transposed = _orientation(picture) in (5, 6, 7, 8) and picture.format != "TIFF"
        return picture.size if transposed else (picture.height, picture.width)


def decode_image(content: bytes, name: object, longest: int | None = None) -> Rgb:
    """An upright RGB picture. For speed, a JPEG may be reduced to no less than `longest` pixels."""
    with open_image(content, name) as picture:
        if longest:
            scale = min(longest / max(picture.size), 1)
            picture.draft(
                "RGB", (max(int(picture.width * scale), 1), max(int(picture.height * scale), 1))
            )
        upright = ImageOps.exif_transpose(picture)
        if upright.mode == "F":
            raise InputError(f"{name} holds floats of no known range. Save it with 8 or 16 bits.")
        if upright.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey.
            upright = Image.fromarray(
                cv2.convertScaleAbs(np.asarray(upright, np.float32), alpha=1 / 257)
            )
        upright.info.pop("transparency", None)
        return np.array(upright.convert("RGB"))


def decode_mask(content: bytes, name: object) -> Mask:
    """A mask that is true wherever the picture is not black: 1, 255, a colour or an instance id."""
    with open_image(content, name) as picture:
        upright = ImageOps.exif_transpose(picture)
        if picture.format == "JPEG":  # Compression leaves specks around each edge.
            levels = np.asarray(upright.convert("RGB")).max(-1)
            return levels > levels.max() // 2
        if picture.mode in ("1", "L", "F") or picture.mode.startswith("I"):
            return np.asarray(upright) != 0
        rgba = np.asarray(upright.convert("RGBA"))
        coloured, opaque = rgba[..., :3].any(-1), rgba[..., 3] > 0
        if picture.mode == "P" and opaque.all() and (coloured.all() or not coloured.any()):
            return np.asarray(upright) != 0  # The palette has no black, or only black.
        is_black_on_transparent = not opaque.all() and not (coloured & opaque).any()
        return opaque if is_black_on_transparent else opaque & coloured


def resize(image: Shaped[np.ndarray, "h w *c"], size: tuple[int, ...]) -> np.ndarray:
    """The image at `size`, (height, width): area-averaged if smaller, and bilinear if larger."""
    while image.shape[0] >= 2 * size[0] and image.shape[1] >= 2 * size[1]:
        if image.shape[0] % 2 or image.shape[1] % 2:
            break
        # OpenCV halves several times faster than it shrinks by any other factor.
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(
        image, size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )


def shrink(image: Shaped[np.ndarray, "h w *c"], longest: int) -> np.ndarray:
    """The same picture with no side over `longest`."""
    scale = min(longest / max(image.shape[:2]), 1)
    return resize(image, tuple(max(round(side * scale), 1) for side in image.shape[:2]))


def match_orientation(canvas: tuple[int, int], size: tuple[int, ...]) -> tuple[int, int]:
    """`canvas`, transposed if need be to be portrait or landscape as `size` is."""
    return canvas if (canvas[0] - canvas[1]) * (size[0] - size[1]) >= 0 else (canvas[1], canvas[0])


def fit_scale(size: tuple[int, ...], canvas: tuple[int, int]) -> float:
    """The scale at which a picture just fits a canvas of the same orientation."""
    return min(max(canvas) / max(size), min(canvas) / min(size))


def encode_image(image: np.ndarray, suffix: str, quality: int = 95) -> bytes:
    """An RGB or grey picture, or a mask as 0/255, in the format of `suffix`."""
    pixels = image.astype(np.uint8) * 255 if image.dtype == bool else image
    if suffix.lower() not in (".jpg", ".jpeg", ".png"):  # OpenCV is faster, but has fewer formats.
        stream, image_format = io.BytesIO(), Image.registered_extensions()[suffix.lower()]
        options = _LOSSLESS_OPTIONS.get(image_format, {"quality": quality})
        Image.fromarray(pixels).save(stream, image_format, **options)
        return stream.getvalue()
    flags = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels, flags)[
        1
    ].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    write_file(path, encode_image(image, path.suffix))
