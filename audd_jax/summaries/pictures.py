"""A recording's events as bars along its time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from audd_jax.analysis.figures.style import COLOURS, panels, report_style
from audd_jax.summaries.trials import Trial
from data_pipelines.aus import described
from data_pipelines.errors import escaped

_UNKNOWN, _WIDTH = "0.85", 11
_LABEL_CHARACTERS = 150  # that fit side by side above the bars
_MOST_LINES = 40  # between trials; more would hide the bars, and become ticks
_LONGEST_IN_SECONDS = 600


class Lane(NamedTuple):
    """Both are [stretches, 2], in seconds."""

    present: np.ndarray
    unknown: np.ndarray


Panel = Mapping[str, Sequence[Lane]]  # for each AU, a lane for each source


def draw_events(
    path: Path,
    title: str,
    span: tuple[float, float],
    people: Mapping[str, Panel],
    legend: Sequence[str],
    trials: Sequence[Trial] = (),
) -> None:
    """`legend` names each source, and last what grey means."""
    *sources, unknown = legend
    start, length = span
    unit, seconds = ("seconds", 1) if length - start <= _LONGEST_IN_SECONDS else ("minutes", 60)
    rows = sum(map(len, people.values()))
    with report_style():
        height = 1.1 + 0.45 * len(people) + (0.1 + 0.12 * len(sources)) * rows
        figure, axes = panels(len(people), 1, _WIDTH, height, sharex=True)
        for axis, (name, panel) in zip(axes[:, 0], people.items(), strict=True):
            for row, lanes in enumerate(panel.values()):
                thickness = 0.76 / len(lanes)
                for k, lane in enumerate(lanes):
                    top = row - 0.38 + k * thickness
                    _bars(axis, lane.unknown / seconds, top, thickness, _UNKNOWN, outline=0)
                    _bars(axis, lane.present / seconds, top, thickness, COLOURS[k], outline=0.6)
            axis.hlines(np.arange(len(panel)) + 0.5, 0, length, color="0.92", linewidth=0.6)
            axis.set_yticks(range(len(panel)), list(map(described, panel)))
            axis.tick_params(axis="y", length=0)
            axis.set(xlim=(start / seconds, length / seconds), ylim=(len(panel) - 0.5, -0.5))
            _trials(axis, trials, length, seconds)
            axis.set_title(escaped(name), loc="left", fontweight="bold", pad=16 if trials else 6)
        axes[-1, 0].set_xlabel(unit)
        keys = zip([*COLOURS[: len(sources)], _UNKNOWN], [*sources, unknown], strict=True)
        handles = [Patch(color=colour, label=label) for colour, label in keys]
        figure.legend(handles=handles, loc="outside lower right", ncols=len(handles))
        figure.suptitle(escaped(title))
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)


def _bars(
    axis: Axes, stretches: np.ndarray, top: float, thickness: float, colour: str, outline: float
) -> None:
    """The outline keeps a blink in sight where it is narrower than a pixel."""
    times = stretches.reshape(-1, 2)[:, [0, 1, 1, 0]]
    levels = np.broadcast_to([top, top, top + thickness, top + thickness], times.shape)
    corners = list(np.stack([times, levels], axis=-1))
    axis.add_collection(PolyCollection(corners, color=colour, linewidth=outline), autolim=False)


def _trials(axis: Axes, trials: Sequence[Trial], length: float, seconds: int) -> None:
    place = axis.get_xaxis_transform()
    edges = sorted({edge / seconds for trial in trials for edge in (trial.start, trial.end)})
    foot = 0 if len(edges) <= _MOST_LINES else 0.97
    axis.vlines(edges, foot, 1, transform=place, color="0.3", linewidth=0.6, linestyle=":")
    free_from = 0.0
    for trial in sorted(trials, key=lambda trial: trial.start):
        middle = (trial.start + min(trial.end, length)) / 2
        half = (len(trial.name) + 1) / 2 / _LABEL_CHARACTERS * length
        if free_from <= middle - half and middle + half <= length:
            text = escaped(trial.name)
            axis.text(middle / seconds, 1.01, text, transform=place, ha="center", va="bottom")
            free_from = middle + half
