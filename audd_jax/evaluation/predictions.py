"""A model's probabilities on held-out frames, and their file in the workdir."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import Counts, count_by_subject
from audd_jax.evaluation.scoring import score_frames
from audd_jax.evaluation.splits import Frames
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.aus import UNKNOWN, au_name


@dataclass(frozen=True)
class Predictions:
    frames: Frames
    split: str
    aus: tuple[int, ...]
    probabilities: np.ndarray
    thresholds: tuple[float, ...]
    fingerprint: str  # of the weights and the pictures that gave the probabilities

    @property
    def names(self) -> list[str]:
        return [au_name(au) for au in self.aus]

    @property
    def labels(self) -> np.ndarray:
        return self.frames.labels(self.aus)

    @property
    def decisions(self) -> np.ndarray:
        return self.probabilities >= np.array(self.thresholds)

    def by_subject(self) -> tuple[list[str], Counts]:
        return count_by_subject(self.labels, self.decisions, self.frames.column("subject"))

    def table(self) -> pd.DataFrame:
        places = {key: self.frames.column(key) for key in ("subject", "sequence", "frame")}
        labels = self.labels
        truth = pd.DataFrame(labels, columns=self.names, dtype="Int8").mask(labels == UNKNOWN)
        scores = pd.DataFrame(self.probabilities, columns=self.names)
        return pd.concat([pd.DataFrame(places), scores, truth.add_suffix("_label")], axis=1)


def predict(
    model: TrainedModel, frames: Frames, split: str, *, reuse_from: Path | None = None
) -> Predictions:
    """`reuse_from` is a workdir whose stored probabilities serve if they are still current."""
    aus, fingerprint = tuple(model.record.config.aus), _fingerprint(model, frames)
    probabilities = None
    if reuse_from is not None:
        probabilities = _stored(result_files(reuse_from, frames, split), fingerprint, aus)
    if probabilities is None or len(probabilities) != len(frames):
        probabilities = score_frames(model.detector, model.params, frames)
    return Predictions(frames, split, aus, probabilities, model.thresholds, fingerprint)


def result_files(workdir: Path, frames: Frames, split: str) -> tuple[Path, Path]:
    """The figures, and the probabilities frame by frame."""
    stem = workdir / "eval" / f"{frames.dataset.name}-{split}"
    return Path(f"{stem}.json"), Path(f"{stem}.csv")


def _stored(files: tuple[Path, Path], fingerprint: str, aus: tuple[int, ...]) -> np.ndarray | None:
    figures, per_frame = files
    names = [au_name(au) for au in aus]
    try:
        if json.loads(figures.read_bytes()).get("fingerprint") != fingerprint:
            return None
        table = pd.read_csv(per_frame, usecols=names, dtype=np.float32)
    except (OSError, ValueError):  # missing or damaged, and scoring again mends both
        return None
    return table[names].to_numpy()


def _fingerprint(model: TrainedModel, frames: Frames) -> str:
    digest = hashlib.sha256(frames.column("digest").tobytes())
    for leaf in jax.tree.leaves(model.params):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:16]
