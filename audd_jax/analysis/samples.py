"""Which faces the report looks at. Apart from mistakes, all runs get the same ones."""

import itertools
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict

from audd_jax.evaluation.predictions import Predictions
from audd_jax.protocol import Frames, default_test
from data_pipelines.batches import centre, framed_size, read_pixels
from data_pipelines.storage.dataset import PreparedDataset

Pixels = UInt8[np.ndarray, "faces size size 3"]

DOMAIN_FACES = 400  # of each domain
EMBEDDED_FACES = 400  # as in Figure 5
_SUBJECTS, _FACES_PER_SUBJECT = 6, 200
_EMBEDDED_AU = 6
_COMBINATIONS = 5
_FEWEST_FOR_A_COMBINATION = 3


def model_view(frames: Frames, size: int) -> Pixels:
    """Returns the middle of each crop, which is what the model is shown."""
    return centre(read_pixels(frames.dataset, frames.rows, framed_size(size)), size)


def domain_sample(dataset: PreparedDataset, config: ConfigDict) -> Frames:
    """Returns held-out faces if there are two people's, and otherwise any. No label is read."""
    frames = default_test(dataset, config)
    if len(set(frames.column("subject"))) < 2:
        frames = Frames(dataset, np.arange(len(dataset.frames)))
    return _shuffled(frames, DOMAIN_FACES)


def balanced_sample(frames: Frames, aus: tuple[int, ...]) -> tuple[Frames, int]:
    """Returns up to half with AU6 as in Figure 5, or the first AU that varies; and that AU."""
    labels = frames.labels(aus)
    varying = [au for au, column in zip(aus, labels.T, strict=True) if {0, 1} <= set(column)]
    au = _EMBEDDED_AU if _EMBEDDED_AU in varying else (varying or aus)[0]
    present = labels[:, aus.index(au)] == 1
    halves = [_shuffled(frames.where(half), EMBEDDED_FACES // 2) for half in (present, ~present)]
    return Frames(frames.dataset, np.concatenate([half.rows for half in halves])), au


def some_subjects(frames: Frames) -> dict[str, Frames]:
    subjects = frames.column("subject")
    chosen = np.sort(np.random.default_rng(0).permutation(np.unique(subjects))[:_SUBJECTS])
    return {who: _shuffled(frames.where(subjects == who), _FACES_PER_SUBJECT) for who in chosen}


def showing(frames: Frames, aus: tuple[int, ...], count: int) -> Frames:
    """Returns faces labelled with all of `aus`, one of each person before a second of anyone."""
    found = _shuffled(frames.where((frames.labels(aus) == 1).all(axis=1)), len(frames))
    turn = found.dataset.frames.iloc[found.rows].groupby("subject", observed=True).cumcount()
    return found.where(np.argsort(turn.to_numpy(), kind="stable")[:count])


def common_combinations(frames: Frames, aus: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Returns the pairs that most often occur together, relative to how often either occurs."""
    present = dict(zip(aus, (frames.labels(aus) == 1).T, strict=True))
    overlap = {
        (first, second): together / (present[first] | present[second]).sum()
        for first, second in itertools.combinations(sorted(aus), 2)
        if (together := (present[first] & present[second]).sum()) >= _FEWEST_FOR_A_COMBINATION
    }
    return sorted(sorted(overlap, key=lambda pair: -overlap[pair])[:_COMBINATIONS])


@dataclass(frozen=True)
class Mistakes:
    au: int
    missed: bool  # present but not detected; otherwise a false alarm
    frames: Frames
    probabilities: np.ndarray


def worst_mistakes(predictions: Predictions, count: int) -> list[Mistakes]:
    """Returns the surest of each AU and kind, one a subject, or neighbours would fill the list."""
    labels, decisions, frames = predictions.labels, predictions.decisions, predictions.frames
    subjects, found = frames.column("subject").astype(str), []
    for column, au in enumerate(predictions.aus):
        scores = predictions.probabilities[:, column]
        for missed in (True, False):
            wrong = np.flatnonzero((labels[:, column] == missed) & (decisions[:, column] != missed))
            wrong = wrong[np.argsort(scores[wrong] if missed else -scores[wrong], kind="stable")]
            worst = wrong[np.sort(np.unique(subjects[wrong], return_index=True)[1])[:count]]
            found.append(Mistakes(au, missed, frames.where(worst), scores[worst]))
    return found


def _shuffled(frames: Frames, count: int) -> Frames:
    # The same seed everywhere, so that a report can be repeated.
    return frames.where(np.random.default_rng(0).permutation(len(frames))[:count])
