"""Decode a photo with Pillow, which refuses a truncated file where OpenCV would fill it in."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from data_pipelines.media.errors import MAX_PIXELS, TooLarge, Unreadable

# Pillow's own limit is below what phone cameras take. It only warns up to twice the limit.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

# Left to itself Pillow tries every format, and one of them starts Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "PPM", "GIF", "HEIF")
# The further pictures in a phone's JPEG or HEIC are previews and maps, and no pages.
PAGED_SUFFIXES = frozenset({".tif", ".tiff", ".png", ".apng", ".webp", ".avif"})
PAGED_FORMATS = ("TIFF", "PNG", "WEBP", "AVIF", "GIF")
UNTIMED_PAGE_MILLISECONDS = 1000
SENSOR_BITS = (8, 10, 12, 14, 16, 24, 32)
UPRIGHT_FROM_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_NEW_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101  # a TIFF's tag, and its bits


def read_photo(path: Path, content: bytes | None = None) -> np.ndarray:
    """Upright uint8 RGB [height, width, 3]. With `content`, `path` only names it in errors."""
    with _opened(path, content) as (file, photo):
        return photo_pixels(photo, file)


def photo_pixels(photo: Image.Image, file: BinaryIO | None = None) -> np.ndarray:
    """Returns an open picture as `read_photo` would. Deep colour needs its `file`."""
    samples = _samples(photo, file)
    return samples if samples.dtype == np.uint8 else in_8_bits(samples, white_of(samples))


def has_pages(path: Path) -> bool:
    """Tells whether a file is a stack or an animation. A broken one is reported when it is read."""
    if path.suffix.lower() not in PAGED_SUFFIXES:
        return False
    try:
        with _opened(path) as (_, photo):
            return any(number == 2 for number, _ in enumerate(_pages(photo), 1))
    except (Unreadable, OSError):
        return False


def read_pages(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Yields each page's seconds from the first, and its pixels as `read_photo` gives them."""
    with _opened(path) as (file, photo):
        milliseconds, white = 0, None
        for page in _pages(photo):
            if (samples := _samples(page, file)).dtype != np.uint8:
                white = white or _white_of_all_pages(path)  # or a dark page would be brightened
                samples = in_8_bits(samples, white)
            yield milliseconds / 1000, samples
            milliseconds += page.info.get("duration") or UNTIMED_PAGE_MILLISECONDS


def page_times(path: Path) -> list[float]:
    return [seconds for seconds, _ in read_pages(path)]


@contextmanager
def _opened(path: Path, content: bytes | None = None) -> Iterator[tuple[BinaryIO, Image.Image]]:
    with path.open("rb") if content is None else io.BytesIO(content) as file:
        try:
            with Image.open(file, formats=FORMATS) as photo:
                yield file, photo
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise TooLarge(path) from None
        except (
            EOFError,
            OSError,
            RuntimeError,
            SyntaxError,
            TypeError,
            ValueError,
            struct.error,
        ) as error:
            raise Unreadable(
                f"{path}: damaged, or in a format that can't be read; save it again as JPEG or PNG"
            ) from error


def _pages(photo: Image.Image) -> Iterator[Image.Image]:
    """Moves `photo` to each page in turn, passing over previews."""
    count = getattr(photo, "n_frames", 1) if photo.format in PAGED_FORMATS else 1
    for index in range(count > 1 and bool(photo.info.get("default_image")), count):
        photo.seek(index)
        if not getattr(photo, "tag_v2", {}).get(_NEW_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
            yield photo


def _samples(photo: Image.Image, file: BinaryIO | None) -> np.ndarray:
    """Returns upright uint8 RGB or, if the file's are deeper, its own grey or RGB values."""
    if photo.width * photo.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    upright = _upright(photo)
    if upright.mode.startswith(("I", "F")):  # Pillow's conversion would clip these to white
        return np.nan_to_num(np.asarray(upright), posinf=0, neginf=0)
    if upright.mode != "RGB":
        upright = upright.copy()
        upright.info.pop("transparency", None)  # alpha is ignored; Pillow warns of this kind
        upright = upright.convert("RGB")
    rgb = np.asarray(upright)
    # Of 16-bit colour Pillow keeps the high byte, where a 12-bit camera leaves almost nothing.
    if file and photo.format in ("TIFF", "PNG", "PPM") and rgb.max() < 64:
        deep = _deep_colour(file, photo.tell())
        if deep is not None and deep.dtype == np.uint16 and deep.shape == rgb.shape:
            return deep
    return rgb


def _upright(photo: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the EXIF, and fails on tags of an unusual type."""
    photo.load()  # a TIFF turns itself here, and drops its tag
    turn = UPRIGHT_FROM_ORIENTATION.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    return photo if turn is None else photo.transpose(turn)


def _deep_colour(file: BinaryIO, page: int) -> np.ndarray | None:
    if isinstance(file, io.BytesIO):
        content = np.frombuffer(file.getvalue(), np.uint8)
    else:  # a stack may be larger than the memory
        content = np.memmap(file, np.uint8, "r")
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    _, pages = cv2.imdecodemulti(content, flags, range=(page, page + 1))
    return pages[0][..., ::-1] if pages else None


def white_of(samples: np.ndarray) -> int:
    """Returns the top of the smallest usual range that holds the values. Files don't state it."""
    if samples.dtype.kind != "f":
        return next(2**bits - 1 for bits in SENSOR_BITS if int(samples.max()) < 2**bits)
    whites = [1, *(2**bits - 1 for bits in SENSOR_BITS)]
    # Resampling and sharpening leave some floats above white.
    return next((white for white in whites if float(samples.max()) <= 1.5 * white), whites[-1])


def _white_of_all_pages(path: Path) -> int:
    with _opened(path) as (file, photo):
        pages = (_samples(page, file) for page in _pages(photo))
        # An 8-bit page among deep colour ones is one whose high bytes were bright.
        return max(65535 if page.dtype == np.uint8 else white_of(page) for page in pages)


def in_8_bits(samples: np.ndarray, white: int) -> np.ndarray:
    levels = np.rint(samples * 255.0) if white == 1 else samples // float((white + 1) // 256)
    image = levels.clip(0, 255).astype(np.uint8)
    return image if image.ndim == 3 else np.dstack([image] * 3)
