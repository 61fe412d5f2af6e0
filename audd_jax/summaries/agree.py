"""Compare a table's events with a reference, recording by recording."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from audd_jax.evaluation.resampling import FEWEST_SUBJECTS
from audd_jax.inference.columns import BOX
from audd_jax.summaries.agreement import COUNTS, MEASURES, agreement_table, count, measures, runs
from audd_jax.summaries.events import with_ends
from audd_jax.summaries.finder import EventFinder
from audd_jax.summaries.references import Reference
from audd_jax.summaries.results import results_folder
from data_pipelines.aus import UNKNOWN, described
from data_pipelines.errors import UserError
from data_pipelines.faces.choice import LARGEST, region_of
from data_pipelines.importers.listing import some_of
from data_pipelines.importers.names import short_names
from data_pipelines.spreadsheet import write_csv

AGREEMENT_FILE, RECORDINGS_FILE = "agreement.csv", "recordings.csv"
_DECIMALS = 4


def agree(
    finder: EventFinder,
    references: Sequence[Reference],
    face: str,
    out: Path | None,
    settings: dict[str, Any],
    *,
    overwrite: bool,
) -> list[str]:
    """Returns the lines to print. `face` is for references that name none of their own."""
    ours = finder.predictions.thresholds.keys()
    theirs = frozenset().union(*(reference.aus for reference in references))
    if not (aus := [au for au in ours if au in theirs]):
        raise UserError(
            f"No AU is shared: the table has {' '.join(ours)}, and the reference "
            f"{' '.join(sorted(theirs))}. Use a model that has those."
        )
    by_video = defaultdict(list)
    for reference in references:
        by_video[reference.video].append(reference)
    finder.require_baseline(by_video)
    names, counts, coded = short_names(by_video), {}, 0
    settings = finder.settings() | settings
    with results_folder(out, settings, overwrite=overwrite) if out else nullcontext() as folder:
        for video, rows in finder.predictions.recordings(by_video):
            rows, compared = with_ends(rows), {}
            frames = rows.drop_duplicates("frame")[["frame", "timestamp", "end"]]
            for reference in by_video[video]:
                choice = reference.who.face or face
                own = _rows_of(choice, video, rows)
                seen = frames.merge(own.filter(["frame", *BOX]), on="frame", how="left")
                title = f"face {choice}" if choice.isdigit() else f"{choice} face".strip()
                compared[title] = (
                    _decisions(finder, video, own, frames, aus),
                    reference.labels(seen, aus),
                )
            counts[video] = np.sum([_counts(*pair) for pair in compared.values()], axis=0)
            coded += sum((labels != UNKNOWN).sum() for _, labels in compared.values())
            if folder:
                _draw(folder / "pictures" / f"{names[video]}.png", video, frames, aus, compared)
        scored = {video: own for video, own in counts.items() if own.any()}
        if not scored:
            raise UserError(
                f"{some_of(list(counts))}: no frame is scored on both sides; check --face"
            )
        table = agreement_table(np.stack(list(scored.values())), aus)
        if folder:
            write_csv(table.round(_DECIMALS), folder / AGREEMENT_FILE)
            write_csv(_by_recording(counts, aus).round(_DECIMALS), folder / RECORDINGS_FILE)
    notes = {
        "Not in the table, so not compared": sorted(theirs - ours),
        "No frame is scored on both sides in": [video for video in counts if video not in scored],
    }
    intervals = "In brackets are 95% intervals over recordings."
    if len(scored) < FEWEST_SUBJECTS:
        intervals = f"Intervals need {FEWEST_SUBJECTS} recordings."
    share = sum(own[:, :4].sum() for own in scored.values()) / coded
    return [
        *(f"{title}: {some_of(items)}." for title, items in notes.items() if items),
        *_printed(table).splitlines(),
        f"Recordings: {len(scored):,}. The table scores {share:.0%} of what the reference does.",
        intervals,
        *([f"Wrote {out}: {AGREEMENT_FILE}, {RECORDINGS_FILE} and pictures/."] if out else []),
    ]


def _rows_of(choice: str, video: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows of the face that is meant, at most one for each frame."""
    faces = rows[rows["face_id"].notna()]
    if choice.isdigit():
        faces = faces[faces["face_id"] == int(choice)]
    elif choice and not set(BOX) <= set(rows):
        raise UserError(f"{video}: its rows have no boxes; give --face a face_id")
    elif choice == LARGEST:
        faces = faces.sort_values(["frame", "face_width"]).drop_duplicates("frame", keep="last")
    elif choice:
        region, shape = region_of(choice), _frame_shape(video)
        faces = faces[
            [region.holds(box, shape) for box in faces[BOX].to_numpy().tolist()]
            or np.zeros(0, bool)
        ]
    if (shared := faces[faces["frame"].duplicated(keep=False)]).size:
        first = shared[shared["frame"] == shared["frame"].iloc[0]]
        raise UserError(
            f"{video}, frame {first['frame'].iloc[0]:.0f}: has the faces "
            f"{some_of([f'{face_id:.0f}' for face_id in first['face_id']])}"
            f"{f' within {choice}' * bool(choice)}; say who was coded with --face or a --who "
            "table: left, right, a region X0,Y0,X1,Y1 or a face_id"
        )
    return faces


