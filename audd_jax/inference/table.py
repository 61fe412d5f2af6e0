"""The table of results, after OpenFace's conventions: one row a face, or one for an empty frame."""

from array import array
from collections.abc import Sequence

import numpy as np
import pandas as pd

from audd_jax.inference.detections import Observation

BOX = ["face_x", "face_y", "face_width", "face_height"]
# Nullable integers stay whole numbers in a CSV where some cells are empty.
_TYPES = {
    "frame": "int64",
    "face_id": "Int64",
    "timestamp": "float64",
    "confidence": "float64",
    "success": "int64",
    **dict.fromkeys(BOX, "float64"),
    "yaw": "float64",
    "profile": "Int8",
    "tiny": "Int8",
}
_DECIMALS = {"timestamp": 6, "confidence": 3, "yaw": 1, **dict.fromkeys(BOX, 1)}
_PROBABILITY_DECIMALS = 6


def decision_column(au: str) -> str:
    return f"{au}_c"


class Rows:
    """One input's rows, at under 100 bytes each until they become a table."""

    def __init__(self) -> None:
        self._values = array("d")
        self.faces = 0

    def add(self, seen: Observation) -> None:
        self.faces += len(seen.faces)
        for face_id, face in seen.faces.items():
            profile = np.nan if np.isnan(face.yaw) else face.profile
            self._values.extend([seen.number, face_id, seen.seconds, face.confidence, 1])
            self._values.extend([*face.box, face.yaw, profile, face.tiny])
        if not seen.faces:
            row = [seen.number, np.nan, seen.seconds, 0, 0]
            self._values.extend(row + [np.nan] * (len(_TYPES) - len(row)))

    def table(
        self, name: str, scores: np.ndarray, aus: Sequence[str], thresholds: Sequence[float]
    ) -> pd.DataFrame:
        """`scores` has a row for each face that was added."""
        values = dict(zip(_TYPES, np.reshape(self._values, (-1, len(_TYPES))).T, strict=True))
        found = values["success"] == 1
        probabilities = np.full((len(aus), len(found)), np.nan)
        # Rounded before deciding, so that the two columns agree as they are written.
        probabilities[:, found] = scores.T.astype(float).round(_PROBABILITY_DECIMALS)
        columns = {"input": pd.Series(name, index=range(len(found)), dtype=str)}
        for key, column in values.items():
            columns[key] = pd.Series(column.round(_DECIMALS.get(key, 0))).astype(_TYPES[key])
        columns |= dict(zip(aus, probabilities, strict=True))
        for au, probability, threshold in zip(aus, probabilities, thresholds, strict=True):
            present = (probability >= threshold).astype(np.int8)
            columns[decision_column(au)] = pd.arrays.IntegerArray(present, ~found)
        return pd.DataFrame(columns)
