"""The wrong answers that the model was surest of."""

from dataclasses import dataclass

import numpy as np

from audd_jax.evaluation.predictions import Predictions
from audd_jax.evaluation.splits import Frames


@dataclass(frozen=True)
class Mistakes:
    au: int
    missed: bool  # present but not detected; otherwise a false alarm
    frames: Frames
    probabilities: np.ndarray


def worst_mistakes(predictions: Predictions, count: int) -> list[Mistakes]:
    """For each AU and kind. One per subject, since neighbouring frames would fill the list."""
    labels, decisions, frames = predictions.labels, predictions.decisions, predictions.frames
    subjects, found = frames.column("subject").astype(str), []
    for column, au in enumerate(predictions.aus):
        scores = predictions.probabilities[:, column]
        for missed in (True, False):
            wrong = np.flatnonzero((labels[:, column] == missed) & (decisions[:, column] != missed))
            wrong = wrong[np.argsort(scores[wrong] if missed else -scores[wrong], kind="stable")]
            worst = wrong[np.sort(np.unique(subjects[wrong], return_index=True)[1])[:count]]
            found.append(Mistakes(au, missed, frames.where(worst), scores[worst]))
    return found
