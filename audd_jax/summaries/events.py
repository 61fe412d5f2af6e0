"""Turn one person's probabilities into events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from audd_jax.summaries.defaults import HYSTERESIS, SHORTEST
from audd_jax.thresholds import logits_of

LONGEST_BREAK = 0.5  # seconds of dip or gap that one event may span
SHORTEST_BLINK = 0.05  # the lids may meet for only two frames
_EYES_CLOSED = ("AU43", "AU45")
_ROUNDING = 2e-3  # some containers keep time in whole milliseconds


class Cleaning(NamedTuple):
    hysteresis: float = HYSTERESIS  # in log-odds
    shortest: float = SHORTEST  # in seconds

    def of(self, au: str) -> "Cleaning":
        blinks = au in _EYES_CLOSED
        return self._replace(shortest=min(self.shortest, SHORTEST_BLINK)) if blinks else self


class Signal(NamedTuple):
    """One AU in the frames in which it could be scored."""

    frames: np.ndarray
    starts: np.ndarray  # seconds
    ends: np.ndarray
    logits: np.ndarray


@dataclass(frozen=True)
class Events:
    signal: Signal
    first: np.ndarray  # each event's first and last position in the signal
    last: np.ndarray

    @property
    def onsets(self) -> np.ndarray:
        return self.signal.starts[self.first]

    @property
    def offsets(self) -> np.ndarray:
        return self.signal.ends[self.last]

    @property
    def onset_seen(self) -> np.ndarray:
        """An event that comes out of a gap, or opens the recording, may have begun earlier."""
        return np.diff(self.signal.frames, prepend=-np.inf)[self.first] == 1

    @property
    def offset_seen(self) -> np.ndarray:
        return np.diff(self.signal.frames, append=np.inf)[self.last] == 1

    @property
    def present(self) -> np.ndarray:
        """Marks the signal's frames that lie in an event."""
        positions = np.arange(len(self.signal.frames))
        return np.searchsorted(self.first, positions, "right") > np.searchsorted(
            self.last, positions
        )

    def apexes(self) -> np.ndarray:
        """Returns the position of each highest probability, or the middle one of several."""
        events = zip(self.first, self.last, strict=True)
        return np.array([a + _middle_peak(self.signal.logits[a : b + 1]) for a, b in events], int)


def _middle_peak(values: np.ndarray) -> int:
    peaks = np.flatnonzero(values == values.max())
    return int(peaks[(len(peaks) - 1) // 2])


def find_events(signal: Signal, threshold: float, cleaning: Cleaning) -> Events:
    """Returns the stretches from one frame at or above the `threshold` logit to another.

    Hysteresis only joins such frames, so that an onset and an offset stay where the model's own
    threshold puts them.
    """
    above = np.flatnonzero(signal.logits >= threshold)
    falls = np.cumsum(signal.logits < threshold - cleaning.hysteresis)[above]
    pauses = signal.starts[above[1:]] - signal.ends[above[:-1]]
    opens = np.ones(len(above), bool)
    opens[1:] = (np.diff(falls) > 0) | (pauses > LONGEST_BREAK + _ROUNDING)
    first, last = above[opens], above[np.roll(opens, -1)]
    held = np.bincount(np.cumsum(opens) - 1, (signal.ends - signal.starts)[above])
    kept = held >= cleaning.shortest - _ROUNDING
    return Events(signal, first[kept], last[kept])


def with_ends(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the time at which each frame ends. The last, and one before a hole, are average."""
    starts = rows.groupby("frame")["timestamp"].first()
    steps = np.diff(starts.index)
    lengths = np.diff(starts) / steps
    usual = np.average(lengths, weights=steps) if len(lengths) else 0.0
    ends = starts + np.append(np.where(steps == 1, lengths, np.minimum(lengths, usual)), usual)
    return rows.assign(end=rows["frame"].map(ends))


def signal_of(rows: pd.DataFrame, column: str) -> Signal:
    """`rows` are one person's, in order, from `with_ends`."""
    known = rows[column].notna().to_numpy()
    frames, starts, ends, values = (
        rows[name].to_numpy()[known] for name in ("frame", "timestamp", "end", column)
    )
    return Signal(frames, starts, ends, logits_of(values))


def threshold_logits(thresholds: Mapping[str, float]) -> dict[str, float]:
    return dict(zip(thresholds, logits_of(np.array(list(thresholds.values()))), strict=True))


def gaps(signal: Signal, length: float) -> np.ndarray:
    """Returns [gaps, 2]: the stretches of a recording in which the AU could not be scored."""
    edges = np.column_stack([np.append(0, signal.ends), np.append(signal.starts, length)])
    return edges[edges[:, 1] - edges[:, 0] > _ROUNDING]
