"""Frames that show their own number beside a drawn face, in a code that survives alignment.

Twelve patches flank the face. Their red and blue carry 24 bits: the frame's number, and a tag for
the recording that it is from.
"""

import functools
import io
import zlib
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image

SIZE = 256
NUMBER_BITS, TAG_BITS = 13, 11
PATCHES = [(left, top) for left in (0, SIZE - 36) for top in range(2, 252, 42)]


@functools.cache
def face():
    """Just lifelike enough for both face models, and placed about as the aligner would place it."""
    image = np.full((SIZE, SIZE, 3), 110, np.uint8)

    def oval(x, y, width, height, colour):
        cv2.ellipse(image, (x, y), (width, height), 0, 0, 360, colour, -1, cv2.LINE_AA)

    oval(128, 240, 55, 60, (180, 135, 110))
    oval(128, 75, 91, 100, (55, 40, 30))
    oval(128, 118, 86, 116, (220, 172, 142))
    for side in (-1, 1):
        oval(128 + side * 41, 87, 26, 15, (190, 140, 115))
        oval(128 + side * 11, 122, 4, 26, (198, 148, 122))
    oval(128, 150, 20, 7, (185, 130, 108))
    image = cv2.GaussianBlur(image, (0, 0), 3)
    for side in (-1, 1):
        oval(128 + side * 43, 66, 25, 4, (70, 50, 40))
        oval(128 + side * 41, 89, 19, 8, (70, 50, 40))
        oval(128 + side * 41, 91, 17, 6, (235, 230, 225))
        oval(128 + side * 41, 90, 8, 7, (60, 40, 30))
        oval(128 + side * 10, 150, 5, 3, (100, 60, 50))
    oval(128, 184, 32, 10, (180, 100, 95))
    oval(128, 183, 32, 1, (100, 45, 45))
    return cv2.GaussianBlur(image, (0, 0), 1)


def tag(recording):
    return zlib.crc32(recording.encode()) % 2**TAG_BITS


def numbered_frame(number, recording=""):
    image = face().copy()
    code = tag(recording) << NUMBER_BITS | number
    for place, (left, top) in enumerate(PATCHES):
        red, blue = (code >> 2 * place) & 1, (code >> 2 * place + 1) & 1
        image[top : top + 42, left : left + 36] = (40 + 170 * red, 110, 40 + 170 * blue)
    return image


def shown(picture):
    """The (number, tag) of a numbered frame or its crop, given as an array or as JPEG bytes."""
    image = decode(picture) if isinstance(picture, bytes) else picture
    code = 0
    for place, (left, top) in enumerate(PATCHES):
        red, _, blue = image[top + 21, left + 18] > 125
        code |= int(red) << 2 * place | int(blue) << 2 * place + 1
    return code % 2**NUMBER_BITS, code >> NUMBER_BITS


def decode(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)))


def in_a_scene(image):
    """Smaller and off centre, so that a frame stored without alignment shows no number."""
    small = cv2.resize(image, (160, 160), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(small, 16, 48, 72, 24, cv2.BORDER_REPLICATE)


def encode(image, kind="JPEG"):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, kind, quality=90)
    return buffer.getvalue()


def write(path, content):
    """Write text, bytes or an image, with the folders above it."""
    if isinstance(content, np.ndarray):
        content = encode(content, "PNG" if path.suffix == ".png" else "JPEG")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_video(
    path, images, rate=20, milliseconds=None, rotation=0, pixel_aspect=1, codec="mpeg4"
):
    """With B-frames, so that frames are stored in another order than they are shown."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options={"bf": "2", "qmax": "3"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation:
            stream.set_display_rotation(rotation)
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts = milliseconds[index] if milliseconds else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
