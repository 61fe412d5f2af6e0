"""A head's rough pose, from its mesh."""

from math import atan2, cos, degrees, hypot, sin
from typing import NamedTuple

import numpy as np

from data_pipelines.faces.alignment import eye_line

# The middle of the forehead and the base of the nose, which neither brows nor jaw move far.
FOREHEAD, NOSE_BASE = [10, 151], [2, 98, 327]
LEVEL_PITCH = -4.3  # that line's mean lean, in degrees, on the London Set's neutral frontal faces


class Pose(NamedTuple):
    """In degrees. The head nods, then turns, and then the picture rolls."""

    yaw: float = np.nan  # positive towards the picture's left
    pitch: float = np.nan  # positive downwards
    roll: float = np.nan  # positive clockwise in the picture


def head_pose(mesh: np.ndarray) -> Pose:
    x, y, depth = eye_line(mesh).tolist()
    yaw, roll = -atan2(depth, hypot(x, y)), atan2(y, x)
    # Where "down" and "back" would point if the head turned and rolled but did not nod.
    down = (-sin(roll), cos(roll), 0)
    back = (sin(yaw) * cos(roll), sin(yaw) * sin(roll), cos(yaw))
    midline = mesh[NOSE_BASE].sum(0) / len(NOSE_BASE) - mesh[FOREHEAD].sum(0) / len(FOREHEAD)
    pitch = degrees(atan2(midline @ back, midline @ down)) - LEVEL_PITCH
    return Pose(degrees(yaw), pitch, degrees(roll))
