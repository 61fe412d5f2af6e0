"""Figures laid over faces. `_picture` is the only place where a dataset's pixels enter one."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from audd_jax.analysis.figures.style import panels
from audd_jax.analysis.findings import PICTURE_SIZE, Drops, Evidence
from audd_jax.analysis.samples import Mistakes, model_view
from audd_jax.models.architecture import SITES
from audd_jax.protocol import Frames
from data_pipelines.aus import au_name

_EXAMPLES = 2
_CELL = 1.0  # inches
_HEAT = colormaps["inferno"]
_FACE = (0, 1, 1, 0)
# Centre, width and height in an aligned crop: the head, eyes, nose and mouth.
_OUTLINE = (
    ((0.5, 0.5), 0.78, 0.96),
    ((0.32, 0.33), 0.16, 0.06),
    ((0.68, 0.33), 0.16, 0.06),
    ((0.5, 0.57), 0.14, 0.05),
    ((0.5, 0.73), 0.3, 0.07),
)


def evidence_maps(evidence: list[Evidence], *, faces: bool) -> Figure:
    """A column for each AU or combination: the mean map, and below it single faces."""
    rows, columns = 1 + _EXAMPLES * faces, len(evidence)
    figure, grid = panels(rows, columns, _CELL * columns + 0.4, _CELL * rows + 0.4)
    for (top, *examples), found in zip(grid.T, evidence, strict=True):
        top.set_title(f"{'+'.join(map(au_name, found.aus))}\n{len(found.frames)} faces")
        mean = found.maps.mean(axis=0)
        top.imshow(mean, _HEAT, vmin=0, vmax=mean.max() or 1, extent=_FACE)
        _outline(top, "white")
        for index, axes in enumerate(examples[: len(found.frames)]):
            grey = _picture(found.frames, index).mean(axis=2, keepdims=True)
            heat = _HEAT(found.maps[index])[..., :3]
            axes.imshow(0.55 * grey / max(grey.max(), 1) + 0.44 * heat, extent=_FACE)
    for axes, title in zip(grid[:, 0], ["mean"] + ["one face"] * (rows - 1), strict=True):
        axes.set_ylabel(title)
    _bare(grid)
    return figure


def dropped_regions(drops: Drops) -> Figure:
    figure, grid = panels(1, SITES, 5.4, 1.9)
    # The same reach either side of the even rate, and enough that noise stays pale.
    reach = max(np.abs(drops.maps - drops.even_rate).max(), 10)
    limits = {"vmin": drops.even_rate - reach, "vmax": drops.even_rate + reach}
    for block, (axes, rates) in enumerate(zip(grid.flat, drops.maps, strict=True), SITES + 1):
        image = axes.imshow(rates, "RdBu_r", extent=_FACE, **limits)
        axes.set_title(f"after block {block}")
        _outline(axes, "black")
    bar = figure.colorbar(image, ax=grid, label="dropped (%)", shrink=0.85)
    bar.ax.set_ylim(max(limits["vmin"], 0), min(limits["vmax"], 100))
    bar.ax.axhline(drops.even_rate, color="black", lw=0.8)
    _bare(grid)
    return figure


def mistaken_faces(mistakes: list[Mistakes], count: int) -> Figure:
    """A column for each AU: `count` misses above `count` false alarms."""
    aus = list(dict.fromkeys(found.au for found in mistakes))
    figure, grid = panels(2 * count, len(aus), _CELL * len(aus) + 0.4, 2.3 * _CELL * count + 0.3)
    for axes in grid.flat:
        axes.set(xlim=(0, 1), ylim=(1, 0), aspect="equal")
    for found in mistakes:
        column = grid[:, aus.index(found.au)]
        column[0].set_title(au_name(found.au))
        cells = column[:count] if found.missed else column[count:]
        for index, probability in enumerate(found.probabilities):
            cells[index].imshow(_picture(found.frames, index), extent=_FACE)
            cells[index].set_xlabel(f"{probability:.3f}", labelpad=1)
        for axes in cells[len(found.frames) :]:
            axes.text(0.5, 0.5, "none", color="#999999", ha="center", va="center")
    for row, axes in enumerate(grid[:, 0]):
        axes.set_ylabel("missed" if row < count else "false alarm")
    _bare(grid)
    return figure


def _picture(frames: Frames, index: int) -> np.ndarray:
    return model_view(frames.where(np.array([index])), PICTURE_SIZE)[0]


def _outline(axes: Axes, colour: str) -> None:
    for centre, width, height in _OUTLINE:
        axes.add_patch(Ellipse(centre, width, height, fill=False, color=colour, lw=0.7, alpha=0.7))


def _bare(grid: np.ndarray) -> None:
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
