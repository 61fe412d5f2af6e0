"""Similarity transforms, and resampling through them without aliasing.

Coordinates are continuous: pixel (0, 0) covers [0, 1) x [0, 1), so a flip is `width - x`.
A transform's six numbers are handled as floats: NumPy would hold the interpreter lock for longer.
"""

import math

import cv2
import numpy as np


def similarity(
    anchor: np.ndarray, direction: np.ndarray, scale: float, destination: tuple[float, float]
) -> np.ndarray:
    """The [2, 3] transform that levels `direction` and puts `anchor` at `destination`."""
    (x, y), (across, down) = anchor[:2].tolist(), direction[:2].tolist()
    length = math.hypot(across, down)
    cos, sin = scale * across / length, scale * down / length
    left, top = destination[0] - cos * x - sin * y, destination[1] + sin * x - cos * y
    return np.array([[cos, sin, left], [-sin, cos, top]])


def move_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Each coordinate of the result is contiguous, which makes its extent ten times as quick."""
    return (transform[:, :2] @ points[:, :2].T + transform[:, 2:]).T


def halve(image: np.ndarray) -> np.ndarray:
    """Average 2x2 blocks, which OpenCV does ten times faster than any other area resize."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(
        image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
    )


def warp(image: np.ndarray, transform: np.ndarray, size: int) -> np.ndarray:
    """The size x size picture that `transform` maps `image` to. Edge pixels fill the rest."""
    image, transform = _needed_part(image, transform, size)
    scale = math.hypot(*transform[0, :2].tolist())
    while scale <= 0.5 and min(image.shape[:2]) > 1:
        image, transform, scale = halve(image), transform * [[2, 2, 1]], 2 * scale
    if scale < 1:
        # Widens a pixel's blur from that of the source to that of the output.
        sigma = 0.45 * math.sqrt(scale**-2 - 1)
        image = cv2.GaussianBlur(image, (5, 5), max(sigma, 0.01))
    # OpenCV's coordinates are those of pixel centres.
    centred = np.array([(a, b, shift + (a + b - 1) / 2) for a, b, shift in transform.tolist()])
    return cv2.warpAffine(image, centred, (size, size), borderMode=cv2.BORDER_REPLICATE)


def _needed_part(
    image: np.ndarray, transform: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cut away what the output won't show, so that the cost follows the face and not the frame."""
    half = size / 2 + 4  # output pixels, with a margin for the blur
    spans = []
    for (a, b, shift), limit in zip(
        cv2.invertAffineTransform(transform).tolist(), image.shape[1::-1], strict=True
    ):
        middle, reach = (a + b) * size / 2 + shift, (abs(a) + abs(b)) * half
        low, high = math.floor(middle - reach) - 1, math.ceil(middle + reach) + 1
        spans.append((min(max(low, 0), limit - 1), min(max(high, 1), limit)))
    (left, right), (top, bottom) = spans
    shifted = [(a, b, shift + a * left + b * top) for a, b, shift in transform.tolist()]
    return image[top:bottom, left:right], np.array(shifted)
