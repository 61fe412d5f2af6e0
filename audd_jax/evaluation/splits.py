"""Which frames of a dataset a split names, and the guard against testing on training subjects."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from data_pipelines.storage.dataset import PreparedDataset

PARTS = ("part1", "part2", "part3")
_ROTATION = {"test": 0, "val": 1, "train": 2}  # parts A, B and C


@dataclass(frozen=True)
class Frames:
    """Some rows of a prepared dataset."""

    dataset: PreparedDataset
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> np.ndarray:
        return self.dataset.frames[name].to_numpy()[self.rows]

    def where(self, selection: np.ndarray) -> "Frames":
        return replace(self, rows=self.rows[selection])

    def labels(self, aus: Iterable[int]) -> np.ndarray:
        """One column per AU; unknown throughout for an AU that the dataset does not code."""
        stored = dict(zip(self.dataset.aus, self.dataset.labels[self.rows].T, strict=True))
        unknown = np.full(len(self), UNKNOWN, np.int8)
        return np.stack([stored.get(au, unknown) for au in aus], axis=1)

    def with_any_label(self, aus: Iterable[int]) -> "Frames":
        return self.where((self.labels(aus) != UNKNOWN).any(axis=1))

    def at_most(self, count: int) -> "Frames":
        """Evenly spaced, so every subject is represented."""
        return self.where(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int))

    def describe(self, aus: Iterable[int] | None = None) -> dict[str, Any]:
        """Enough to tell later whether the data changed. Labels count only if `aus` is given."""
        description = {
            "dataset": self.dataset.name,
            "subjects": sorted(set(self.column("subject"))),
            "frames": len(self),
            "pictures": _hash(self.column("digest")),
        }
        return description if aus is None else description | {"labels": _hash(self.labels(aus))}


def has_parts(dataset: PreparedDataset) -> bool:
    return bool(dataset.frames["split"].isin(PARTS).any())


def stored_name(dataset: PreparedDataset, split: str, fold: int) -> str:
    """Fold k tests on part k and validates on the next. Fixed splits are used as named."""
    if split in _ROTATION and has_parts(dataset):
        return PARTS[(fold - 1 + _ROTATION[split]) % len(PARTS)]
    return split


def select(dataset: PreparedDataset, fold: int, *splits: str) -> Frames:
    names = [stored_name(dataset, split, fold) for split in splits]
    return Frames(dataset, np.flatnonzero(dataset.frames["split"].isin(names)))


def refuse_leak(
    test: Frames, data: Mapping[str, Mapping[str, Any]], seen: np.ndarray, use: str = "training"
) -> None:
    """A subject is a dataset plus an ID. Pictures catch people stored under two names."""
    subjects, name = test.column("subject"), test.dataset.name
    trained_on = [used for role, used in data.items() if role != "selection"]
    known = {who for used in trained_on if used["dataset"] == name for who in used["subjects"]}
    if shared := sorted(known.intersection(subjects)):
        cause = f"is in both the {use} and the test data"
    elif shared := sorted(set(subjects[np.isin(test.column("digest"), seen)])):
        cause = f"has a test picture that is also in the {use} data"
    else:
        return
    others = f" (and {len(shared) - 1} more)" if len(shared) > 1 else ""
    raise UserError(
        f"Subject {shared[0]} of {name}{others} {cause}, so the result would be inflated. "
        "Use a split or a dataset of other people."
    )


def _hash(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]
