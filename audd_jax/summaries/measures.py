"""The rows of `events.csv` and `summary.csv`, for one person and AU."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from audd_jax.summaries.events import Events, Signal
from audd_jax.summaries.finder import Found
from audd_jax.summaries.trials import Trial

Columns = dict[str, np.ndarray]
_EARLY = 1e-4  # an onset of 2.0 s may be stored as 1.9999999


def event_columns(events: Events, trials: Sequence[Trial]) -> Columns:
    apexes, names = events.apexes(), np.full(len(events.first), "", object)
    for trial in reversed(trials):
        names[slice(*np.searchsorted(events.onsets + _EARLY, (trial.start, trial.end)))] = (
            trial.name
        )
    return {
        "trial": names,
        "onset": events.onsets,
        "apex": events.signal.starts[apexes],
        "offset": events.offsets,
        "duration": events.offsets - events.onsets,
        "peak": expit(events.signal.logits[apexes]),
        "onset_seen": events.onset_seen.astype(int),
        "offset_seen": events.offset_seen.astype(int),
    }


def trial_columns(found: Found, trials: Sequence[Trial]) -> Columns:
    """Returns a value for each trial. What has nothing to be measured on is NaN, and never 0."""
    events = found.events
    spans = np.array([(trial.start, trial.end) for trial in trials]).reshape(-1, 2)
    starts, ends = spans.T
    scorable = _seconds_within(spans, events.signal, np.ones(len(events.signal.frames), bool))
    begun = np.searchsorted(events.onsets + _EARLY, spans)

    def total(values: np.ndarray) -> np.ndarray:
        """Sums over the events that begin in each trial."""
        return np.diff(np.append(0, np.cumsum(values))[begun])[:, 0]

    seen = np.where(scorable > _EARLY, scorable, np.nan)
    whole = events.onset_seen & events.offset_seen
    onsets = np.where(np.isnan(seen), np.nan, total(events.onset_seen))
    lasted = total(whole * (events.offsets - events.onsets))
    return {
        "start": starts,
        "end": ends,
        "scorable_seconds": scorable,
        "scorable_share": scorable / (ends - starts),
        "share": _seconds_within(spans, events.signal, events.present) / seen,
        "onsets": onsets,
        "rate_per_minute": 60 * onsets / seen,
        "mean_duration": lasted / np.where(total(whole) > 0, total(whole), np.nan),
        "resting": np.full(len(trials), expit(found.resting)),
        "threshold": np.full(len(trials), expit(found.threshold)),
    }


def _seconds_within(spans: np.ndarray, signal: Signal, counted: np.ndarray) -> np.ndarray:
    """Returns how long the counted frames last in each span, which may cut a frame in two."""
    if not counted.any():
        return np.zeros(len(spans))
    starts, ends = signal.starts[counted], signal.ends[counted]
    after = np.cumsum(ends - starts)
    clock = np.column_stack([starts, ends]).ravel()
    elapsed = np.column_stack([after - (ends - starts), after]).ravel()
    return np.diff(np.interp(spans, clock, elapsed))[:, 0]
