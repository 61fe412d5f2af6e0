"""One person's AUs over a video."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from audd_jax.inference.table import decision_column
from data_pipelines.atomic import atomic_path
from data_pipelines.aus import described


def write_timeline(
    table: pd.DataFrame, face_id: int, thresholds: Mapping[str, float], path: Path
) -> None:
    """`table` has the whole video's rows, so the curves break where the person is out of view."""
    seconds = table.groupby("frame")["timestamp"].first()
    own = table[table["face_id"].eq(face_id).fillna(False)].set_index("frame")
    own = own.drop(columns="input").astype(float).reindex(seconds.index)
    flagged = (own["profile"] == 1) | (own["tiny"] == 1)
    # Each frame is a step that lasts until the next, so that a single frame shows.
    edges = np.append(seconds, seconds.iloc[-1] + np.nan_to_num(seconds.diff().iloc[-1], nan=1))

    def steps(values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        return np.repeat(edges, 2)[1:-1], np.repeat(values.to_numpy(), 2)

    figure = Figure(figsize=(10, 1.2 + 0.8 * len(thresholds)), layout="constrained")
    panels = figure.subplots(len(thresholds), sharex=True, squeeze=False)[:, 0]
    for panel, (au, threshold) in zip(panels, thresholds.items(), strict=True):
        times, probabilities = steps(own[au])
        present = steps(own[decision_column(au)] == 1)[1]
        shade = {"linewidth": 0, "color": "0.85", "label": "profile or tiny"}
        panel.fill_between(times, 1, where=steps(flagged)[1], **shade)
        panel.fill_between(times, probabilities, where=present, color="#56b4e9", label="present")
        panel.plot(times, probabilities, color="#004a77", linewidth=1, label="probability")
        panel.axhline(threshold, color="0.4", linewidth=0.7, linestyle="--", label="threshold")
        panel.set(xlim=(edges.min(), edges.max()), ylim=(-0.04, 1.04), yticks=(0, 1))
        panel.set_ylabel(described(au).replace(" ", "\n", 1), rotation=0, ha="right", va="center")
    panels[-1].set_xlabel("seconds")
    labels = panels[0].get_legend_handles_labels()
    figure.legend(*labels, loc="outside lower right", ncols=4, frameon=False)
    figure.suptitle(f"{Path(table['input'].iloc[0]).name}, face {face_id}", parse_math=False)
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=110)
