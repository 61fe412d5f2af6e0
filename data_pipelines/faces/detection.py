"""Face boxes from YuNet, which finds faces of about 10 to 300 px in what it is given."""

from typing import NamedTuple

import cv2
import numpy as np

from data_pipelines.faces.model_files import YUNET, model_bytes
from data_pipelines.faces.warp import halve

# Longer sides to shrink a frame to. At the last, a 100 px face in a 4K frame is 33 px.
SEARCH_SIDES = (256, 640, 1280)
MIN_CONFIDENCE = 0.6


class Detection(NamedTuple):
    box: np.ndarray  # left, top, width, height in the frame's pixels
    eyes: np.ndarray  # [2, 2], the one on the picture's left first
    confidence: float


def search_sides(image: np.ndarray) -> list[int]:
    """From coarse to fine, never enlarging."""
    return sorted({min(side, max(image.shape[:2])) for side in SEARCH_SIDES})


class FaceDetector:
    """Not thread-safe: make one for each thread."""

    def __init__(self) -> None:
        self._weights = model_bytes(YUNET)
        # A change of input size doubles a call's time, so each search size has its own network.
        self._networks: dict[int, cv2.FaceDetectorYN] = {}

    def detect(self, image: np.ndarray, side: int) -> list[Detection]:
        """Faces in the RGB `image` when shrunk to a longer side of `side`, the largest first."""
        small, scale = _shrink(image, side)
        # YuNet misses faces that touch the frame's edge, as in other tools' tight crops.
        border = 16
        small = cv2.copyMakeBorder(small, border, border, border, border, cv2.BORDER_CONSTANT)
        network = self._network(side)
        network.setInputSize((small.shape[1], small.shape[0]))
        _, rows = network.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))
        detections = [
            Detection(
                box=(row[:4] - [border, border, 0, 0]) / scale,
                eyes=(row[4:8].reshape(2, 2) - border) / scale,
                confidence=float(row[14]),
            )
            for row in (() if rows is None else rows)
        ]
        return sorted(detections, key=lambda found: -found.box[2] * found.box[3])

    def _network(self, side: int) -> cv2.FaceDetectorYN:
        level = int(np.searchsorted(SEARCH_SIDES, side))
        if level not in self._networks:
            self._networks[level] = cv2.FaceDetectorYN.create(
                "onnx", self._weights, np.empty(0, np.uint8), (side, side), MIN_CONFIDENCE
            )
        return self._networks[level]


def _shrink(image: np.ndarray, side: int) -> tuple[np.ndarray, float]:
    scale = side / max(image.shape[:2])
    height, width = (max(1, round(length * scale)) for length in image.shape[:2])
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = halve(image)
    return cv2.resize(image, (width, height)), scale
