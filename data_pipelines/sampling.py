"""Which frames a step reads. Each is a function of the step alone, so a resumed run repeats it."""

from collections.abc import Callable

import grain
import numpy as np

Indices = Callable[[int], np.ndarray]  # from a step to indices among the frames


def shuffled(frames: int, batch_size: int, seed: int) -> Indices:
    """Draws every frame once a pass, shuffled globally and anew on each."""
    order = grain.MapDataset.range(frames).shuffle(seed).repeat()
    return lambda step: np.array([order[step * batch_size + index] for index in range(batch_size)])
