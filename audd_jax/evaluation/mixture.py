"""Each AU's rate and threshold in a new domain, from its logits there and no labels.

The logits are taken for two Gaussians of one width: the AU absent, and the AU present. Both may
move, as another light moves them, and their shares may change, as rates do. The source's labels
say how far apart to expect them. So an AU that never occurs gives one hump and a rate near zero,
where a free fit would split that hump in two.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, logit

from audd_jax.workdir.trained_model import THRESHOLD

PerAu = Float[np.ndarray, " aus"]
Probabilities = Float[np.ndarray, "frames aus"]
_LARGEST_LOGIT = 13.0  # `audd predict` writes six decimals
_RATES = 0.01, 0.95
_SOURCE_SHARE, _SOURCE_FRAMES = 0.02, 10  # the source counts as this many of the target's frames
_FEWEST_EXAMPLES = 3  # of each label in the source
_LEAST_SEPARATION = 1.0  # in widths; below it the model has not learnt the AU
_RARE = 0.02
_FAINT_HUMPS = 4.0  # in widths; the long tail of an AU that never occurs can reach 3
_FAINTEST, _LEAST_FAINT_RATE = 0.25, 0.05
_ITERATIONS = 40


class Mixture(NamedTuple):
    """In logits. NaN for an AU of which the source tells too little."""

    absent: PerAu
    present: PerAu
    variance: PerAu
    rate: PerAu

    @property
    def separation(self) -> PerAu:
        """In widths."""
        return (self.present - self.absent) / np.sqrt(self.variance)

    @property
    def is_rare(self) -> np.ndarray:
        """Or never there, or unseen by the model: without labels these look alike."""
        return self.rate < _RARE

    @property
    def boundary(self) -> PerAu:
        """The model's logit at which the AU is as likely present as absent."""
        middle, distance = (self.absent + self.present) / 2, self.present - self.absent
        return middle - logit(self.rate) * self.variance / distance

    def chances(self, logits: np.ndarray) -> Probabilities:
        slope = (self.present - self.absent) / self.variance
        return expit((logits - self.boundary) * slope)

    def thresholds(self) -> tuple[float, ...]:
        chosen = expit(np.clip(self.boundary, -_LARGEST_LOGIT, _LARGEST_LOGIT))
        return tuple(np.nan_to_num(chosen, nan=THRESHOLD).round(6).tolist())


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    return np.clip(logit(probabilities.astype(float)), -_LARGEST_LOGIT, _LARGEST_LOGIT)


def fit_mixture(
    source: Probabilities, labels: Int[np.ndarray, "frames aus"], target: Probabilities
) -> Mixture:
    known, logits = _labelled_mixture(logits_of(source), labels), logits_of(target)
    fitted = _fit(logits, known)
    # A model that responds faintly to the target has two humps that both pass for "absent".
    closer = _fit(logits, _faint(known, logits))
    faint = (
        fitted.is_rare & (closer.separation >= _FAINT_HUMPS) & (closer.rate >= _LEAST_FAINT_RATE)
    )
    return Mixture(*np.where(faint, closer, fitted))


def _faint(known: Mixture, logits: np.ndarray) -> Mixture:
    """The source's mixture, shrunk and moved to cover the target's logits."""
    low, high = np.quantile(logits, (0.2, 0.98), axis=0)
    scale = np.maximum((high - low) / (known.present - known.absent), _FAINTEST)
    distance = scale * (known.present - known.absent)
    return Mixture(low, low + distance, scale**2 * known.variance, known.rate)


def _fit(logits: np.ndarray, known: Mixture) -> Mixture:
    """Expectation-maximisation, from `known` and held loosely to it."""
    fitted, frames = known, len(logits)
    prior = max(_SOURCE_SHARE * frames, _SOURCE_FRAMES)

    def mean(values: np.ndarray, weights: np.ndarray, expected: PerAu) -> PerAu:
        return ((weights * values).sum(axis=0) + prior * expected) / (weights.sum(axis=0) + prior)

    for _ in range(_ITERATIONS):
        on = fitted.chances(logits)
        absent = mean(logits, 1 - on, known.absent)
        present = mean(logits, on, absent + known.present - known.absent)
        squares = on * (logits - present) ** 2 + (1 - on) * (logits - absent) ** 2
        variance = mean(squares, np.ones(on.shape), known.variance)
        fitted = Mixture(absent, present, variance, np.clip(on.mean(axis=0), *_RATES))
    return fitted


def _labelled_mixture(logits: np.ndarray, labels: np.ndarray) -> Mixture:
    off, on = labels == 0, labels == 1
    counts = [np.where(n >= _FEWEST_EXAMPLES, n, np.nan) for n in (off.sum(0), on.sum(0))]
    absent, present = (off * logits).sum(0) / counts[0], (on * logits).sum(0) / counts[1]
    squares = off * (logits - absent) ** 2 + on * (logits - present) ** 2
    variance = np.maximum(squares.sum(0) / sum(counts), 1e-6)
    mixture = Mixture(absent, present, variance, np.clip(counts[1] / sum(counts), *_RATES))
    return Mixture(*np.where(mixture.separation >= _LEAST_SEPARATION, mixture, np.nan))
