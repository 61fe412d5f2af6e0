"""A model's probabilities on held-out frames, and their file in the workdir."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import Counts, count_by_subject
from audd_jax.evaluation.scoring import score_model
from audd_jax.protocol import Frames
from audd_jax.thresholds import Thresholds
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.aus import UNKNOWN, au_name


@dataclass(frozen=True)
class Predictions:
    frames: Frames
    split: str
    aus: tuple[int, ...]
    probabilities: np.ndarray
    thresholds: Thresholds
    fingerprint: str  # of the pictures, the weights and the probabilities

    @property
    def names(self) -> list[str]:
        return [au_name(au) for au in self.aus]

    @property
    def labels(self) -> np.ndarray:
        return self.frames.labels(self.aus)

    @property
    def decisions(self) -> np.ndarray:
        return self.probabilities >= np.array(self.thresholds.values)

    def by_subject(self) -> tuple[list[str], Counts]:
        return count_by_subject(self.labels, self.decisions, self.frames.column("subject"))

    def table(self) -> pd.DataFrame:
        origins = {key: self.frames.column(key) for key in ("subject", "sequence", "frame")}
        labels = self.labels
        truth = pd.DataFrame(labels, columns=self.names, dtype="Int8").mask(labels == UNKNOWN)
        scores = pd.DataFrame(self.probabilities, columns=self.names)
        return pd.concat([pd.DataFrame(origins), scores, truth.add_suffix("_label")], axis=1)


def predict(
    model: TrainedModel, frames: Frames, split: str, *, reuse_from: Path | None = None
) -> Predictions:
    """`reuse_from` is a workdir whose stored probabilities serve if they are still current."""
    aus = tuple(model.record.config.aus)

    def predictions(probabilities: np.ndarray) -> Predictions:
        fingerprint = _fingerprint(frames.column("digest"), model.params, probabilities)
        return Predictions(frames, split, aus, probabilities, model.thresholds, fingerprint)

    if reuse_from and (stored := _stored(*result_files(reuse_from, frames, split), aus)):
        fingerprint, probabilities = stored
        if (reused := predictions(probabilities)).fingerprint == fingerprint:
            return reused
    return predictions(score_model(model, frames))


def result_files(workdir: Path, frames: Frames, split: str) -> tuple[Path, Path]:
    """Returns the paths of the results, and of the probabilities frame by frame."""
    stem = workdir / "eval" / f"{frames.dataset.name}-{split}"
    return Path(f"{stem}.json"), Path(f"{stem}.csv")


def _stored(results: Path, per_frame: Path, aus: tuple[int, ...]) -> tuple[str, np.ndarray] | None:
    names = [au_name(au) for au in aus]
    try:
        fingerprint = json.loads(results.read_bytes())["fingerprint"]
        table = pd.read_csv(per_frame, usecols=names)
        return fingerprint, table[names].to_numpy(np.float32)
    except (KeyError, OSError, ValueError):  # missing or damaged, and scoring again mends both
        return None


def _fingerprint(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:16]
