"""The aligned crop: eyes level and in one place, raised brows to chin within the central 224 px."""

import math

import numpy as np

from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.faces.warp import move_points, similarity, warp

# Brows, lids and mouth are left out: aligning on them would undo the actions that we detect.
LEFT_EYE_CORNERS = [33, 133]  # left and right in the picture
RIGHT_EYE_CORNERS = [362, 263]
NOSE_BRIDGE = [168, 6, 197, 195]
STABLE_POINTS = LEFT_EYE_CORNERS + RIGHT_EYE_CORNERS + NOSE_BRIDGE
_STABLE = np.array(STABLE_POINTS)

# The stable points' mean, and their RMS distance from it, in the crop. On an average frontal face
# these put the outer eye corners 116 px apart at y = 90.
STABLE_CENTRE = (CROP_SIZE / 2, 93.5)
STABLE_SPREAD = 36.8


def crop_transform(mesh: np.ndarray) -> np.ndarray:
    """The [2, 3] similarity from the frame to the crop."""
    stable = mesh[_STABLE]
    centre = stable.sum(axis=0) / len(stable)
    # Measured with depth, so that a head that turns is not enlarged as its eyes draw together.
    spread = math.sqrt(np.square(stable - centre).sum() / len(stable))
    return similarity(centre, eye_line(mesh), STABLE_SPREAD / spread, STABLE_CENTRE)


def eye_line(mesh: np.ndarray) -> np.ndarray:
    """Returns the step from the middle of the picture's left eye to that of the right one."""
    (a, b), (c, d) = LEFT_EYE_CORNERS, RIGHT_EYE_CORNERS
    return (mesh[c] + mesh[d] - mesh[a] - mesh[b]) / 2


def align(image: np.ndarray, mesh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The RGB crop, and the mesh in its pixels as float32 [468, 2]."""
    transform = crop_transform(mesh)
    return warp(image, transform, CROP_SIZE), move_points(mesh, transform).astype(np.float32, "C")


def resize_given_crop(image: np.ndarray) -> np.ndarray:
    """A crop aligned elsewhere, at our size. One that is not square is padded, not stretched."""
    extent = np.array(image.shape[1::-1])
    centre = (CROP_SIZE / 2, CROP_SIZE / 2)
    transform = similarity(extent / 2, np.array([1, 0]), CROP_SIZE / extent.max(), centre)
    return warp(image, transform, CROP_SIZE)


def mesh_distance(mesh: np.ndarray, other: np.ndarray) -> float:
    """How far apart the eyes and noses are, in sizes of the smaller face."""
    return pixels_apart(mesh, other) / min(max(mesh_box(points)[2:]) for points in (mesh, other))


def pixels_apart(mesh: np.ndarray, other: np.ndarray) -> float:
    offsets = mesh[_STABLE] - other[_STABLE]
    return float(np.hypot(offsets[:, 0], offsets[:, 1]).sum()) / len(offsets)


def mesh_box(points: np.ndarray) -> list[float]:
    """Returns the left, top, width and height."""
    (left, top, *_), (right, bottom, *_) = points.min(0).tolist(), points.max(0).tolist()
    return [left, top, right - left, bottom - top]
