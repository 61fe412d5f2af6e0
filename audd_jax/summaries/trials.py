"""The table of `--trials`: named stretches of each recording."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import UserError
from data_pipelines.importers.labels import STRETCH_COLUMNS, VIDEO_COLUMN, number, stretch
from data_pipelines.importers.listing import some_of
from data_pipelines.importers.names import VideoNames
from data_pipelines.importers.tables import fields_of, find_columns, read_table
from data_pipelines.spreadsheet import as_it_was

_COLUMNS = STRETCH_COLUMNS | {
    "video": VIDEO_COLUMN,
    "trial": "trial( name| id| number| no| nr)?",
    "face_id": "face id",
}


class Trial(NamedTuple):
    name: str
    start: float
    end: float
    face_id: int | None = None  # or None, if it is everyone's
    labels: tuple[tuple[str, str], ...] = ()  # the user's other columns, such as a condition
    place: str = ""


def read_trials(
    path: Path, lengths: Mapping[str, float]
) -> tuple[dict[str, list[Trial]], list[str]]:
    """Returns the trials of each video in `lengths`, and notes on what does not match."""
    header, rows = read_table(
        path,
        lambda cells: find_columns(cells, _COLUMNS).keys() >= {"start", "end"},
        "name the columns video, trial, start and end (in seconds)",
    )
    columns = find_columns(header.cells, _COLUMNS, f"{path}, line {header.line}")
    others = [at for at, cell in enumerate(header.cells) if cell and at not in columns.values()]
    names, unknown = VideoNames(lengths), dict[str, None]()
    trials: dict[str, list[Trial]] = {video: [] for video in lengths}
    for row in rows:
        place = f"{path}, line {row.line}"
        cells = fields_of(row, columns, place, never_empty=("video", "trial"))
        videos = list(lengths)
        if "video" in cells:
            video = names.find(as_it_was(cells["video"]), place)
            videos = [video] if video else []
            unknown |= {} if video else {cells["video"]: None}
        times = stretch(cells["start"], cells["end"], place)
        labels = tuple((header.cells[at], row.cells[at]) for at in others)
        face_id = _face_id(cells.get("face_id", ""), place)
        for video in videos:
            name = cells.get("trial", str(len(trials[video]) + 1))
            trials[video].append(Trial(name, *times, face_id, labels, place))
    listed = [(video, trial) for video, own in trials.items() for trial in own]
    if not listed:
        raise UserError(f"{path}: has no trial of {some_of(list(lengths))}; name them under video")
    _refuse_repeats(listed, for_every_video="video" not in columns and len(lengths) > 1)
    late = [(video, trial) for video, trial in listed if trial.end > lengths[video] + 1]
    # One video may have been cut short. If most of all the time is missing, it is not in seconds.
    inside = sum(max(min(trial.end, lengths[video]) - trial.start, 0) for video, trial in listed)
    if late and inside < sum(trial.end - trial.start for _, trial in listed) / 4:
        video, trial = late[0]
        raise UserError(
            f"{trial.place}: ends at {trial.end:g} s, but {video} lasts {lengths[video]:.5g} s; "
            "write times in seconds from the start of the video"
        )
    notes = {
        f"In {path}, but not in the table": list(unknown),
        "With no trial, so not in summary.csv": [video for video in trials if not trials[video]],
        "Past the end of the video, where nothing is scorable": [
            f"trial {trial.name} of {video}" for video, trial in late
        ],
    }
    return trials, [f"{title}: {some_of(items)}." for title, items in notes.items() if items]


def _face_id(cell: str, place: str) -> int | None:
    if cell in ("", "NA"):
        return None
    if not (number(cell).is_integer() and number(cell) >= 0):
        raise UserError(f"{place}: face_id is '{cell}'; write a number of the table's, or nothing")
    return int(number(cell))


def _refuse_repeats(listed: list[tuple[str, Trial]], *, for_every_video: bool) -> None:
    """A name that recurs where no video is named is likely to be another recording's trial."""
    seen: dict[tuple[object, ...], Trial] = {}
    for video, trial in listed:
        key = video, trial.name, trial.face_id, for_every_video or trial.start
        if (first := seen.setdefault(key, trial)) is not trial:
            raise UserError(
                f"{trial.place}: repeats trial {trial.name} of {first.place}; remove one, or name "
                "each row's video in a video column"
            )
