"""The probability from which an AU counts as present: fixed, estimated or calibrated."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, logit

from data_pipelines.atomic import write_text
from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.errors import UserError, first_line

THRESHOLD = 0.5
FIXED, ESTIMATED, CALIBRATED = "fixed", "estimated", "calibrated"
FORMAT_VERSION = 1
CALIBRATION_FILE, CALIBRATION = "calibration.json", "calibration"  # and its data's role
_REMEDY = "Run `audd calibrate --overwrite`, or delete that file."
_CANDIDATES = 200
_SOFTNESS = 0.2  # in standard deviations of the AU's logits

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


class Thresholds(NamedTuple):
    values: tuple[float, ...]  # one for each AU
    origin: str = FIXED

    @classmethod
    def of_checkpoint(cls, estimated: Sequence[float], aus: int) -> "Thresholds":
        return cls(tuple(estimated), ESTIMATED) if estimated else cls((THRESHOLD,) * aus)


@dataclass(frozen=True)
class Calibration:
    step: int
    thresholds: dict[str, float]  # by name; an AU with too few examples is left out
    data: dict[str, Any]  # as a record has it for each role
    seen: list[int]  # a hash of each picture, so that evaluation can refuse them

    def applied(
        self, before: Thresholds, aus: Sequence[int], step: int, workdir: Path
    ) -> Thresholds:
        if self.step != step:
            raise UserError(
                f"{workdir / CALIBRATION_FILE} is for step {self.step}, and the model is now that "
                f"of step {step}. {_REMEDY}"
            )
        values = map(self.thresholds.get, map(au_name, aus), before.values)
        return Thresholds(tuple(values), CALIBRATED)


def write_calibration(workdir: Path, calibration: Calibration) -> None:
    content = {"format_version": FORMAT_VERSION} | asdict(calibration)
    write_text(workdir / CALIBRATION_FILE, json.dumps(content, indent=2) + "\n")


def read_calibration(workdir: Path) -> Calibration | None:
    path = workdir / CALIBRATION_FILE
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        if content.pop("format_version") > FORMAT_VERSION:
            raise UserError(f"{path} is from a later release. Upgrade audd-jax.")
        calibration = Calibration(**content)
        if not all(0 <= value <= 1 for value in calibration.thresholds.values()):
            raise ValueError("a threshold is not between 0 and 1")
        if missing := {"dataset", "subjects", "frames"} - calibration.data.keys():
            raise KeyError(min(missing))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged ({first_line(error)}). {_REMEDY}") from error
    return calibration


def best_threshold(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Maximises an F1 of soft decisions: the plain one peaks wherever a few subjects lie."""
    known = labels != UNKNOWN
    logits, present = logits_of(probabilities[known]), labels[known] == 1
    candidates, softness = np.linspace(logits.min(), logits.max(), _CANDIDATES), logits.std()

    def soft_f1(threshold: float) -> float:
        predicted = expit((logits - threshold) / max(_SOFTNESS * softness, 1e-6))
        return 2 * predicted[present].sum() / (predicted.sum() + present.sum())

    return round(float(expit(max(candidates, key=soft_f1))), 6)


class Mixture(NamedTuple):
    """Each AU's logits in a new domain, as two Gaussians of one width: absent and present.

    Both may move, as another light moves them, and their shares may change, as rates do. The
    source's labels say how far apart to expect them. So an AU that never occurs gives one hump and
    a rate near zero, where a free fit would split that hump in two. An AU of which the source
    tells too little is NaN.
    """

    absent: PerAu
    present: PerAu
    variance: PerAu
    rate: PerAu

    @property
    def separation(self) -> PerAu:
        """The distance between the two means, in widths."""
        return (self.present - self.absent) / np.sqrt(self.variance)

    @property
    def is_rare(self) -> np.ndarray:
        """Without labels, a rare AU looks like one that the model cannot see."""
        return self.rate < _RARE

    @property
    def boundary(self) -> PerAu:
        """The model's logit at which the AU is as likely present as absent."""
        middle, distance = (self.absent + self.present) / 2, self.present - self.absent
        return middle - logit(self.rate) * self.variance / distance

    def posterior(self, logits: np.ndarray) -> Probabilities:
        steepness = (self.present - self.absent) / self.variance
        return expit((logits - self.boundary) * steepness)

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
    """Returns the source's mixture, shrunk and moved to cover the target's logits."""
    low, high = np.quantile(logits, (0.2, 0.98), axis=0)
    scale = np.maximum((high - low) / (known.present - known.absent), _FAINTEST)
    distance = scale * (known.present - known.absent)
    return Mixture(low, low + distance, scale**2 * known.variance, known.rate)


def _fit(logits: np.ndarray, known: Mixture) -> Mixture:
    """Fits by expectation-maximisation, from `known` and held loosely to it."""
    fitted, frames = known, len(logits)
    prior = max(_SOURCE_SHARE * frames, _SOURCE_FRAMES)

    def mean(values: np.ndarray, weights: np.ndarray, expected: PerAu) -> PerAu:
        return ((weights * values).sum(axis=0) + prior * expected) / (weights.sum(axis=0) + prior)

    for _ in range(_ITERATIONS):
        on = fitted.posterior(logits)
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
