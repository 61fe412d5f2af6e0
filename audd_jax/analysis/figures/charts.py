"""Curves, bars and scatter plots."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from audd_jax.analysis.figures.style import COLOURS, line_style, panels
from audd_jax.analysis.findings import Embedding, GroupEmbedding
from audd_jax.analysis.runs import printable
from audd_jax.models.architecture import SITES
from audd_jax.workdir.logs import Row
from data_pipelines.aus import UNKNOWN, au_name

_FIRST_CURVES = ("au_loss", "validation_f1")
_FLOOR = "always_present_f1"
_MOST_POINTS = 400  # of a curve; a long run logs tens of thousands
_LEGEND_ROW = 0.22  # inches
_GREY = "#999999"


def training_curves(histories: Mapping[str, list[Row]], order: Sequence[str]) -> Figure:
    """One panel for each quantity that any run logged. `order` gives the runs their colours."""
    logged = {key for rows in histories.values() for row in rows for key in row}
    keys = [key for key in _FIRST_CURVES if key in logged]
    keys += sorted(logged - {"step", _FLOOR, *keys})
    rows = -(-len(keys) // 4)
    figure, grid = panels(rows, 4, 11, 2 * rows + _LEGEND_ROW * len(histories) / 2 + 0.2)
    for axes, key in zip(grid.flat, keys, strict=False):
        axes.set(title=key, xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        for name, history in histories.items():
            style = line_style(order.index(name))
            steps, values = _curve(history, key)
            axes.plot(steps, values, marker="." if len(steps) < 12 else "", lw=1.3, **style)
            if key == "validation_f1":
                axes.plot(*_curve(history, _FLOOR), color=style["color"], ls=":", lw=0.8)
        axes.set_xlim(0, 1.03 * max(history[-1]["step"] for history in histories.values()))
    for axes in grid.flat[len(keys) :]:
        axes.remove()
    _name_runs(figure, list(histories), order, columns=2)
    return figure


def discrepancies(gaps: np.ndarray, run: int) -> Figure:
    figure, ((axes,),) = panels(1, 1, 5.4, 2.2)
    axes.stairs(gaps, fill=True, color=line_style(run)["color"])
    axes.set(xlabel="feature", ylabel="discrepancy (%)", xlim=(0, len(gaps)), ylim=(0, 200))
    axes.set_title(f"mean {gaps.mean():.1f}, median {np.median(gaps):.1f}")
    return figure


def probes(accuracies: Mapping[str, list[float]], order: Sequence[str]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 7, 2.9 + _LEGEND_ROW * len(accuracies))
    for name, values in accuracies.items():
        sites = range(2 * SITES)[-len(values) :]  # a backbone may have no stages
        axes.plot(sites, values, marker="o", clip_on=False, **line_style(order.index(name)))
    kinds = ["residual"] * SITES + ["transformer"] * SITES
    axes.set_xticks(range(len(kinds)), [f"block {n}\n{kind}" for n, kind in enumerate(kinds, 1)])
    axes.axhline(50, color=_GREY, lw=0.8, ls="--")
    axes.annotate("chance", (0, 51), color=_GREY)
    axes.set(ylabel="domain accuracy (%)", ylim=(min(45, *map(min, accuracies.values())), 100))
    _name_runs(figure, list(accuracies), order, columns=1)
    return figure


def au_embedding(embedding: Embedding, aus: tuple[int, ...]) -> Figure:
    """The same points in every panel, coloured by one AU's label."""
    columns = min(len(aus), 5)
    rows = -(-len(aus) // columns)
    figure, grid = panels(rows, columns, max(2.2 * columns, 3), 2.1 * rows + 0.3)
    kinds = {1: ("present", COLOURS[1]), 0: ("absent", COLOURS[0]), UNKNOWN: ("unknown", _GREY)}
    labels = embedding.frames.labels(aus)
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, au, column in zip(grid.flat, aus, labels.T, strict=False):
        colours = [kinds[label][1] for label in column.tolist()]
        axes.scatter(*embedding.points.T, c=colours, s=7, linewidths=0, rasterized=True)
        axes.set_title(au_name(au) + " (sampled by)" * (au == embedding.balanced_au))
    _name_colours(figure, dict(kind for label, kind in kinds.items() if label in labels), 3)
    return figure


def group_embedding(embedding: GroupEmbedding) -> Figure:
    figure, ((axes,),) = panels(1, 1, 3.4, 3.3)
    colours = dict(zip(embedding.points, COLOURS[2:] + COLOURS[:2], strict=False))
    for name, points in embedding.points.items():
        axes.scatter(*points.T, color=colours[name], s=9, linewidths=0, rasterized=True)
    axes.set_axis_off()
    _name_colours(figure, colours, 1 + (len(colours) > 2))
    return figure


def _curve(history: list[Row], key: str) -> tuple[np.ndarray, np.ndarray]:
    points = np.array([(row["step"], row[key]) for row in history if key in row]).reshape(-1, 2)
    if len(points) > _MOST_POINTS:
        points = np.array([part.mean(axis=0) for part in np.array_split(points, _MOST_POINTS)])
    return points[:, 0], points[:, 1]


def _name_runs(figure: Figure, names: list[str], order: Sequence[str], columns: int) -> None:
    handles = [Line2D([], [], **line_style(order.index(name))) for name in names]
    _legend(figure, handles, names, columns)


def _name_colours(figure: Figure, colours: Mapping[str, str], columns: int) -> None:
    handles = [Line2D([], [], color=colour, marker="o", ls="") for colour in colours.values()]
    _legend(figure, handles, list(colours), columns)


def _legend(figure: Figure, handles: list[Line2D], names: list[str], columns: int) -> None:
    width = int(11 * figure.get_figwidth() / columns)  # characters
    labels = [textwrap.fill(printable(name), width) for name in names]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
