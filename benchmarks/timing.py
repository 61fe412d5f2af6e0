"""The one way every contender is timed."""

import itertools
import resource
import statistics
import time
from collections.abc import Callable, Sequence

import psutil

SITE_PAIRS = list(itertools.product(range(3), range(3)))
Figures = dict[str, float]


def time_rounds(
    calls: Sequence[Callable[[], object]], wait: Callable[[], object], images: int, seconds: float
) -> Figures:
    """Images a second over rounds of all `calls`. Start-up runs from the process's birth."""

    def one_round() -> float:
        start = time.perf_counter()
        for call in calls:
            call()
        wait()
        return time.perf_counter() - start

    first = one_round()
    startup = time.time() - psutil.Process().create_time()
    rounds = [one_round()]
    while sum(rounds) < seconds or len(rounds) < (3 if rounds[0] < 30 else 2):
        rounds.append(one_round())
    # CUDA graphs are recorded in the second and third rounds: where there are many, skip those.
    steady = rounds[2:] if len(rounds) >= 6 else rounds
    rates = [images * len(calls) / duration for duration in steady]
    return {
        "median": statistics.median(rates),
        "low": min(rates),
        "high": max(rates),
        "startup_seconds": startup - min(first, statistics.median(steady)),
    }


def peak_resident_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def cells(row: Figures, ours: Figures) -> str:
    """The rate, how many times faster ours is, start-up and memory, for a Markdown table."""
    ratio = "" if row is ours else f"{ours['median'] / row['median']:.2f}x"
    return (
        f"{row['median']:,.2f} ({row['low']:,.2f} to {row['high']:,.2f}) | {ratio} "
        f"| {row['startup_seconds']:.0f} | {row['peak_gb']:.1f}"
    )
