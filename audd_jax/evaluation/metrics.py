"""Frame-level metrics per AU, in percent. An unknown label counts nowhere."""

import numpy as np
from jaxtyping import Float, Real

from data_pipelines.aus import UNKNOWN

# The last axis counts hits, false alarms, misses and correct rejections.
Counts = Real[np.ndarray, "*groups aus 4"]
PerAu = Float[np.ndarray, "*groups aus"]


def outcomes(labels: np.ndarray, decisions: np.ndarray) -> Counts:
    """Returns each frame's own counts, which add up over any group of frames as F1 does not."""
    present, absent, predicted = labels == 1, labels == 0, decisions.astype(bool)
    return np.stack(
        [present & predicted, absent & predicted, present & ~predicted, absent & ~predicted],
        axis=-1,
    )


def count_by_subject(
    labels: np.ndarray, decisions: np.ndarray, subjects: np.ndarray
) -> tuple[list[str], Counts]:
    """Returns the subjects in sorted order, and the counts of each."""
    names, owners = np.unique(subjects.astype(str), return_inverse=True)
    counts = np.zeros((len(names), labels.shape[1], 4), np.int64)
    np.add.at(counts, owners, outcomes(labels, decisions).astype(np.int64))
    return names.tolist(), counts


def f1_from_counts(counts: Counts) -> PerAu:
    """Returns NaN for an AU with no known label; 0 for one that neither occurs nor is predicted."""
    return np.where(counts.any(axis=-1), np.nan_to_num(f1_where_defined(counts)), np.nan)


def f1_where_defined(counts: Counts) -> PerAu:
    """Returns NaN for an AU that neither occurs nor is predicted, as in many a subject."""
    hits, false_alarms, misses, _ = np.moveaxis(counts, -1, 0)
    return _percent(2 * hits, 2 * hits + false_alarms + misses)


def precision(counts: Counts) -> PerAu:
    """Returns NaN for an AU with no known label; 0 for one that is never predicted."""
    hits, false_alarms, _, _ = np.moveaxis(counts, -1, 0)
    return np.where(counts.any(axis=-1), np.nan_to_num(_percent(hits, hits + false_alarms)), np.nan)


def recall(counts: Counts) -> PerAu:
    """Returns NaN for an AU that never occurs."""
    hits, _, misses, _ = np.moveaxis(counts, -1, 0)
    return _percent(hits, hits + misses)


def f1_scores(labels: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """Returns each AU's F1 over all the frames pooled."""
    return f1_from_counts(outcomes(labels, decisions).sum(axis=0))


def always_present_f1(labels: np.ndarray) -> np.ndarray:
    """Returns what a model that has learnt nothing can score."""
    return f1_scores(labels, np.ones(labels.shape, bool))


def mean_f1(labels: np.ndarray, decisions: np.ndarray) -> float:
    return float(mean_over_aus(f1_scores(labels, decisions)))


def ranking_scores(labels: np.ndarray, probabilities: np.ndarray) -> tuple[PerAu, PerAu]:
    """Returns the AUC, NaN if a label never varies, and the average precision, if the AU occurs."""
    from sklearn.metrics import average_precision_score, roc_auc_score  # slow to import

    areas = np.full((2, labels.shape[1]), np.nan)
    for au, known in enumerate(labels.T != UNKNOWN):
        truth, scores = labels[known, au], probabilities[known, au]
        if truth.any() and np.isfinite(scores).all():
            auc = np.nan if truth.all() else roc_auc_score(truth, scores)
            areas[:, au] = auc, average_precision_score(truth, scores)
    return 100 * areas[0], 100 * areas[1]


def mean_over_aus(values: PerAu) -> np.ndarray:
    """Returns the mean of those that have a value, or NaN if none has."""
    count = np.isfinite(values).sum(axis=-1)
    return np.nansum(values, axis=-1) / np.where(count > 0, count, np.nan)


def _percent(part: np.ndarray | float, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.where(whole > 0, whole, np.nan)
