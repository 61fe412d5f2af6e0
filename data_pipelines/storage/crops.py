"""An aligned crop as the JPEG that is stored, and back."""

import cv2
import numpy as np

from data_pipelines.faces.geometry import CROP_SIZE

JPEG_QUALITY = 92
_REDUCED_READS = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}


def encode_crop(rgb: np.ndarray) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def decode_crop(jpeg: bytes, side: int) -> np.ndarray:
    """Returns uint8 RGB, [side, side, 3]."""
    # JPEG decodes at a half or a quarter of its size for less than the full price.
    reduction = max((factor for factor in _REDUCED_READS if side * factor <= CROP_SIZE), default=1)
    decoded = cv2.imdecode(np.frombuffer(jpeg, np.uint8), _REDUCED_READS[reduction])
    assert decoded is not None  # the record's checksum held
    if len(decoded) != side:
        decoded = cv2.resize(decoded, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)
