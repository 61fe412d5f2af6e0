"""Augmentation on the host, where there is a JPEG codec: another camera's picture of a crop."""

from typing import Any

import cv2
import numpy as np

_MOST_ROLL, _MOST_ZOOM, _MOST_STRETCH, _MOST_GAMMA = 7, 0.08, 0.06, 0.5  # degrees; logarithms
_CROP_SIDES = 40, 110  # in a camera's own pixels; the face is three quarters of that
_JPEG_QUALITIES = 25, 90
_DIMMEST = 0.2


def vary_camera(crop: Any, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns an RGB crop seen otherwise, and the [2, 3] transform of its points, in its sides."""
    side, transform = len(crop), np.eye(2, 3)
    if rng.random() < 0.6:  # interpolating softens a picture, so some are left as they are
        roll, zoom, stretch = rng.uniform(-1, 1, 3) * (_MOST_ROLL, _MOST_ZOOM, _MOST_STRETCH)
        linear = cv2.getRotationMatrix2D((0, 0), roll, np.exp(zoom))[:, :2] * [
            [np.exp(stretch)],
            [1],
        ]
        transform = np.column_stack([linear, 0.5 - linear.sum(axis=1) / 2])
        in_pixels = transform * [[1, 1, side - 1]]
        crop = cv2.warpAffine(crop, in_pixels, (side, side), borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.2:
        crop = cv2.cvtColor(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    gain = rng.uniform(_DIMMEST, 1) if rng.random() < 0.25 else 1
    curve = 255 * gain * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-_MOST_GAMMA, _MOST_GAMMA))
    crop = cv2.LUT(crop, curve.round().astype(np.uint8))
    if rng.random() < 0.3:
        coarse = min(int(rng.uniform(*_CROP_SIDES)), side)
        crop = cv2.resize(crop, (coarse, coarse), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.5:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(*_JPEG_QUALITIES))]
            crop = cv2.imdecode(cv2.imencode(".jpg", crop, quality)[1], cv2.IMREAD_COLOR)
        crop = cv2.resize(crop, (side, side))
    return crop, transform
