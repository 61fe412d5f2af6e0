"""Detection and mesh together: the faces of one frame, found from that frame alone."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from data_pipelines.faces.detection import Detection, FaceDetector, search_sides
from data_pipelines.faces.mesh import MeshFitter

_ERRORS_ONLY = 2  # OpenCV's LOG_LEVEL_ERROR


class Face(NamedTuple):
    detection: Detection
    mesh: np.ndarray


class FaceFinder:
    """Not thread-safe: make one for each thread."""

    def __init__(self) -> None:
        # OpenCV 5 warns of its own default back end each time a network is loaded.
        getattr(cv2.utils, "logging", cv2).setLogLevel(_ERRORS_ONLY)  # 4.12 has it at the top
        self.detector = FaceDetector()
        self.fitter = MeshFitter()

    def all_faces(self, image: np.ndarray, sides: list[int] | None = None) -> list[Face]:
        """The faces of every size, or those that show at these `search_sides`."""
        faces: list[Face] = []
        for side in sides or search_sides(image):
            known = [face.detection for face in faces]
            faces += self._confirmed(image, side, known)
        return faces

    def largest_face(self, image: np.ndarray) -> tuple[Face | None, bool]:
        """The largest face, and whether another shows at the same search size.

        A finer search only adds smaller faces, so it is paid for only when none was found.
        """
        for side in search_sides(image):
            faces = self._confirmed(image, side, [])
            if largest := next(faces, None):
                return largest, next(faces, None) is not None
        return None, False

    def _confirmed(self, image: np.ndarray, side: int, known: list[Detection]) -> Iterator[Face]:
        for detection in self.detector.detect(image, side):
            if any(_centre_within(detection, other) for other in known):
                continue
            if (mesh := self.fitter.from_detection(image, detection)) is not None:
                yield Face(detection, mesh)


def _centre_within(detection: Detection, other: Detection) -> bool:
    offset = detection.box[:2] + detection.box[2:] / 2 - other.box[:2]
    return bool(((offset > 0) & (offset < other.box[2:])).all())
