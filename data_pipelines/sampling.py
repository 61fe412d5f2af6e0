"""Which frames a step reads. Each is a function of the step alone, so a resumed run repeats it."""

from collections.abc import Callable

import grain
import numpy as np
import pandas as pd

Sampler = Callable[[int], np.ndarray]  # from a step to places among the frames


def shuffled(frames: int, batch_size: int, seed: int) -> Sampler:
    """Every frame once a pass, shuffled globally and anew on each."""
    order = grain.MapDataset.range(frames).shuffle(seed).repeat()
    return lambda step: np.array([order[step * batch_size + place] for place in range(batch_size)])


def frames_by_subject(subjects: np.ndarray, fewest: int) -> list[np.ndarray]:
    """The places of each subject who has at least `fewest` frames."""
    groups = pd.Series(subjects).groupby(subjects).indices.values()
    return [places for places in groups if len(places) >= fewest]


def subject_tasks(subjects: np.ndarray, tasks: int, size: int, seed: int) -> Sampler:
    """`tasks` runs of `size` different frames, each of one subject.

    No subject is drawn twice in a step before all have been drawn once.
    """
    groups = frames_by_subject(subjects, size)

    def sample(step: int) -> np.ndarray:
        rng = np.random.default_rng([seed, step])
        drawn = np.resize(rng.permutation(len(groups)), tasks)
        return np.concatenate([rng.choice(groups[who], size, replace=False) for who in drawn])

    return sample
