"""Read a table of frames, `audd predict`'s or OpenFace's, one recording at a time."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from audd_jax.inference.columns import BOX, decision_column
from audd_jax.inference.note import note_path, read_note
from audd_jax.thresholds import THRESHOLD
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError, first_line
from data_pipelines.importers.labels import WORDS, au_number, au_positions, decided_au
from data_pipelines.importers.listing import printable
from data_pipelines.importers.tables import SAVE_AS_UTF8, WORKBOOK_SUFFIXES, find_header
from data_pipelines.media.kinds import as_on_disk, files_under
from data_pipelines.progress import progress_bar
from data_pipelines.spreadsheet import as_it_was

NOSE = ["x_30", "y_30"]  # its tip, among OpenFace's landmarks
_FLAGS = ["profile", "tiny"]
_FIELDS = ["input", "frame", "timestamp", "face_id", "success", *_FLAGS, *BOX]
_AS_WRITTEN = "use the table as it was written"
_SAME_MODEL, _MADE_BY = ("model_sha256", "thresholds"), ("model", "model_sha256", "version")
_ROWS_AT_ONCE = 100_000
_RANGES = {"frame": (0, 1e9), "timestamp": (0, 1e8), "face_id": (0, 1e9)}
_BLANKS = sorted(
    {spelt for word, label in WORDS.items() if label < 0 for spelt in (word, word.upper())}
)


@dataclass(frozen=True)
class FrameTable:
    path: Path
    header_line: int
    delimiter: str
    positions: dict[str, int]  # of the columns that are read, under our names for them
    aus: tuple[str, ...]

    def recordings(
        self, wanted: Collection[str] | None = None
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yields each input's name and rows, with the AUs of unscorable rows as NaN."""
        runs = (
            run
            for chunk in self.chunks(self.positions)
            for run in chunk.groupby("input", sort=False)
        )
        seen = set()
        for name, parts in itertools.groupby(runs, lambda run: str(run[0])):
            if name in seen:
                raise UserError(f"{self.path}: the rows of {name} are not together; sort by input")
            seen.add(name)
            if wanted is None or name in wanted:
                yield name, self._tidy(name, pd.concat(rows for _, rows in parts))

    def chunks(self, columns: Collection[str]) -> Iterator[pd.DataFrame]:
        """Yields some rows at a time, indexed by their line. All but `input` are numbers."""
        names = {at: name for name, at in self.positions.items() if name in columns}
        text = {at: str for at, name in names.items() if name == "input"}
        try:
            with pd.read_csv(
                self.path,
                sep=self.delimiter,
                header=None,
                skiprows=self.header_line,
                names=range(max(self.positions.values()) + 1),
                usecols=list(names),
                index_col=False,
                dtype=text,
                na_values=[*_BLANKS, "NaN"],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=_ROWS_AT_ONCE,
            ) as reader:
                for chunk in reader:
                    chunk.index += self.header_line + 1
                    yield self._typed(chunk.rename(columns=names).dropna(how="all"))
        except UnicodeDecodeError:
            raise UserError(f"{self.path}: not UTF-8; {SAVE_AS_UTF8}") from None
        except pd.errors.ParserError as error:
            raise UserError(f"{self.path}: {first_line(error)}; write the table again") from None

    def _typed(self, chunk: pd.DataFrame) -> pd.DataFrame:
        for name in chunk.columns.drop("input", errors="ignore"):
            cells = chunk[name]
            if not pd.api.types.is_numeric_dtype(cells):
                cells = cells.astype(str).str.strip().str.replace(",", ".")
            values = pd.to_numeric(cells, errors="coerce").astype(float)
            low, high = (0, 1) if name.startswith("AU") else _RANGES.get(name, (-np.inf, np.inf))
            wrong = ~values.between(low, high) & (cells.notna() | (name in ("frame", "timestamp")))
            if wrong.any():
                line = wrong.idxmax()
                cell = chunk[name][line]
                fault = "has" if pd.isna(cell) else f"'{cell}' is"
                raise UserError(f"{self.path}, line {line}: {fault} no {name}; {_AS_WRITTEN}")
            chunk[name] = values
        if "input" not in chunk:  # OpenFace calls its table after the video
            return chunk.assign(input=printable(str(self.path.with_suffix(""))))
        if chunk["input"].isna().any():
            line = chunk["input"].isna().idxmax()
            raise UserError(f"{self.path}, line {line}: names no input; fill it in on every row")
        spelt = {cell: as_it_was(cell.strip()) for cell in chunk["input"].unique()}
        return chunk.assign(input=chunk["input"].map(spelt))

    def _tidy(self, name: str, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.drop(columns="input").sort_values("frame", kind="stable")
        if "face_id" not in rows:
            rows["face_id"] = 0.0
        twice = rows.duplicated(["frame", "face_id"])
        backwards = rows["timestamp"].diff() < 0
        for wrong, fault in ((twice, "repeats a face of"), (backwards, "goes back in time at")):
            if wrong.any():
                raise UserError(
                    f"{self.path}, line {wrong.idxmax()}: {fault} frame "
                    f"{rows['frame'][wrong.idxmax()]:.0f} of {name}; {_AS_WRITTEN}"
                )
        lost = (rows.filter(["success"]) == 0).any(axis=1)
        rows.loc[lost, "face_id"] = np.nan
        rows.loc[lost | (rows.filter(_FLAGS) == 1).any(axis=1), rows.filter(like="AU").columns] = (
            np.nan
        )
        return rows


def frame_table(path: Path) -> FrameTable | None:
    """Returns None for a file that is no table of frames."""

    def is_header(cells: list[str]) -> bool:
        return {"frame", "timestamp"} <= set(map(str.lower, cells)) and any(map(decided_au, cells))

    if path.suffix.lower() in {*WORKBOOK_SUFFIXES, ".eaf"} or not (
        found := find_header(path, is_header)
    ):
        return None
    header, delimiter = found
    cells, place = [cell.lower() for cell in header.cells], f"{path}, line {header.line}"
    positions = {name: cells.index(name) for name in _FIELDS if name in cells}
    # In capitals, these are OpenFace's 3D landmarks, in millimetres.
    positions |= {name: header.cells.index(name) for name in NOSE if name in header.cells}
    plain, decided = (
        au_positions(dict(enumerate(map(read, cells))), place) for read in (au_number, decided_au)
    )
    positions |= {decision_column(au_name(au)): at for au, at in decided.items()}
    positions |= {au_name(au): at for au, at in plain.items() if au in decided}
    return FrameTable(path, header.line, delimiter, positions, tuple(map(au_name, decided)))


@dataclass(frozen=True)
class Predictions:
    """The tables that one model wrote, with what a first pass over them shows."""

    tables: list[FrameTable]
    thresholds: dict[str, float]
    lengths: dict[str, float]  # of each video, in seconds
    photos: list[str]
    broken: list[str]  # the inputs that `audd predict` could not code to their end
    made_by: dict[str, Any]  # the model and version, if the tables have notes

    def recordings(self, wanted: Collection[str]) -> Iterator[tuple[str, pd.DataFrame]]:
        found = (recording for table in self.tables for recording in table.recordings(wanted))
        return iter(progress_bar(found, "Recordings", len(wanted), unit="video"))


def open_predictions(sources: Sequence[Path]) -> Predictions:
    """Each source is a table of `audd predict`, or a folder of them."""
    tables = [table for source in sources for table in _our_tables(as_on_disk(source))]
    first, *others = tables = list({table.path.resolve(): table for table in tables}.values())
    notes = list(map(_note, tables))
    for table, note in zip(others, notes[1:], strict=True):
        if table.aus != first.aus or any(note.get(key) != notes[0].get(key) for key in _SAME_MODEL):
            raise UserError(
                f"{table.path}: is not from the same model as {first.path}; give one model's "
                "tables at a time, each with the .json beside it"
            )
    spans, highest_absent, lowest_present = _survey(tables)
    stated = notes[0].get("thresholds", {})
    thresholds = {}
    for au in first.aus:
        low, high = highest_absent[au], lowest_present[au]
        thresholds[au] = stated.get(au, _threshold_between(low, high))
        if not low < thresholds[au] <= high:
            raise UserError(
                f"{first.path}: {decision_column(au)} does not follow from {au} by "
                f"{f'the threshold in {first.path.name}.json' if stated else 'one threshold'}; "
                + _AS_WRITTEN
            )
    steps = (spans["frame", "max"] - spans["frame", "min"]).replace(0, np.nan)
    last = spans["timestamp", "max"]
    lengths = (last + (last - spans["timestamp", "min"]) / steps).dropna()
    if lengths.empty:
        raise UserError(
            f"{first.path}: holds no video, and a photo has no events; give a video's table"
        )
    made_by = {key: value for key, value in notes[0].items() if key in _MADE_BY}
    photos = list(spans.index.difference(lengths.index))
    broken = [name for note in notes for name in note.get("errors", ())]
    return Predictions(tables, thresholds, lengths.to_dict(), photos, broken, made_by)


def _threshold_between(low: float, high: float) -> float:
    """Returns the value nearest the usual threshold that gives the table's own decisions."""
    return float(min(max(THRESHOLD, round(low + 1e-6, 6)), high))


def _our_tables(source: Path) -> list[FrameTable]:
    paths = (
        [path for path in files_under(source) if path.suffix.lower() == ".csv"]
        if source.is_dir()
        else [source]
    )
    tables = [
        table
        for table in map(frame_table, paths)
        if table and table.positions.keys() >= {"input", "face_id", *table.aus}
    ]
    if not tables:
        raise UserError(
            f"{source}: {'holds' if source.is_dir() else 'is'} no CSV of `audd predict`; give one "
            "with its columns input, frame, face_id, timestamp, AU01 and AU01_c"
        )
    return tables


def _note(table: FrameTable) -> dict[str, Any]:
    if not (note := read_note(table.path)):
        return {}
    try:
        return note | {"thresholds": {au: float(note["thresholds"][au]) for au in table.aus}}
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{note_path(table.path)}: does not give the table's thresholds ({first_line(error)}); "
            "restore it, or delete it to have them inferred"
        ) from None


