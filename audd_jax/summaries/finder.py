"""Each person's events in a recording, under the options that `summarise` and `agree` share."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audd_jax.summaries.defaults import WHOLE_RECORDING
from audd_jax.summaries.events import Cleaning, Events, find_events, signal_of, threshold_logits
from audd_jax.summaries.frame_tables import Predictions
from audd_jax.summaries.resting import own_threshold, resting_level
from audd_jax.summaries.trials import Trial, read_trials
from data_pipelines.errors import UserError
from data_pipelines.importers.listing import some_of
from data_pipelines.storage.index import person


class Found(NamedTuple):
    events: Events
    threshold: float  # a logit, as is
    resting: float  # this, or NaN without a baseline


@dataclass(frozen=True)
class EventFinder:
    predictions: Predictions
    trials: dict[str, list[Trial]]
    cleaning: Cleaning
    baseline: str | None  # WHOLE_RECORDING, or the name of a neutral trial
    notes: list[str]

    def trials_of(self, video: str, face_id: int | None) -> list[Trial]:
        own = self.trials[video]
        return [trial for trial in own if face_id is None or trial.face_id in (None, face_id)]

    def find(self, video: str, face_id: int | None, rows: pd.DataFrame) -> dict[str, Found]:
        """`rows` are one person's, from `with_ends`."""
        neutral = self._neutral(self.trials_of(video, face_id))
        found = {}
        for au, threshold in threshold_logits(self.predictions.thresholds).items():
            signal = signal_of(rows, au)
            at_rest = np.full(len(signal.frames), self.baseline == WHOLE_RECORDING)
            for trial in neutral:
                at_rest |= (signal.starts >= trial.start) & (signal.starts < trial.end)
            resting = resting_level(signal.logits[at_rest], is_neutral=bool(neutral))
            own = own_threshold(threshold, resting)
            found[au] = Found(find_events(signal, own, self.cleaning.of(au)), own, resting)
        return found

    def require_baseline(self, videos: Collection[str]) -> None:
        if self.baseline in (None, WHOLE_RECORDING):
            return
        if lacking := [video for video in videos if not self._neutral(self.trials[video])]:
            raise UserError(
                f"--baseline {self.baseline}: no such trial in {some_of(lacking)}; add it to the "
                f"--trials table, or use --baseline {WHOLE_RECORDING}"
            )

    def settings(self) -> dict[str, Any]:
        """Returns what a paper's methods section would state."""
        thresholds = {"thresholds": self.predictions.thresholds, "baseline": self.baseline}
        return self.predictions.made_by | thresholds | self.cleaning._asdict()

    def _neutral(self, trials: list[Trial]) -> list[Trial]:
        if self.baseline in (None, WHOLE_RECORDING):
            return []
        return [trial for trial in trials if person(trial.name) == person(self.baseline or "")]


def event_finder(
    predictions: Predictions, trials: Path | None, cleaning: Cleaning, baseline: str | None
) -> EventFinder:
    lengths = predictions.lengths
    whole = {video: [Trial(WHOLE_RECORDING, 0, length)] for video, length in lengths.items()}
    by_video, notes = read_trials(trials, lengths) if trials else (whole, [])
    if not predictions.made_by:
        notes.append("The table has no note (.json), so its thresholds were inferred from it.")
    if predictions.broken:
        notes.append(f"`audd predict` did not code these in full: {some_of(predictions.broken)}.")
    if predictions.photos:
        notes.append(f"Photos have no events, so are left out: {some_of(predictions.photos)}.")
    return EventFinder(predictions, by_video, cleaning, baseline, notes)
