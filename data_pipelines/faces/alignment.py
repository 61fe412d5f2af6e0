"""The aligned crop: eyes level and in one place, raised brows to chin within the central 224 px."""

import numpy as np

from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.faces.warp import move_points, similarity, warp

# Brows, lids and mouth are left out: aligning on them would undo the actions that we detect.
LEFT_EYE_CORNERS = [33, 133]  # left and right in the picture
RIGHT_EYE_CORNERS = [362, 263]
NOSE_BRIDGE = [168, 6, 197, 195]
STABLE_POINTS = LEFT_EYE_CORNERS + RIGHT_EYE_CORNERS + NOSE_BRIDGE

# The stable points' mean, and their RMS distance from it, in the crop. On an average frontal face
# these put the outer eye corners 116 px apart at y = 90.
STABLE_CENTRE = (CROP_SIZE / 2, 93.5)
STABLE_SPREAD = 36.8


def crop_transform(mesh: np.ndarray) -> np.ndarray:
    """The [2, 3] similarity from the frame to the crop."""
    stable = mesh[STABLE_POINTS]
    # Measured with depth, so that a head that turns is not enlarged as its eyes draw together.
    spread = np.sqrt(stable.var(axis=0).sum())
    eye_line = mesh[RIGHT_EYE_CORNERS].mean(0) - mesh[LEFT_EYE_CORNERS].mean(0)
    return similarity(stable.mean(0), eye_line, STABLE_SPREAD / spread, STABLE_CENTRE)


def align(image: np.ndarray, mesh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The RGB crop, and the mesh in its pixels as float32 [468, 2]."""
    transform = crop_transform(mesh)
    return warp(image, transform, CROP_SIZE), move_points(mesh, transform).astype(np.float32)


def resize_given_crop(image: np.ndarray) -> np.ndarray:
    """A crop aligned elsewhere, at our size. One that is not square is padded, not stretched."""
    extent = np.array(image.shape[1::-1])
    centre = (CROP_SIZE / 2, CROP_SIZE / 2)
    transform = similarity(extent / 2, np.array([1, 0]), CROP_SIZE / extent.max(), centre)
    return warp(image, transform, CROP_SIZE)


def mesh_distance(mesh: np.ndarray, other: np.ndarray) -> float:
    """How far apart the eyes and noses are, in sizes of the smaller face."""
    offsets = (mesh[STABLE_POINTS] - other[STABLE_POINTS])[:, :2]
    size = min(np.ptp(points[:, :2], axis=0).max() for points in (mesh, other))
    return float(np.linalg.norm(offsets, axis=1).mean() / size)
