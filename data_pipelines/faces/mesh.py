"""The 468 points of the MediaPipe face mesh, fitted from a detection or from earlier points.

A mesh is float [468, 3]: x and y in the frame's pixels, and depth in the same unit.
"""

import functools
import os
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from data_pipelines.faces.alignment import mesh_box, mesh_distance
from data_pipelines.faces.detection import Detection
from data_pipelines.faces.model_files import FACE_MESH, model_bytes
from data_pipelines.faces.warp import move_points, similarity, warp

INPUT_SIZE = 192
INPUT_CENTRE = (INPUT_SIZE / 2, INPUT_SIZE / 2)
MARGIN = 1.5  # the network was trained on squares of 1.5 times the face
AT_REST = 0.02  # of the face's size
MOST_REFITS = 8
OUTER_EYE_CORNERS = (33, 263)  # the one on the picture's left first
_STDERR = 2


class MeshFitter:
    """Not thread-safe: make one for each thread. Both fits give None where there is no face."""

    def __init__(self) -> None:
        _spend_greeting(content := model_bytes(FACE_MESH))
        self._network = _network(content)
        ends = self._network.get_input_details() + self._network.get_output_details()
        self._input, self._points, self._presence = (end["index"] for end in ends)

    def from_detection(self, image: np.ndarray, detection: Detection) -> np.ndarray | None:
        """Fits until the mesh rests, so that it hardly depends on the box and agrees with tracking.

        That takes two fits for an upright head, and about five for a strongly tilted one.
        """
        corner, extent = detection.box[:2], detection.box[2:]
        eye_line = detection.eyes[1] - detection.eyes[0]
        mesh = self._fit(image, corner + extent / 2, eye_line, extent.max())
        for _ in range(MOST_REFITS):
            if mesh is None:
                break
            earlier, mesh = mesh, self.from_mesh(image, mesh)
            if mesh is not None and mesh_distance(earlier, mesh) < AT_REST:
                break
        return mesh

    def from_mesh(self, image: np.ndarray, earlier: np.ndarray) -> np.ndarray | None:
        """Fit where `earlier` lies, such as the mesh of a video's previous frame.

        One fit is drawn a little towards `earlier`: after a fast move, fit again.
        """
        eye_line = earlier[OUTER_EYE_CORNERS[1]] - earlier[OUTER_EYE_CORNERS[0]]
        turn = similarity(np.zeros(2), eye_line, 1, (0, 0))
        left, top, width, height = mesh_box(move_points(earlier, turn))
        centre = turn[:, :2].T @ (left + width / 2, top + height / 2)
        return self._fit(image, centre, eye_line, max(width, height))

    def _fit(
        self, image: np.ndarray, centre: np.ndarray, eye_line: np.ndarray, face_size: float
    ) -> np.ndarray | None:
        if face_size < 1 or not eye_line[:2].any():
            return None
        scale = INPUT_SIZE / (MARGIN * face_size)
        transform = similarity(centre, eye_line, scale, INPUT_CENTRE)
        pixels = warp(image, transform, INPUT_SIZE)
        np.multiply(pixels, np.float32(1 / 255), out=self._network.tensor(self._input)()[0])
        self._network.invoke()
        if self._network.get_tensor(self._presence).item() < 0:  # a logit
            return None
        points = self._network.get_tensor(self._points).reshape(-1, 3)
        in_frame = move_points(points, cv2.invertAffineTransform(transform))
        return np.vstack([in_frame.T, points[:, 2] / scale]).T  # laid out as `move_points` has it


def _network(content: bytes) -> Interpreter:
    network = Interpreter(model_content=content, num_threads=1)
    network.allocate_tensors()
    return network


@functools.cache
def _spend_greeting(content: bytes) -> None:
    """LiteRT announces a process's first network on stderr, and has no setting against it."""
    with Path(os.devnull).open("wb") as nowhere, os.fdopen(os.dup(_STDERR), "wb") as original:
        os.dup2(nowhere.fileno(), _STDERR)
        try:
            _network(content)
        finally:
            os.dup2(original.fileno(), _STDERR)
