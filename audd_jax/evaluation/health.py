"""Noticing a collapse on the target, from a model's logits there and without labels.

A model that has collapsed on the target answers every face alike, or by who the person is. Its
confidence and its F1 on the source can both stay high, so validation would not tell.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import f1_scores, mean_over_aus
from audd_jax.evaluation.scoring import score_frames
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params
from audd_jax.protocol import Frames
from audd_jax.thresholds import THRESHOLD, PerAu, logits_of
from audd_jax.workdir.collapse import target_warning


class Health(NamedTuple):
    """Whether a model works on the target, judged without labels there. Each is in percent."""

    source_f1: PerAu
    response: PerAu  # how far logits move within a person on the target, against on the source
    within_people: PerAu  # the share of the target's variance that is not between people
    predicted_present: PerAu

    @property
    def score(self) -> PerAu:
        return self.source_f1 * self.response / 100 * self.within_people / 100

    @property
    def signs(self) -> tuple[float, float]:
        """The mean response, and the rate of the commonest AU."""
        return float(mean_over_aus(self.response)), float(self.predicted_present.max())

    @property
    def warning(self) -> str | None:
        return target_warning(*self.signs)


def check_health(
    detector: Detector, params: Params, thresholds: Sequence[float], source: Frames, target: Frames
) -> Health:
    known, new = (score_frames(detector, params, part) for part in (source, target))
    return health_of(
        f1_scores(source.labels(detector.aus), known >= THRESHOLD),
        pd.DataFrame(logits_of(known), source.column("subject")),
        pd.DataFrame(logits_of(new), target.column("subject")),
        100 * (new >= thresholds).mean(axis=0),
    )


def health_of(
    source_f1: PerAu, source: pd.DataFrame, target: pd.DataFrame, predicted: PerAu
) -> Health:
    """`source` and `target` hold logits, indexed by subject."""
    within = _variance_within_people(target)
    response = np.sqrt(_share(within, _variance_within_people(source)))
    return Health(
        source_f1, 100 * response, 100 * _share(within, target.var().to_numpy()), predicted
    )


def _variance_within_people(logits: pd.DataFrame) -> PerAu:
    """People with one picture each, as in a folder of photos, count as one person."""
    people = np.where(logits.index.duplicated(keep=False), pd.factorize(logits.index)[0], -1)
    deviations = logits.to_numpy() - logits.groupby(people).transform("mean").to_numpy()
    return (deviations**2).sum(axis=0) / max(len(logits) - len(set(people)), 1)


def _share(part: PerAu, whole: PerAu) -> PerAu:
    return np.minimum(part / np.fmax(whole, 1e-12), 1)