def _survey(tables: list[FrameTable]) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Returns each input's first and last frame and time, and the bounds of each threshold."""
    aus = list(tables[0].aus)
    spans, owners = [], dict[str, Path]()
    low, high = pd.Series(-np.inf, aus), pd.Series(np.inf, aus)
    columns = ["input", "frame", "timestamp", *aus, *map(decision_column, aus)]
    with progress_bar(None, "Reading", unit="row", unit_scale=True) as bar:
        for table in tables:
            for chunk in table.chunks(columns):
                spans.append(
                    chunk.groupby("input", sort=False)[["frame", "timestamp"]].agg(["min", "max"])
                )
                for name in spans[-1].index:
                    if (owner := owners.setdefault(name, table.path)) != table.path:
                        raise UserError(f"{table.path}: {name} is in {owner} too; leave one out")
                decided = chunk[list(map(decision_column, aus))].to_numpy()
                low = np.fmax(low, chunk[aus].where(decided == 0).max())
                high = np.fmin(high, chunk[aus].where(decided == 1).min())
                bar.update(len(chunk))
    if not owners:
        raise UserError(f"{tables[0].path}: has a header and no rows; run `audd predict` again")
    joined = pd.concat(spans)
    return joined.groupby("input", sort=False).agg({key: key[1] for key in joined}), low, high
