"""How far F1 would move with other people in the test set.

One person's frames are alike, so subjects are resampled and never frames. Everything works on
counts per subject, which makes the cost independent of the number of frames.
"""

import itertools
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, stdtrit

from audd_jax.evaluation.metrics import Counts, f1_from_counts, mean_over_aus

RESAMPLES = 10_000
FEWEST_SUBJECTS = 5  # with fewer, even the span from worst to best subject is far short of 95%
_WEIGHTS_AT_ONCE = 2**22  # bounds the memory when every picture is a subject
Columns = Float[np.ndarray, "*rows aus_and_mean"]


def f1_and_mean(counts: Counts) -> Columns:
    f1 = f1_from_counts(counts)
    return np.concatenate([f1, mean_over_aus(f1)[..., None]], axis=-1)


def f1_interval(counts: Counts, *, seed: int = 0) -> Columns:
    """Returns two rows: the ends of the 95% interval."""
    return interval_of(f1_and_mean, counts, seed=seed)


def interval_of(measure: Callable[[Counts], Columns], counts: Counts, *, seed: int = 0) -> Columns:
    """Returns the ends of the 95% interval of any measure of the subjects' pooled counts."""
    return _interval(measure(_resample(counts, seed)), len(counts))


def difference_interval(first: Counts, second: Counts, *, seed: int = 0) -> Columns:
    """Returns the interval of first minus second. One seed gives both the same subjects."""
    differences = f1_and_mean(_resample(first, seed)) - f1_and_mean(_resample(second, seed))
    return _interval(differences, len(first))


def difference_p_value(first: Counts, second: Counts, *, seed: int = 0) -> Columns:
    """Returns how often swapping the runs within subjects gives as large a difference."""
    subjects = len(first)
    if 2**subjects <= RESAMPLES:
        swaps = np.array(list(itertools.product((0, 1), repeat=subjects)))
    else:
        swaps = np.random.default_rng(seed).integers(2, size=(RESAMPLES, subjects), dtype=np.int8)
        swaps[0] = 0  # what was observed counts too, so that p is never 0
    gap = (second - first).astype(float)
    moved = np.concatenate(
        [np.tensordot(swaps[rows], gap, 1) for rows in _chunks(len(swaps), subjects)]
    )
    sizes = np.abs(f1_and_mean(first.sum(axis=0) + moved) - f1_and_mean(second.sum(axis=0) - moved))
    return np.where(np.isnan(sizes[0]), np.nan, (sizes >= sizes[0] - 1e-9).mean(axis=0))


def _resample(counts: Counts, seed: int) -> Counts:
    """Returns the pooled counts of each draw of as many subjects, with replacement."""
    rng, subjects = np.random.default_rng(seed), len(counts)
    shares, wide = np.full(subjects, 1 / subjects), counts.astype(float)
    return np.concatenate(
        [
            np.tensordot(rng.multinomial(subjects, shares, len(rows)), wide, 1)
            for rows in _chunks(RESAMPLES, subjects)
        ]
    )


def _chunks(rows: int, subjects: int) -> list[np.ndarray]:
    return np.array_split(np.arange(rows), 1 + rows * subjects // _WEIGHTS_AT_ONCE)


def _interval(draws: Columns, subjects: int) -> Columns:
    """Plain percentiles are too narrow for a dozen subjects; these widen as Student's t does."""
    ends = np.full((2, draws.shape[1]), np.nan)
    if subjects >= FEWEST_SUBJECTS:
        tail = ndtr(np.sqrt(subjects / (subjects - 1)) * stdtrit(subjects - 1, 0.025))
        scored = np.isfinite(draws).any(axis=0)
        ends[:, scored] = np.nanquantile(draws[:, scored], [tail, 1 - tail], axis=0)
    return ends
