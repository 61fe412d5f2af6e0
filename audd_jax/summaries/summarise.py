"""Write the events, the summary, the ELAN files and the pictures of a table's recordings."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from audd_jax.summaries.elan_file import write_elan
from audd_jax.summaries.events import Events, gaps, with_ends
from audd_jax.summaries.finder import EventFinder, Found
from audd_jax.summaries.measures import event_columns, trial_columns
from audd_jax.summaries.pictures import Lane, draw_events
from audd_jax.summaries.results import results_folder
from audd_jax.summaries.trials import Trial
from data_pipelines.errors import UserError
from data_pipelines.importers.listing import some_of
from data_pipelines.importers.names import short_names
from data_pipelines.spreadsheet import write_csv, write_csv_parts

EVENTS_FILE, SUMMARY_FILE = "events.csv", "summary.csv"
MOST_DRAWN = 6  # people in one picture
_DECIMALS = 6
People = dict[int | None, dict[str, Found]]  # by face_id, or under None if no face was found


def summarise(finder: EventFinder, out: Path, *, overwrite: bool) -> list[str]:
    """Returns lines that say what was written, and what the user should check."""
    lengths = finder.predictions.lengths
    finder.require_baseline([video for video in lengths if finder.trials[video]])
    names, summaries, totals = short_names(lengths), [], Counter[str]()
    split_up, no_baseline = [], []

    def recordings(folder: Path) -> Iterator[pd.DataFrame]:
        for video, rows in finder.predictions.recordings(lengths):
            rows = with_ends(rows)
            groups = [(int(key), own) for key, own in rows.groupby("face_id")]
            people: People = {key: finder.find(video, key, own) for key, own in groups}
            people = people or {None: finder.find(video, None, rows[:0])}
            summaries.append(_summary(finder, video, people))
            events = _events(finder, video, people)
            seen = {key: {au: one.events for au, one in people[key].items()} for key, _ in groups}
            trials = [trial for trial in finder.trials[video] if trial.place]
            elan = Path("elan", f"{names[video]}.eaf")
            write_elan(folder / elan, (out / elan).parent, video, lengths[video], seen, trials)
            _draw(
                folder / "pictures" / f"{names[video]}.png", video, lengths[video], people, trials
            )
            totals.update(people=len(groups), events=len(events))
            if len(groups) > rows.groupby("frame").size().max():
                split_up.append(video)
            if finder.baseline and summaries[-1]["resting"].isna().any():
                no_baseline.append(video)
            yield events

    with results_folder(out, finder.settings(), overwrite=overwrite) as folder:
        write_csv_parts(recordings(folder), folder / EVENTS_FILE)
        write_csv(summary := pd.concat(summaries), folder / SUMMARY_FILE)
    notes = {
        "More face_ids than faces at any one time, so a person may be in several rows (`audd "
        "predict --people N` keeps them whole)": split_up,
        "Some AU was not scorable at rest, and keeps the model's threshold": no_baseline,
    }
    scorable = summary["scorable_seconds"].sum() / (summary["end"] - summary["start"]).sum()
    return [
        *finder.notes,
        *(f"{title}: {some_of(videos)}." for title, videos in notes.items() if videos),
        f"Wrote {out}: {SUMMARY_FILE}, {EVENTS_FILE}, elan/ and pictures/. Recordings: "
        f"{len(lengths):,}. People: {totals['people']:,}. Events: {totals['events']:,}. Scorable: "
        f"{scorable:.0%} of the time.",
    ]


def _events(finder: EventFinder, video: str, people: People) -> pd.DataFrame:
    parts = [
        pd.DataFrame(
            {"input": video, "face_id": face_id, "au": au}
            | event_columns(found.events, finder.trials_of(video, face_id))
        )
        for face_id, aus in people.items()
        for au, found in aus.items()
    ]
    table = pd.concat(parts).astype({"face_id": "Int64"})
    return table.sort_values(["face_id", "onset"], kind="stable").round(_DECIMALS)


def _summary(finder: EventFinder, video: str, people: People) -> pd.DataFrame:
    parts = []
    for face_id, aus in people.items():
        trials = finder.trials_of(video, face_id)
        labels = pd.DataFrame([dict(trial.labels) for trial in trials])
        keys = {"input": video, "face_id": face_id, "trial": [trial.name for trial in trials]}
        own = pd.concat(
            pd.DataFrame(keys | {"au": au} | trial_columns(found, trials))
            for au, found in aus.items()
        )
        if taken := list(labels.columns.intersection(own.columns)):
            raise UserError(f"{trials[0].place}: the summary has its own {taken[0]}; rename it")
        parts.append(own.join(labels).sort_index(kind="stable"))
    return pd.concat(parts).astype({"face_id": "Int64", "onsets": "Int64"}).round(_DECIMALS)


def _draw(path: Path, video: str, length: float, people: People, trials: list[Trial]) -> None:
    def frames_seen(face_id: int | None) -> int:
        return max(len(found.events.signal.frames) for found in people[face_id].values())

    most_seen = sorted(people, key=frames_seen, reverse=True)[:MOST_DRAWN]
    drawn = {
        "no face" if face_id is None else f"face {face_id}": _lanes(aus, length)
        for face_id, aus in people.items()
        if face_id in most_seen
    }
    rest = f" (the {MOST_DRAWN} most seen of {len(people)} faces)" * (len(people) > MOST_DRAWN)
    draw_events(path, video + rest, (0, length), drawn, ["present", "not scorable"], trials)


def _lanes(aus: Mapping[str, Found], length: float) -> dict[str, list[Lane]]:
    return {au: [_lane(found.events, length)] for au, found in aus.items()}


def _lane(events: Events, length: float) -> Lane:
    return Lane(np.column_stack([events.onsets, events.offsets]), gaps(events.signal, length))
