"""Guessed labels for the target, from the pixels, the face mesh and each person's resting face."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from audd_jax.protocol import Frames
from audd_jax.thresholds import logits_of
from data_pipelines.aus import UNKNOWN
from data_pipelines.batches import read_landmarks
from data_pipelines.faces.geometry import AS_GIVEN

Logits = Float[np.ndarray, "frames aus"]

_SOURCE_FRAMES = 2048
_COMPONENTS = 64
_PENALTY = 0.5  # for each frame. A closer fit to the source's meshes transfers worse.
_FEWEST_EXAMPLES = 10  # of each label
_REST = 0.1  # the quantile of an AU's logits that stands for its absence
_FEWEST_FRAMES = 20  # of a person who gets a resting level of their own
_MOST_PERSONAL = 2.0  # in logits. Someone further from the others' rest may really be smiling.


def guess(
    score: Callable[[Frames], np.ndarray],
    source: Frames,
    target: Frames,
    aus: tuple[int, ...],
    mesh_share: float,
) -> Logits:
    """Returns logits for the target's frames, moved so that a resting face scores as the source's.

    Only the low end is matched, so the target's AU rates are free to differ from the source's.
    """
    domains = source.at_most(_SOURCE_FRAMES), target
    logits = np.vstack([logits_of(score(frames)) for frames in domains])
    if mesh_share and all(frames.dataset.alignment != AS_GIVEN for frames in domains):
        meshes = np.vstack([read_landmarks(frames.dataset, frames.rows) for frames in domains])
        by_mesh = mesh_logits(meshes, domains[0].labels(aus))
        logits += mesh_share * np.nan_to_num(by_mesh - logits)
    known, guessed = np.split(logits, [len(domains[0])])
    usual = resting_levels(known, domains[0].column("subject")).mean(axis=0)
    return guessed - resting_levels(guessed, target.column("subject")) + usual


def mesh_logits(meshes: Float[np.ndarray, "frames 468 2"], labels: np.ndarray) -> Logits:
    """Fits a linear model to the first meshes, which have `labels`. A rare AU's logits are NaN.

    The mesh was learnt from real faces under every kind of camera, so it hardly sees the domain.
    """
    points = meshes.reshape(len(meshes), -1)
    logits = np.full((len(meshes), labels.shape[1]), np.nan)
    reduce = PCA(min(_COMPONENTS, len(labels)), random_state=0)
    shapes = make_pipeline(StandardScaler(), reduce).fit(points[: len(labels)]).transform(points)
    for column, own in enumerate(labels.T):
        rows = np.flatnonzero(own != UNKNOWN)
        absent, present = np.bincount(own[rows], minlength=2)
        if min(absent, present) >= _FEWEST_EXAMPLES:
            weights = {0: 1, 1: (absent / present) ** 0.5}
            linear = LogisticRegression(alpha=_PENALTY * len(rows), class_weight=weights)
            logits[:, column] = linear.fit(shapes[rows], own[rows]).decision_function(shapes)
    return logits


def resting_levels(logits: Logits, subjects: np.ndarray) -> Logits:
    """Returns, for each frame, the logits of its person at rest."""
    table = pd.DataFrame(logits)
    seldom_seen = table.groupby(subjects).transform("size") < _FEWEST_FRAMES
    levels = table.groupby(np.where(seldom_seen, "", subjects)).transform("quantile", _REST)
    middle = np.median(levels, axis=0)
    return np.clip(levels.to_numpy(), middle - _MOST_PERSONAL, middle + _MOST_PERSONAL)
