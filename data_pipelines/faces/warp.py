"""Similarity transforms, and resampling through them without aliasing.

Coordinates are continuous: pixel (0, 0) covers [0, 1) x [0, 1), so a flip is `width - x`.
"""

import cv2
import numpy as np


def similarity(
    anchor: np.ndarray, direction: np.ndarray, scale: float, destination: tuple[float, float]
) -> np.ndarray:
    """The [2, 3] transform that levels `direction` and puts `anchor` at `destination`."""
    cos, sin = direction[:2] / np.hypot(*direction[:2])
    linear = scale * np.array([[cos, sin], [-sin, cos]], np.float64)
    return np.column_stack([linear, destination - linear @ anchor[:2]])


def move_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return points[:, :2] @ transform[:, :2].T + transform[:, 2:].T


def halve(image: np.ndarray) -> np.ndarray:
    """Average 2x2 blocks, which OpenCV does ten times faster than any other area resize."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(
        image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
    )


def warp(image: np.ndarray, transform: np.ndarray, size: int) -> np.ndarray:
    """The size x size picture that `transform` maps `image` to. Edge pixels fill the rest."""
    image, transform = _needed_part(image, transform, size)
    while _scale(transform) <= 0.5 and min(image.shape[:2]) > 1:
        image, transform = halve(image), transform * [[2, 2, 1]]
    if _scale(transform) < 1:
        # Widens a pixel's blur from that of the source to that of the output.
        sigma = 0.45 * np.sqrt(_scale(transform) ** -2 - 1)
        image = cv2.GaussianBlur(image, (5, 5), max(sigma, 0.01))
    # OpenCV's coordinates are those of pixel centres.
    centred = np.column_stack([transform[:, :2], transform @ [0.5, 0.5, 1] - 0.5])
    return cv2.warpAffine(image, centred, (size, size), borderMode=cv2.BORDER_REPLICATE)


def _scale(transform: np.ndarray) -> float:
    return float(np.hypot(*transform[0, :2]))


def _needed_part(
    image: np.ndarray, transform: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cut away what the output won't show, so that the cost follows the face and not the frame."""
    margin = 4  # output pixels, for the blur
    low, high = -margin, size + margin
    corners = np.array([[low, low], [low, high], [high, low], [high, high]])
    reach = move_points(corners, cv2.invertAffineTransform(transform))
    limit = np.array(image.shape[1::-1])
    left, top = np.clip(np.floor(reach.min(0)) - 1, 0, limit - 1).astype(int)
    right, bottom = np.clip(np.ceil(reach.max(0)) + 1, 1, limit).astype(int)
    shifted = np.column_stack([transform[:, :2], transform @ [left, top, 1]])
    return image[top:bottom, left:right], shifted
