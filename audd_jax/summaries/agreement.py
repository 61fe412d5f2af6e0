"""How well two codings of the same frames agree. All rests on counts, which add up."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import f1_where_defined, mean_over_aus, outcomes
from audd_jax.evaluation.resampling import interval_of

# What `count` returns. The first four are of frames, as `metrics.outcomes` has them.
COUNTS = [
    "both",
    "only_table",
    "only_reference",
    "neither",
    "matched_events",
    "events",
    "reference_events",
]
MEASURES = ["kappa", "f1", "event_f1"]


def count(reference: np.ndarray, ours: np.ndarray) -> np.ndarray:
    """Both mark presence in the frames that both could score.

    With the other frames taken out, a gap on either side does not cut an event in two.
    """
    theirs, mine = runs(reference), runs(ours)
    events = [_matched(theirs, mine), len(mine), len(theirs)]
    return np.append(outcomes(reference.astype(int), ours).sum(axis=0), events)


def runs(present: np.ndarray) -> np.ndarray:
    """Returns [runs, 2]: the first position of each run, and the one after its last."""
    return np.flatnonzero(np.diff(present.astype(int), prepend=0, append=0)).reshape(-1, 2)


def _matched(first: np.ndarray, second: np.ndarray) -> int:
    """Returns the most pairs of overlapping runs in which no run is used twice."""
    i = j = pairs = 0
    while i < len(first) and j < len(second):
        if first[i, 1] <= second[j, 0]:
            i += 1
        elif second[j, 1] <= first[i, 0]:
            j += 1
        else:
            i, j, pairs = i + 1, j + 1, pairs + 1
    return pairs


def measures(counts: np.ndarray) -> np.ndarray:
    """Maps [..., aus, COUNTS] to [..., aus, MEASURES]. An AU that neither side finds has none."""
    both, only_ours, only_theirs, neither, matched, ours, theirs = np.moveaxis(
        counts.astype(float), -1, 0
    )
    chance = (both + only_ours) * (only_ours + neither) + (both + only_theirs) * (
        only_theirs + neither
    )
    with np.errstate(invalid="ignore"):
        kappa = 2 * (both * neither - only_ours * only_theirs) / chance
        event_f1 = 200 * matched / (ours + theirs)
    return np.stack([kappa, f1_where_defined(counts[..., :4]), event_f1], axis=-1)


def _with_mean(counts: np.ndarray) -> np.ndarray:
    values = measures(counts)
    mean = mean_over_aus(np.swapaxes(values, -1, -2))[..., None, :]
    return np.concatenate([values, mean], axis=-2).reshape(*counts.shape[:-2], -1)


def agreement_table(counts: np.ndarray, aus: Sequence[str]) -> pd.DataFrame:
    """Returns a row for each AU and one for their mean, from [recordings, aus, COUNTS]."""
    pooled, shape = counts.sum(axis=0), (len(aus) + 1, len(MEASURES))
    values = _with_mean(pooled).reshape(shape)
    low, high = interval_of(_with_mean, counts).reshape(2, *shape)
    table = pd.DataFrame({"au": [*aus, "mean"]})
    for k, name in enumerate(MEASURES):
        table[[name, f"{name}_low", f"{name}_high"]] = np.stack([values, low, high], axis=-1)[:, k]
    return table.join(pd.DataFrame(pooled, columns=COUNTS).astype("Int64"))
