"""Frame-level metrics per AU, in percent. An unknown label counts nowhere."""

import numpy as np

from data_pipelines.aus import UNKNOWN


def f1_scores(labels: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """NaN for an AU with no known label; 0 for one that neither occurs nor is predicted."""
    present, absent = labels == 1, labels == 0
    hits = (present & decisions).sum(axis=0)
    errors = (present & ~decisions).sum(axis=0) + (absent & decisions).sum(axis=0)
    scores = 100 * 2 * hits / np.maximum(2 * hits + errors, 1)
    return np.where((labels != UNKNOWN).any(axis=0), scores, np.nan)


def always_present_f1(labels: np.ndarray) -> np.ndarray:
    """What a model that has learnt nothing can score."""
    return f1_scores(labels, np.ones(labels.shape, bool))
