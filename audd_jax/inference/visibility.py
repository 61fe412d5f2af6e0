"""Which parts of a face are hidden, and which AUs therefore cannot be scored."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from audd_jax import builtin
from audd_jax.workdir.int8 import Int8Model, read_int8
from data_pipelines.aus import BROWS_HIDDEN, EYES_HIDDEN, FACE_HIDDEN, HIDDEN_BY, MOUTH_HIDDEN

# The table's columns, in the order of the check's outputs, and the AUs that each one empties.
HIDES = {
    "covered_brows": HIDDEN_BY[BROWS_HIDDEN],
    "covered_eyes": HIDDEN_BY[EYES_HIDDEN],
    "covered_mouth": HIDDEN_BY[MOUTH_HIDDEN],
    "turned": HIDDEN_BY[FACE_HIDDEN],
}
# The probability from which each counts. Wrongly emptying a clear face must be rare.
_SURE = np.array([[0.4, 0.85, 0.4, 0.5]])


@cache
def visibility_check() -> Int8Model:
    return read_int8(builtin.VISIBILITY, "the visibility check")


def hidden_parts(probabilities: np.ndarray) -> np.ndarray:
    """Returns [faces, HIDES] from the check's outputs. A turned face has no parts to speak of."""
    hidden = probabilities >= _SURE
    hidden[:, :-1] &= ~hidden[:, -1:]
    return hidden


def unseen_aus(hidden: np.ndarray, aus: Sequence[int]) -> np.ndarray:
    """Returns [faces, aus], true where a part that the AU needs is hidden."""
    return (hidden == 1) @ np.array([[au in part for au in aus] for part in HIDES.values()])
