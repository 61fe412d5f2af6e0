"""The table of results, after OpenFace's conventions: one row a face, or one for an empty frame."""

from array import array
from collections.abc import Sequence

import numpy as np
import pandas as pd

from audd_jax.inference.detections import Observation
from audd_jax.inference.visibility import HIDES, unseen_aus
from data_pipelines.aus import au_name
from data_pipelines.faces.pose import Pose

BOX = ["face_x", "face_y", "face_width", "face_height"]
# Nullable integers stay whole numbers in a CSV where some cells are empty.
_TYPES = {
    "frame": "int64",
    "face_id": "Int64",
    "timestamp": "float64",
    "confidence": "float64",
    "success": "int64",
    **dict.fromkeys(BOX, "float64"),
    **dict.fromkeys(Pose._fields, "float64"),
    "profile": "Int8",
    "tiny": "Int8",
    "damaged": "int64",
}
_DECIMALS = {"timestamp": 6, "confidence": 3, **dict.fromkeys([*BOX, *Pose._fields], 1)}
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
            profile = np.nan if np.isnan(face.pose.yaw) else face.profile
            self._values.extend([seen.number, face_id, seen.seconds, face.confidence, 1])
            self._values.extend([*face.box, *face.pose, profile, face.tiny, seen.damaged])
        if not seen.faces:
            row = [seen.number, np.nan, seen.seconds, 0, 0]
            self._values.extend(row + [np.nan] * (len(_TYPES) - len(row) - 1) + [seen.damaged])

    def table(
        self, name: str, scores: np.ndarray, aus: Sequence[int], thresholds: Sequence[float]
    ) -> pd.DataFrame:
        """`scores` has a row for each face that was added: its AUs, then its hidden parts."""
        values = dict(zip(_TYPES, np.reshape(self._values, (-1, len(_TYPES))).T, strict=True))
        found = values["success"] == 1
        # Rounded before deciding, so that the two columns agree as they are written.
        filled = np.full((len(found), len(aus) + len(HIDES)), np.nan)
        filled[found] = scores.astype(float).round(_PROBABILITY_DECIMALS)
        probabilities, hidden = np.split(filled, [len(aus)], axis=1)
        probabilities[unseen_aus(hidden, aus)] = np.nan
        probabilities[values["damaged"] == 1] = np.nan
        columns = {"input": pd.Series(name, index=range(len(found)), dtype=str)}
        for key, column in values.items():
            columns[key] = pd.Series(column.round(_DECIMALS.get(key, 0))).astype(_TYPES[key])
        columns |= {key: pd.array(part, "Int8") for key, part in zip(HIDES, hidden.T, strict=True)}
        names = list(map(au_name, aus))
        columns |= dict(zip(names, probabilities.T, strict=True))
        for au, column, threshold in zip(names, probabilities.T, thresholds, strict=True):
            present = (column >= threshold).astype(np.int8)
            columns[decision_column(au)] = pd.arrays.IntegerArray(present, np.isnan(column))
        return pd.DataFrame(columns)
