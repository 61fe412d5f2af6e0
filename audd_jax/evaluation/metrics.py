"""Frame-level metrics per AU, in percent. An unknown label counts nowhere."""

import numpy as np
from jaxtyping import Float, Real

from data_pipelines.aus import UNKNOWN

# The last axis counts hits, false alarms, misses and correct rejections.
Counts = Real[np.ndarray, "*groups aus 4"]
PerAu = Float[np.ndarray, "*groups aus"]


def outcomes(labels: np.ndarray, decisions: np.ndarray) -> Counts:
    """Each frame's own counts. They add up over any group of frames, which F1 does not."""
    present, absent, said = labels == 1, labels == 0, decisions.astype(bool)
    return np.stack([present & said, absent & said, present & ~said, absent & ~said], axis=-1)


def count_by_subject(
    labels: np.ndarray, decisions: np.ndarray, subjects: np.ndarray
) -> tuple[list[str], Counts]:
    """The subjects in sorted order, and the counts of each."""
    names, owners = np.unique(subjects.astype(str), return_inverse=True)
    counts = np.zeros((len(names), labels.shape[1], 4), np.int64)
    np.add.at(counts, owners, outcomes(labels, decisions).astype(np.int64))
    return names.tolist(), counts


def f1_from_counts(counts: Counts) -> PerAu:
    """NaN for an AU with no known label; 0 for one that neither occurs nor is predicted."""
    return np.where(counts.any(axis=-1), np.nan_to_num(f1_where_defined(counts)), np.nan)


def f1_where_defined(counts: Counts) -> PerAu:
    """NaN for an AU that neither occurs nor is predicted, as is common within one subject."""
    hits, false_alarms, misses, _ = np.moveaxis(counts, -1, 0)
    return _percent(2 * hits, 2 * hits + false_alarms + misses)


def precision(counts: Counts) -> PerAu:
    """NaN for an AU with no known label; 0 for one that is never predicted."""
    hits, false_alarms, _, _ = np.moveaxis(counts, -1, 0)
    return np.where(counts.any(axis=-1), np.nan_to_num(_percent(hits, hits + false_alarms)), np.nan)


def recall(counts: Counts) -> PerAu:
    """NaN for an AU that never occurs."""
    hits, _, misses, _ = np.moveaxis(counts, -1, 0)
    return _percent(hits, hits + misses)


def f1_scores(labels: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """Of all the frames pooled."""
    return f1_from_counts(outcomes(labels, decisions).sum(axis=0))


def always_present_f1(labels: np.ndarray) -> np.ndarray:
    """What a model that has learnt nothing can score."""
    return f1_scores(labels, np.ones(labels.shape, bool))


# scikit-learn has these two, and the tests compare with it, but importing it slows every start.
def roc_auc(labels: np.ndarray, probabilities: np.ndarray) -> PerAu:
    """NaN for an AU that is always present or always absent."""
    areas = [
        _percent(np.trapezoid(hits, false_alarms), hits[-1] * false_alarms[-1])
        for hits, false_alarms in map(_at_every_threshold, labels.T, probabilities.T)
    ]
    return np.array(areas)


def average_precision(labels: np.ndarray, probabilities: np.ndarray) -> PerAu:
    """Without interpolation. NaN for an AU that never occurs."""
    areas = [
        _percent(np.diff(hits) @ (hits[1:] / (hits + false_alarms)[1:]), hits[-1])
        for hits, false_alarms in map(_at_every_threshold, labels.T, probabilities.T)
    ]
    return np.array(areas)


def mean_over_aus(values: PerAu) -> np.ndarray:
    """Of those that have a value; NaN if none has."""
    count = np.isfinite(values).sum(axis=-1)
    return np.nansum(values, axis=-1) / np.where(count > 0, count, np.nan)


def _at_every_threshold(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One AU's hits and false alarms, from zero, as the threshold passes each distinct score."""
    known = labels != UNKNOWN
    _, rank = np.unique(-scores[known], return_inverse=True)
    hits, false_alarms = (
        np.bincount(rank + 1, labels[known] == value, minlength=1).cumsum() for value in (1, 0)
    )
    return hits, false_alarms


def _percent(part: np.ndarray | float, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.where(whole > 0, whole, np.nan)
