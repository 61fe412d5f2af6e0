"""Where each AU acts on a face: two points, placed by the landmarks as in EAC-Net and JAA-Net."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from audd_jax.models.detector import Landmarks
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError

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
    """Returns centres in the landmarks' units, for upright faces that may have been flipped.

    In a flipped face left and right change places, so that a branch keeps to its side.
    """
    if unplaced := [au for au in aus if au not in RULES]:
        raise UserError(
            f"MARL has no region for {au_name(unplaced[0])}. Choose --config.aus among "
            f"{','.join(map(str, sorted(RULES)))}."
        )
    left, right = (landmarks[..., point, :] for point in _INNER_EYE_CORNERS)
    distance = jnp.sqrt(jnp.square(right - left).sum(axis=-1))

    def gather(points: list[int]) -> Array:  # jax2onnx converts no stack
        return jnp.concatenate([landmarks[..., point, :] for point in points], axis=-1)

    rules = [RULES[au] for au in aus]
    points = jnp.where(
        right[..., :1] < left[..., :1],
        gather([point for rule in rules for point in rule.points[:: -1 if rule.sideways else 1]]),
        gather([point for rule in rules for point in rule.points]),
    )
    shifts = np.array([[[0, rule.lower_by]] * 2 for rule in rules], np.float32)
    return points.reshape(*distance.shape, *shifts.shape) + jnp.tensordot(distance, shifts, 0)
