"""A head's rough pose, from its mesh."""

from typing import NamedTuple

import numpy as np

from data_pipelines.faces.alignment import LEFT_EYE_CORNERS, RIGHT_EYE_CORNERS

# The middle of the forehead and the base of the nose, which neither brows nor jaw move far.
FOREHEAD, NOSE_BASE = [10, 151], [2, 98, 327]
LEVEL_PITCH = -4.3  # that line's mean lean, in degrees, on the London Set's neutral frontal faces


class Pose(NamedTuple):
    """In degrees. The head nods, then turns, and then the picture rolls."""

    yaw: float = np.nan  # positive towards the picture's left
    pitch: float = np.nan  # positive downwards
    roll: float = np.nan  # positive clockwise in the picture


def head_pose(mesh: np.ndarray) -> Pose:
    x, y, depth = mesh[RIGHT_EYE_CORNERS].mean(0) - mesh[LEFT_EYE_CORNERS].mean(0)
    yaw, roll = -np.arctan2(depth, np.hypot(x, y)), np.arctan2(y, x)
    # Where "down" and "back" would point if the head turned and rolled but did not nod.
    down = np.array([-np.sin(roll), np.cos(roll), 0])
    back = np.array([np.sin(yaw) * np.cos(roll), np.sin(yaw) * np.sin(roll), np.cos(yaw)])
    midline = mesh[NOSE_BASE].mean(0) - mesh[FOREHEAD].mean(0)
    pitch = np.degrees(np.arctan2(midline @ back, midline @ down)) - LEVEL_PITCH
    return Pose(float(np.degrees(yaw)), float(pitch), float(np.degrees(roll)))
