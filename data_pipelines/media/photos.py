"""Decode a photo with Pillow, which refuses a truncated file where OpenCV would fill it in."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from data_pipelines.media.errors import MAX_PIXELS, TooLarge, Unreadable

# Pillow's own limit is below what phone cameras take. It only warns up to twice the limit.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

# Left to itself Pillow tries every format, and one of them starts Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "PPM", "GIF")


def read_photo(path: Path, content: bytes | None = None) -> np.ndarray:
    """Upright uint8 RGB [height, width, 3]. With `content`, `path` only names it in errors."""
    with path.open("rb") if content is None else io.BytesIO(content) as file:
        try:
            with Image.open(file, formats=FORMATS) as photo:
                if photo.width * photo.height > MAX_PIXELS:
                    raise TooLarge(path)
                ImageOps.exif_transpose(photo, in_place=True)
                return _rgb(photo)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise TooLarge(path) from None
        except (OSError, SyntaxError, ValueError) as error:
            raise Unreadable(
                f"{path}: damaged, or in a format that can't be read; save it again as JPEG or PNG"
            ) from error


def _rgb(photo: Image.Image) -> np.ndarray:
    if photo.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip to white
        photo = Image.fromarray((np.asarray(photo).clip(0, 65535) >> 8).astype(np.uint8))
    photo.info.pop("transparency", None)  # alpha is ignored; Pillow warns of this kind
    return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