def _frame_shape(video: str) -> tuple[int, ...]:
    """The table has boxes in pixels, and not the size of the frame."""
    from data_pipelines.media.videos import read_video

    if Path(video).is_file():
        with closing(read_video(Path(video))) as frames:
            for frame in frames:
                return frame.rgb().shape
    raise UserError(
        f"{video}: can't be opened to see where its sides are; work in the folder where `audd "
        "predict` ran, or name the face by its face_id"
    )


def _decisions(
    finder: EventFinder, video: str, rows: pd.DataFrame, frames: pd.DataFrame, aus: list[str]
) -> np.ndarray:
    """Returns [frames, aus] from the events that `audd summarise` finds for each face_id."""
    decisions = np.full((len(frames), len(aus)), UNKNOWN, np.int8)
    for face_id, own in rows.groupby("face_id"):
        found = finder.find(video, int(face_id), own)
        for column, au in enumerate(aus):
            events = found[au].events
            decisions[frames["frame"].searchsorted(events.signal.frames), column] = events.present
    return decisions


def _counts(decisions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    both = (decisions != UNKNOWN) & (labels != UNKNOWN)
    columns = zip(labels.T == 1, decisions.T == 1, both.T, strict=True)
    return np.stack([count(theirs[known], ours[known]) for theirs, ours, known in columns])


def _by_recording(counts: dict[str, np.ndarray], aus: list[str]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([counts, aus], names=["input", "au"])
    stacked = np.concatenate(list(counts.values()))
    table = pd.DataFrame(measures(stacked), index, MEASURES)
    return table.join(pd.DataFrame(stacked, index, COUNTS)).reset_index()


def _printed(table: pd.DataFrame) -> str:
    shown = pd.DataFrame(index=[*map(described, table["au"][:-1]), "mean"])
    for name, title, digits in zip(MEASURES, ("kappa", "F1", "event F1"), (2, 1, 1), strict=True):
        shown[title] = [
            "-"
            if np.isnan(value)
            else f"{value:.{digits}f}"
            + ("" if np.isnan(low) else f" ({low:.{digits}f} to {high:.{digits}f})")
            for value, low, high in table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
    sizes = {"events": table["events"], "theirs": table["reference_events"]}
    for title, values in (sizes | {"frames": table[COUNTS[:4]].sum(axis=1)}).items():
        shown[title] = [*(f"{value:,}" for value in values[:-1]), ""]
    return shown.to_string()


def _draw(
    path: Path,
    video: str,
    frames: pd.DataFrame,
    aus: list[str],
    compared: dict[str, tuple[np.ndarray, np.ndarray]],
) -> None:
    from audd_jax.summaries.pictures import Lane, draw_events

    edges = np.append(frames["timestamp"], frames["end"].iloc[-1])
    people = {
        title: {
            au: [
                Lane(edges[runs(side[:, k] == 1)], edges[runs(side[:, k] == UNKNOWN)])
                for side in sides
            ]
            for k, au in enumerate(aus)
        }
        for title, sides in compared.items()
    }
    # A coder may have gone through one minute of an hour.
    known = np.flatnonzero(np.any([labels != UNKNOWN for _, labels in compared.values()], (0, 2)))
    span = (edges[known[0]], edges[known[-1] + 1]) if len(known) else (edges[0], edges[-1])
    draw_events(path, video, span, people, ["the table", "the reference", "not scored"])
