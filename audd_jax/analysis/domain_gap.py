"""How much of the domain is left in the features (Figures 3 and 4 of the paper)."""

import numpy as np
from jaxtyping import Float
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Pooled = Float[np.ndarray, "faces features"]
_FOLDS = 5


def discrepancy(source: Pooled, target: Pooled) -> Float[np.ndarray, " features"]:
    """The paper's D_i, in percent. It passes 100 where the two means differ in sign."""
    means = np.stack([source.mean(axis=0), target.mean(axis=0)])
    larger = np.abs(means).max(axis=0)
    return 100 * np.abs(means[0] - means[1]) / np.where(larger > 0, larger, 1)


def probe_accuracy(
    source: Pooled, target: Pooled, source_subjects: np.ndarray, target_subjects: np.ndarray
) -> float:
    """Balanced accuracy, in percent, of a new linear classifier. Each domain needs two subjects.

    The run's own discriminators are no evidence: the backbone was trained to fool just those.
    The probe is tested on people that it was not fitted on, or it could score by knowing faces.
    """
    count = min(_FOLDS, len(set(source_subjects)), len(set(target_subjects)))
    folds = np.concatenate([_folds(who, count) for who in (source_subjects, target_subjects)])
    domains = np.repeat([0, 1], [len(source), len(target)])
    # Least squares has a closed form, so there is no optimiser that could stop early.
    probe = make_pipeline(StandardScaler(), RidgeClassifier(class_weight="balanced"))
    both = np.concatenate([source, target], dtype=np.float64)
    guesses = cross_val_predict(probe, both, domains, groups=folds, cv=GroupKFold(count))
    return 100 * float(balanced_accuracy_score(domains, guesses))


def _folds(subjects: np.ndarray, count: int) -> np.ndarray:
    return np.unique(subjects.astype(str), return_inverse=True)[1] % count
