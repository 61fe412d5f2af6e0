"""Whether a model still works on the target, judged without the target's labels.

A model that has collapsed there answers every face alike, or answers by who the person is. Its
confidence and its F1 on the source can both stay high, so neither would tell.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import f1_scores, mean_over_aus
from audd_jax.evaluation.mixture import PerAu, logits_of
from audd_jax.evaluation.scoring import score_frames
from audd_jax.evaluation.splits import Frames
from audd_jax.workdir.trained_model import THRESHOLD, TrainedModel

LEAST_RESPONSE = 50.0
_USUAL_RATES = 1.0, 90.0  # of the commonest AU


class Health(NamedTuple):
    """Each in percent."""

    source_f1: PerAu
    response: PerAu  # how far logits move within a person on the target, against on the source
    within_people: PerAu  # the share of the target's variance that is not between people
    said_present: PerAu

    @property
    def score(self) -> PerAu:
        return self.source_f1 * self.response / 100 * self.within_people / 100

    @property
    def warning(self) -> str | None:
        response, said = mean_over_aus(self.response), self.said_present.max()
        if response < LEAST_RESPONSE:
            sign = f"responds only {response:.0f}% as much as on the source"
        elif not _USUAL_RATES[0] <= said <= _USUAL_RATES[1]:
            sign = f"finds its commonest AU in {said:.0f}% of the frames"
        else:
            return None
        return (
            f"On the target the model {sign}. Unless those faces really are so, it has collapsed "
            "there: do not use its output before checking it on labelled frames."
        )


def check_health(model: TrainedModel, source: Frames, target: Frames) -> Health:
    known, new = (score_frames(model.detector, model.params, part) for part in (source, target))
    return health_of(
        f1_scores(source.labels(model.detector.aus), known >= THRESHOLD),
        pd.DataFrame(logits_of(known), source.column("subject")),
        pd.DataFrame(logits_of(new), target.column("subject")),
        100 * (new >= model.thresholds).mean(axis=0),
    )


def health_of(source_f1: PerAu, source: pd.DataFrame, target: pd.DataFrame, said: PerAu) -> Health:
    """`source` and `target` hold logits, indexed by subject."""
    within = _variance_within_people(target)
    response = np.sqrt(_share(within, _variance_within_people(source)))
    return Health(source_f1, 100 * response, 100 * _share(within, target.var().to_numpy()), said)


def _variance_within_people(logits: pd.DataFrame) -> PerAu:
    """People with one picture each, as in a folder of photos, count as one person."""
    people = np.where(logits.index.duplicated(keep=False), pd.factorize(logits.index)[0], -1)
    deviations = logits.to_numpy() - logits.groupby(people).transform("mean").to_numpy()
    return (deviations**2).sum(axis=0) / max(len(logits) - len(set(people)), 1)


def _share(part: PerAu, whole: PerAu) -> PerAu:
    return np.minimum(part / np.fmax(whole, 1e-12), 1)
