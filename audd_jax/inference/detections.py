"""What is kept of a face once its frame has been let go."""

from typing import NamedTuple

import numpy as np

from data_pipelines.faces.alignment import align, mesh_box, resize_given_crop
from data_pipelines.faces.finder import TINY_PIXELS
from data_pipelines.faces.geometry import NO_LANDMARKS
from data_pipelines.faces.pose import Pose, head_pose
from data_pipelines.storage.crops import decode_crop, encode_crop

THUMBNAIL_SIDE = 64
PROFILE_DEGREES = 45


class Detection(NamedTuple):
    box: np.ndarray  # left, top, width, height in the upright frame
    confidence: float
    pose: Pose
    crop: np.ndarray  # aligned, at the size that the model takes
    thumbnail: np.ndarray  # the same, for the visibility check
    landmarks: np.ndarray = NO_LANDMARKS  # in the pixels of the crop before it was shrunk

    @property
    def centre(self) -> tuple[float, float]:
        left, top, width, height = self.box.tolist()
        return left + width / 2, top + height / 2

    @property
    def size(self) -> float:
        return max(self.box[2:].tolist())

    @property
    def profile(self) -> bool:
        return abs(self.pose.yaw) > PROFILE_DEGREES

    @property
    def tiny(self) -> bool:
        return min(self.box[2:].tolist()) < TINY_PIXELS


class Observation(NamedTuple):
    number: int
    seconds: float
    faces: dict[int, Detection]  # by the number of their track
    damaged: bool = False
    shape: tuple[int, ...] = ()  # of the frame


def aligned_detection(
    image: np.ndarray, mesh: np.ndarray, confidence: float, side: int
) -> Detection:
    crop, landmarks = align(image, mesh)
    box = np.array(mesh_box(mesh))
    return Detection(box, confidence, head_pose(mesh), *_as_stored(crop, side), landmarks)


def given_crop(image: np.ndarray, side: int) -> Detection:
    """The whole picture is the face, so nothing is known of its pose."""
    box = np.array([0, 0, *image.shape[1::-1]], float)
    crop = resize_given_crop(image)
    return Detection(box, 1.0, Pose(), *_as_stored(crop, side))


def _as_stored(crop: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Takes the way of a prepared dataset's crops, so that `predict` and `eval` see one picture."""
    jpeg = encode_crop(crop)
    return decode_crop(jpeg, side), decode_crop(jpeg, THUMBNAIL_SIDE)
