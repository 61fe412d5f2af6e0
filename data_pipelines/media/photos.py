"""Decode a photo with Pillow, which refuses a truncated file where OpenCV would fill it in."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from data_pipelines.media.errors import MAX_PIXELS, TooLarge, Unreadable

# Pillow's own limit is below what phone cameras take. It only warns up to twice the limit.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

# Left to itself Pillow tries every format, and one of them starts Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "PPM", "GIF")
UPRIGHT_FROM_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_photo(path: Path, content: bytes | None = None) -> np.ndarray:
    """Upright uint8 RGB [height, width, 3]. With `content`, `path` only names it in errors."""
    with path.open("rb") if content is None else io.BytesIO(content) as file:
        try:
            with Image.open(file, formats=FORMATS) as photo:
                if photo.width * photo.height > MAX_PIXELS:
                    raise TooLarge(path)
                return _rgb(_upright(photo))
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise TooLarge(path) from None
        except (OSError, SyntaxError, TypeError, ValueError, struct.error) as error:
            raise Unreadable(
                f"{path}: damaged, or in a format that can't be read; save it again as JPEG or PNG"
            ) from error


def _upright(photo: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the EXIF, and fails on tags of an unusual type."""
    photo.load()  # a TIFF turns itself here, and drops its tag
    turn = UPRIGHT_FROM_ORIENTATION.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    return photo if turn is None else photo.transpose(turn)


def _rgb(photo: Image.Image) -> np.ndarray:
    if photo.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip to white
        photo = Image.fromarray((np.asarray(photo).clip(0, 65535) >> 8).astype(np.uint8))
    photo.info.pop("transparency", None)  # alpha is ignored; Pillow warns of this kind
    return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
