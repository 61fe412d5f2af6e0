"""Noticing a collapse: from a run's validation rows, and from a model's logits on the target.

A model that has collapsed on the target answers every face alike, or by who the person is. Its
confidence and its F1 on the source can both stay high, so validation would not tell.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import f1_scores, mean_over_aus
from audd_jax.evaluation.scoring import score_frames
from audd_jax.protocol import Frames
from audd_jax.thresholds import THRESHOLD, PerAu, logits_of
from audd_jax.workdir.logs import Row, read_metrics
from audd_jax.workdir.trained_model import TrainedModel

LEAST_RESPONSE = 50.0
_USUAL_RATES = 1.0, 90.0  # of the commonest AU
_CLEAR_LEAD = 10.0  # points of F1
_REMEDIES = "a lower learning rate or, when adapting, a longer source_only_share"


def collapse_warning(rows: list[Row], steps: int) -> str | None:
    validations = [row for row in rows if "validation_f1" in row]
    if not validations:
        return None
    last, best = validations[-1], max(validations, key=lambda row: row["validation_f1"])
    now, peak, floor = last["validation_f1"], best["validation_f1"], last["always_present_f1"]
    # Most of a clear lead over the trivial answer has been lost.
    if peak - floor > _CLEAR_LEAD and now - floor < (peak - floor) / 2:
        return (
            f"Training has collapsed: validation F1 fell from {peak:.1f} at step {best['step']} "
            f"to {now:.1f} at step {last['step']} (always answering present scores {floor:.1f}). "
            f"Try {_REMEDIES}."
        )
    if last["step"] == steps and now <= floor:
        return (
            f"Training collapsed or never learnt: validation F1 is {now:.1f}, and always answering "
            f"present scores {floor:.1f}. Try more steps, {_REMEDIES}."
        )
    return None


def collapse_by(workdir: Path, step: int, steps: int) -> str | None:
    """Returns the warning for the checkpoint of `step`, whatever happened after it."""
    return collapse_warning([row for row in read_metrics(workdir) if row["step"] <= step], steps)


def warn_if_collapsed(name: str, model: TrainedModel) -> None:
    """Such a model fills a table with results that mean nothing. Only a workdir can tell."""
    if warning := collapse_by(Path(name).expanduser(), model.step, model.record.config.steps):
        print(f"audd: warning: {name}: {warning}", file=sys.stderr)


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
    def warning(self) -> str | None:
        response, predicted = mean_over_aus(self.response), self.predicted_present.max()
        if response < LEAST_RESPONSE:
            sign = f"responds only {response:.0f}% as much as on the source"
        elif not _USUAL_RATES[0] <= predicted <= _USUAL_RATES[1]:
            sign = f"finds its commonest AU in {predicted:.0f}% of the frames"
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
        100 * (new >= model.thresholds.values).mean(axis=0),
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
