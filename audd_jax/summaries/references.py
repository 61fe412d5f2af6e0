"""What a table is compared with: a coder's intervals, or another program's frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from audd_jax.inference.columns import BOX, decision_column
from audd_jax.summaries.events import Cleaning, find_events, signal_of
from audd_jax.summaries.frame_tables import NOSE, FrameTable, Predictions, frame_table
from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.errors import UserError
from data_pipelines.importers.coders.codings import Coding, Rules, coders_files, read_codings
from data_pipelines.importers.coders.people import Who, read_people
from data_pipelines.importers.coders.reading import Reading, Videos
from data_pipelines.importers.listing import some_of
from data_pipelines.importers.names import VideoNames

_LARGEST_DRIFT = 0.1  # between two clocks that count the same frames


class Reference(Protocol):
    @property
    def video(self) -> str: ...

    @property
    def who(self) -> Who: ...

    @property
    def aus(self) -> frozenset[str]: ...

    def labels(self, frames: pd.DataFrame, aus: Sequence[str]) -> np.ndarray:
        """Returns [frames, aus]. `frames` has a row for each frame, with the face's box if seen."""


class _Coder(NamedTuple):
    video: str
    who: Who
    aus: frozenset[str]
    coding: Coding

    def labels(self, frames: pd.DataFrame, aus: Sequence[str]) -> np.ndarray:
        return self.coding.labels(frames["timestamp"].to_numpy(), [int(au[2:]) for au in aus])


@dataclass(frozen=True)
class _Program:
    video: str
    who: Who
    aus: frozenset[str]
    table: FrameTable
    name: str  # of the video, in that table
    cleaning: Cleaning

    def labels(self, frames: pd.DataFrame, aus: Sequence[str]) -> np.ndarray:
        """Its decisions get the same shortest duration as ours, or flicker would be its events."""
        [(_, rows)] = self.table.recordings([self.name])
        rows = self._same_face(rows, frames.set_index("frame"))
        labels = pd.DataFrame(UNKNOWN, frames["frame"], aus)
        for au in self.aus.intersection(aus):
            signal = signal_of(rows, decision_column(au))
            labels.loc[signal.frames, au] = find_events(
                signal, 0, self.cleaning.of(au)
            ).present.astype(int)
        return labels.to_numpy()

    def _same_face(self, rows: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
        """Returns its rows of our face, on our clock."""
        # OpenFace's clock is the frame rate that a file states, which may be far out.
        as_many_frames = rows["frame"].iloc[-1] == ours.index[-1]
        rows = rows[rows["frame"].isin(ours.index) & rows["face_id"].notna()]
        ours = ours.loc[rows["frame"]]
        if len(rows) and not as_many_frames:
            theirs, mine = rows["timestamp"].iloc[-1], ours["timestamp"].iloc[-1]
            if abs(theirs - mine) > max(_LARGEST_DRIFT * mine, 0.1):
                raise UserError(
                    f"{self.table.path}: frame {rows['frame'].iloc[-1]:.0f} is at {theirs:g} s, "
                    f"and in {self.video} at {mine:g} s; run both programs on the same file"
                )
        rows = rows.assign(timestamp=ours["timestamp"].to_numpy(), end=ours["end"].to_numpy())
        places = rows.filter(NOSE).to_numpy()
        if set(BOX) <= set(rows):
            places = rows[BOX[:2]].to_numpy() + rows[BOX[2:]].to_numpy() / 2
        if places.shape[1] == len(NOSE) and set(BOX) <= set(ours):
            within = places - ours[BOX[:2]].to_numpy()
            rows = rows[((within >= 0) & (within <= ours[BOX[2:]].to_numpy())).all(axis=1)]
            return rows.drop_duplicates("frame", keep=False)
        if rows["frame"].duplicated().any():
            raise UserError(
                f"{self.table.path}: has several faces and no landmarks to tell them by; run "
                "OpenFace with -2Dfp, or keep the rows of one face"
            )
        return rows


def read_references(
    sources: Sequence[Path], predictions: Predictions, rules: Rules, cleaning: Cleaning
) -> tuple[list[Reference], list[str]]:
    """Returns a reference for each person and video that both sides have, and notes."""
    names = VideoNames(predictions.lengths)
    videos = Videos(lambda name, file: names.find(name, str(file)), predictions.lengths.__getitem__)
    own = {table.path.resolve() for table in predictions.tables}
    files = [path for path in coders_files(sources, rules.who) if path.resolve() not in own]
    if not files:
        raise UserError(f"{sources[0]}: is the table itself; name a coder's file or OpenFace's CSV")
    if tables := [table for table in map(frame_table, files) if table]:
        # OpenFace writes a text file of details beside each table.
        read = {table.path for table in tables}
        if other := [path for path in files if path not in read and path.suffix != ".txt"]:
            raise UserError(
                f"{other[0]}: is not of the same kind as {tables[0].path}; give one at a time"
            )
        reading = Reading(videos)
        references: list[Reference] = list(_programs(tables, reading, rules, cleaning))
        missing = f"Not among the table's videos: {some_of(list(reading.missing))}."
        if not references:
            raise UserError(
                f"{tables[0].path}: nothing to compare; name it as its video is. {missing}"
            )
        return references, [missing] * bool(reading.missing)
    codings, notes = read_codings(files, videos, rules)
    return [
        _Coder(one.video, one.who, frozenset(map(au_name, one.aus)), one) for one in codings
    ], notes


def _programs(
    tables: list[FrameTable], reading: Reading, rules: Rules, cleaning: Cleaning
) -> Iterator[_Program]:
    found: dict[str, tuple[FrameTable, str]] = {}
    for table in tables:
        chunks = table.chunks(["input", "frame"])
        for name in dict.fromkeys(name for chunk in chunks for name in chunk["input"].unique()):
            video = reading.video(name if "input" in table.positions else "", table.path)
            if video and found.setdefault(video, (table, name)) != (table, name):
                raise UserError(
                    f"{table.path}: {found[video][0].path} is for {video} too; leave one out"
                )
    people = read_people(rules.who, found) if rules.who else {}
    for video, (table, name) in found.items():
        aus = frozenset(table.aus).intersection(map(au_name, rules.aus) if rules.aus else table.aus)
        for who in people.get(video, [Who()]):
            yield _Program(video, who, aus, table, name, cleaning)
