"""Write a recording's events as an ELAN file, for a coder to check beside the video."""

import mimetypes
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pympi.Elan import Eaf

from audd_jax.summaries.events import Events, gaps
from audd_jax.summaries.trials import Trial
from data_pipelines.errors import escaped


def write_elan(
    path: Path,
    final_folder: Path,
    video: str,
    length: float,
    people: Mapping[int, Mapping[str, Events]],
    trials: Sequence[Trial],
) -> None:
    """The file finds its video from `final_folder`, where it will lie."""
    eaf = Eaf(author="audd-jax")
    eaf.remove_tier("default")
    location = Path(video).absolute()
    relative = Path(os.path.relpath(location, final_folder)).as_posix()
    kind = mimetypes.guess_type(location.name)[0]
    kind = kind if kind and kind.startswith("video") else "video/*"
    eaf.add_linked_file(escaped(f"file://{location.as_posix()}"), escaped(relative), kind)

    def annotate(tier: str, stretches: Iterable[Sequence[float]], value: str) -> None:
        for stretch in stretches:
            start, end = (round(1000 * float(seconds)) for seconds in stretch)
            if start < end:
                eaf.add_annotation(tier, start, end, escaped(value))

    free_from: dict[str, float] = {}  # the annotations of one tier may not overlap
    for trial in sorted(trials, key=lambda trial: trial.start):
        free = (tier for tier, since in free_from.items() if since <= trial.start)
        if (tier := next(free, f"trials {len(free_from) + 1}")) not in free_from:
            eaf.add_tier(tier)
        free_from[tier] = trial.end
        annotate(tier, [(trial.start, min(trial.end, length))], trial.name)
    for face_id, aus in people.items():
        for au, events in aus.items():
            eaf.add_tier(tier := f"face {face_id} {au}", part=f"face {face_id}")
            annotate(tier, zip(events.onsets, events.offsets, strict=True), au)
            unseen = gaps(events.signal, length)
            # A short gap inside an event is part of it.
            between = events.onsets.searchsorted(
                unseen[:, 0], "right"
            ) == events.offsets.searchsorted(unseen[:, 0], "right")
            annotate(tier, unseen[between], "unscorable")
    path.parent.mkdir(parents=True, exist_ok=True)
    eaf.to_file(path)
