"""Detection and mesh together: the faces of one frame, found from that frame alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data_pipelines.faces.alignment import mesh_distance
from data_pipelines.faces.choice import LIKE_SIZE, WHOLE_FRAME, Region
from data_pipelines.faces.detection import Detection, detect_faces, search_sides, yunet
from data_pipelines.faces.mesh import MeshFitter

# Two boxes can lead to one mesh, when the second is on a face mostly hidden.
ONE_FACE = 0.35  # of the face's size
TINY_PIXELS = 32  # a narrower face has a mouth of about ten pixels
_SURELY_SEEN = 24  # a face's side in the pixels that the detector is given


class Face(NamedTuple):
    detection: Detection
    mesh: np.ndarray

    @property
    def size(self) -> float:
        return float(np.sqrt(self.detection.box[2:].prod()))


class FaceFinder:
    """Not thread-safe: make one for each thread."""

    def __init__(self) -> None:
        yunet()  # a missing file is reported before the work begins
        self.fitter = MeshFitter()

    def all_faces(self, image: np.ndarray, sides: list[int] | None = None) -> list[Face]:
        """Returns the faces of every size, or those that show at these `search_sides`.

        Once there is a face, no search is finer than it takes to see any other that is not tiny.
        """
        faces: list[Face] = []
        enough, searched = math.ceil(max(image.shape[:2]) * _SURELY_SEEN / TINY_PIXELS), 0
        for side in sides or search_sides(image):
            if (side := min(side, enough) if faces else side) > searched:
                faces += self._confirmed(image, side, [face.detection for face in faces])
                searched = side
        return faces

    def largest_face(
        self, image: np.ndarray, region: Region = WHOLE_FRAME
    ) -> tuple[Face | None, Face | None]:
        """Returns the largest face in `region`, and the next largest that showed on the way.

        A finer search only adds smaller faces, so it is paid for only while it could add one of
        like size.
        """
        faces: list[Face] = []
        for side in search_sides(image):
            known = [face.detection for face in faces]
            for face in self._confirmed(image, side, known, region):
                if all(mesh_distance(face.mesh, other.mesh) > ONE_FACE for other in faces):
                    faces.append(face)
                if len(faces) == 2:
                    break
            scale = side / max(image.shape[:2])
            if len(faces) == 2 or (faces and LIKE_SIZE * faces[0].size * scale >= _SURELY_SEEN):
                break
        largest, second, *_ = *sorted(faces, key=lambda face: -face.size), None, None
        return largest, second

    def _confirmed(
        self, image: np.ndarray, side: int, known: list[Detection], region: Region = WHOLE_FRAME
    ) -> Iterator[Face]:
        for detection in detect_faces(image, side):
            if any(_centre_within(detection, other) for other in known):
                continue
            if not region.holds(detection.box.tolist(), image.shape):
                continue
            if (mesh := self.fitter.from_detection(image, detection)) is not None:
                yield Face(detection, mesh)


def _centre_within(detection: Detection, other: Detection) -> bool:
    offset = detection.box[:2] + detection.box[2:] / 2 - other.box[:2]
    return bool(((offset > 0) & (offset < other.box[2:])).all())
