"""Where each AU acts on a face: two points, placed by the landmarks as in EAC-Net and JAA-Net."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Landmarks = Float[Array, "*faces 468 2"]
Centres = Float[Array, "*faces aus 2 2"]  # two points an AU, each as x and y


class Rule(NamedTuple):
    points: tuple[int, int]  # of the mesh: the picture's left, then its right
    lower_by: float = 0  # in distances between the inner eye corners
    sideways: bool = True  # otherwise the points are an upper and a lower one


_INNER_EYE_CORNERS = 133, 362
_MOUTH_CORNERS, _CHIN, _LIPS = Rule((61, 291)), Rule((84, 314), 1 / 2), Rule((0, 17), 0, False)
RULES = {
    1: Rule((107, 336), -1 / 2),
    2: Rule((63, 293), -1 / 3),
    4: Rule((105, 334), 1 / 3),
    6: Rule((144, 373), 1),
    7: Rule((158, 385)),
    9: Rule((97, 326), -1 / 2),
    10: Rule((82, 312)),
    **dict.fromkeys((12, 14, 15), _MOUTH_CORNERS),
    **dict.fromkeys((17, 26), _CHIN),
    **dict.fromkeys((23, 24, 25), _LIPS),
}


def au_centres(landmarks: Landmarks, aus: Sequence[int]) -> Centres:
    """For upright faces, in the landmarks' own units."""
    left, right = (landmarks[..., point, :] for point in _INNER_EYE_CORNERS)
    distance = jnp.sqrt(jnp.square(right - left).sum(axis=-1))
    chosen = [landmarks[..., point, :] for au in aus for point in RULES[au].points]
    points = jnp.concatenate(chosen, axis=-1)  # jax2onnx converts no stack
    shifts = np.array([[[0, RULES[au].lower_by]] * 2 for au in aus], np.float32)
    return points.reshape(*distance.shape, *shifts.shape) + jnp.tensordot(distance, shifts, 0)


def mirrored(centres: Float[Array, "aus 2 2"], aus: Sequence[int], size: int) -> Centres:
    """For the flipped image. Left and right change places, so a branch keeps to its side."""
    flipped = centres.at[..., 0].set(size - centres[..., 0])
    sideways = np.array([RULES[au].sideways for au in aus])
    return jnp.where(sideways[:, None, None], flipped[:, ::-1], flipped)
