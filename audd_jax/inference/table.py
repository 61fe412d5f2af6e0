"""The table of results, after OpenFace's conventions: one row a face, or one for an empty frame."""

import csv
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from audd_jax.inference.columns import BOX, decision_column
from audd_jax.inference.detections import Observation
from audd_jax.inference.visibility import HIDES, unseen_aus
from data_pipelines.aus import au_name
from data_pipelines.faces.pose import Pose
from data_pipelines.spreadsheet import as_text

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 2000  # of a long video, in memory
# Nullable integers stay whole numbers in a CSV where some cells are empty.
_TYPES = {
    "frame": "int64",
    "face_id": "Int64",
    "timestamp": "float64",
    "confidence": "float64",
    "success": "int64",
    **dict.fromkeys([*BOX, *Pose._fields], "float64"),
    "profile": "Int8",
    "tiny": "Int8",
    "damaged": "int64",
}
_FRAME, _FACE_ID, _SUCCESS, _DAMAGED = map(
    list(_TYPES).index, ["frame", "face_id", "success", "damaged"]
)
_DECIMALS = {"timestamp": 6, "confidence": 3, **dict.fromkeys([*BOX, *Pose._fields], 1)}
_SCALES = np.array([10.0 ** _DECIMALS.get(key, 0) for key in _TYPES])
_PROBABILITY_DECIMALS = 6


def values_of(seen: Observation) -> list[list[float]]:
    """Returns a frame's rows, as far as they do not need the model."""
    rows = []
    for face_id, face in seen.faces.items():
        profile = np.nan if np.isnan(face.pose.yaw) else face.profile
        found = [seen.number, face_id, seen.seconds, face.confidence, 1]
        rows.append([*found, *face.box, *face.pose, profile, face.tiny, seen.damaged])
    empty = [seen.number, np.nan, seen.seconds, 0, 0]
    return rows or [empty + [np.nan] * (len(_TYPES) - len(empty) - 1) + [seen.damaged]]


class Table(NamedTuple):
    """Rows of one input. A DataFrame would take longer to make and write than a photo to code."""

    name: str
    types: Mapping[str, str]  # pandas's, of each column after `input`
    values: np.ndarray  # [rows, columns], with NaN for an empty cell

    def column(self, key: str) -> np.ndarray:
        return self.values[:, list(self.types).index(key)]

    def as_frame(self) -> "pd.DataFrame":
        import pandas as pd

        def typed(column: np.ndarray, kind: str) -> Any:
            # pandas's own `astype` would take longer than finding a live frame's face.
            if kind.islower():
                return column.astype(kind)
            missing = np.isnan(column)
            return pd.arrays.IntegerArray(
                np.where(missing, 0, column).astype(kind.lower()), missing
            )

        columns = dict(zip(self.types, map(typed, self.values.T, self.types.values()), strict=True))
        return pd.DataFrame({"input": pd.array([self.name] * len(self.values), "str"), **columns})


def write_tables(tables: Iterable[Table], path: Path) -> None:
    """Writes one CSV file, as pandas would."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator=os.linesep)
        for index, (name, types, values) in enumerate(tables):
            if not index:
                writer.writerow(["input", *types])
            kinds = [float if kind == "float64" else int for kind in types.values()]
            for row in values.tolist():
                cells = zip(kinds, row, strict=True)
                writer.writerow(
                    [as_text(name), *("" if isnan(x) else kind(x) for kind, x in cells)]
                )


class Layout(NamedTuple):
    aus: Sequence[int]
    thresholds: Sequence[float]

    @property
    def scores(self) -> int:
        """Each face has this many: its AUs, and then its hidden parts."""
        return len(self.aus) + len(HIDES)

    def table(self, name: str, values: np.ndarray, scores: np.ndarray) -> Table:
        """`values` are as from `values_of`, and `scores` has a row for each face among them."""
        values = values.reshape(-1, len(_TYPES))
        # Rounded before deciding, so that the two columns agree as they are written.
        filled = np.full((len(values), self.scores), np.nan)
        rounded = scores.reshape(-1, self.scores).astype(float).round(_PROBABILITY_DECIMALS)
        filled[values[:, _SUCCESS] == 1] = rounded
        order = np.lexsort([values[:, _FACE_ID], values[:, _FRAME]])
        known = np.rint(values[order] * _SCALES) / _SCALES
        probabilities, hidden = np.split(filled[order], [len(self.aus)], axis=1)
        probabilities[unseen_aus(hidden, self.aus)] = np.nan
        probabilities[known[:, _DAMAGED] == 1] = np.nan
        present = np.where(np.isnan(probabilities), np.nan, probabilities >= self.thresholds)
        names = list(map(au_name, self.aus))
        types = _TYPES | dict.fromkeys(HIDES, "Int8") | dict.fromkeys(names, "float64")
        types |= dict.fromkeys(map(decision_column, names), "Int8")
        return Table(name, types, np.hstack([known, hidden, probabilities, present]))


class Rows:
    """One input's rows. A long video's wait on disk, in `folder`, until its face_ids are known."""

    def __init__(self, layout: Layout, folder: Path | None) -> None:
        self._layout, place = layout, os.fspath(folder) if folder else None
        self._values, self._scores = (
            tempfile.SpooledTemporaryFile(2**20, dir=place)  # noqa: SIM115
            for _ in range(2)
        )
        self._lengths = [0]  # of the tables to come, each of which holds whole frames
        self.last_frame = 0

    def add(self, seen: Observation) -> None:
        if self._lengths[-1] >= ROWS_AT_ONCE:
            self._lengths.append(0)
        rows = values_of(seen)
        self._values.write(np.array(rows, float).tobytes())
        self._lengths[-1] += len(rows)
        self.last_frame = seen.number

    def add_scores(self, scores: np.ndarray) -> None:
        """Takes the faces' scores in the order in which the faces were added."""
        self._scores.write(scores.astype(float).tobytes())

    def tables(self, name: str, face_ids: Mapping[int, int]) -> Iterator[Table]:
        self._values.seek(0)
        self._scores.seek(0)
        for length in self._lengths:
            values = _read(self._values, length, len(_TYPES))
            found = values[:, _SUCCESS] == 1
            values[found, _FACE_ID] = [face_ids.get(key, key) for key in values[found, _FACE_ID]]
            scores = _read(self._scores, found.sum(), self._layout.scores)
            yield self._layout.table(name, values, scores)

    def close(self) -> None:
        with self._values, self._scores:
            pass


def _read(file: Any, rows: int, width: int) -> np.ndarray:
    return np.frombuffer(bytearray(file.read(8 * rows * width))).reshape(rows, width)
