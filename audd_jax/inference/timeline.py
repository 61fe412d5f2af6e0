"""One person's AUs over a video."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from data_pipelines.aus import described

MOST_STEPS = 1000  # about one for each pixel; in a longer video a step holds several frames


class Steps(NamedTuple):
    frames: int  # in each step
    edges: pd.Series  # the seconds at which each step starts, and the last one ends
    people: dict[int, pd.DataFrame]  # the highest value of each column, in the steps in view


def steps_of(tables: Iterable[pd.DataFrame], last_frame: int, aus: list[str]) -> Steps:
    """Reads a video's table in pieces, and keeps no more of it than a picture can show."""
    frames = -(-last_frame // MOST_STEPS)
    starts, last_times = [], np.zeros(0)
    pieces: dict[int, list[pd.DataFrame]] = defaultdict(list)
    for table in tables:
        step = (table["frame"] - 1) // frames
        starts.append(table["timestamp"].groupby(step).first())
        last_times = np.append(last_times, table["timestamp"])
        last_times = pd.unique(last_times)[-2:]
        for face_id, own in table[[*aus, "profile", "tiny"]].groupby(table["face_id"]):
            pieces[int(face_id)].append(own.groupby(step).max())
    edges = pd.concat(starts).groupby(level=0).first()
    # The last frame lasts as long as the one before, so that a single frame shows.
    edges[edges.index[-1] + 1] = last_times[-1] + (np.ptp(last_times) or 1)
    people = {key: pd.concat(own).groupby(level=0).max() for key, own in pieces.items()}
    return Steps(frames, edges, people)


def write_timeline(
    steps: Steps, face_id: int, thresholds: Mapping[str, float], name: str, path: Path
) -> None:
    """The curves break where the person is out of view."""
    own = steps.people[face_id].reindex(steps.edges.index[:-1])
    flagged = (own["profile"] == 1) | (own["tiny"] == 1)
    times = np.repeat(steps.edges.to_numpy(), 2)[1:-1]
    curve = "probability" if steps.frames == 1 else f"highest probability in {steps.frames} frames"

    figure = Figure(figsize=(10, 1.2 + 0.8 * len(thresholds)), layout="constrained")
    panels = figure.subplots(len(thresholds), sharex=True, squeeze=False)[:, 0]
    for panel, (au, threshold) in zip(panels, thresholds.items(), strict=True):
        probabilities = np.repeat(own[au].to_numpy(), 2)
        present = probabilities >= threshold
        shade = {"linewidth": 0, "color": "0.85", "label": "profile or tiny"}
        panel.fill_between(times, 1, where=np.repeat(flagged.to_numpy(), 2), **shade)
        panel.fill_between(times, probabilities, where=present, color="#56b4e9", label="present")
        panel.plot(times, probabilities, color="#004a77", linewidth=1, label=curve)
        panel.axhline(threshold, color="0.4", linewidth=0.7, linestyle="--", label="threshold")
        panel.set(xlim=(times.min(), times.max()), ylim=(-0.04, 1.04), yticks=(0, 1))
        panel.set_ylabel(described(au).replace(" ", "\n", 1), rotation=0, ha="right", va="center")
    panels[-1].set_xlabel("seconds")
    labels = panels[0].get_legend_handles_labels()
    figure.legend(*labels, loc="outside lower right", ncols=4, frameon=False)
    figure.suptitle(f"{name}, face {face_id}", parse_math=False)
    figure.savefig(path, dpi=110)
