"""The table of `--who`: the person whom the coder coded in each video, and where their face is."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from data_pipelines.faces.choice import face_choice
from data_pipelines.importers.labels import VIDEO_COLUMN
from data_pipelines.importers.manifest import split_named
from data_pipelines.importers.names import VideoNames
from data_pipelines.importers.tables import fields_of, find_columns, read_table

_COLUMNS = {
    "video": VIDEO_COLUMN,
    "subject": "(subject|person|participant)( id)?",
    "split": "split",
    "face": "face( id)?",
    "coded_as": "coded as",
}


class Who(NamedTuple):
    subject: str = ""
    split: str = ""
    face: str = ""
    coded_as: str = ""  # their name in the coder's file
    place: str = ""


def read_people(path: Path, videos: Iterable[str]) -> dict[str, list[Who]]:
    """Returns the people of each of these videos. Rows for other videos are passed over."""

    def is_header(cells: list[str]) -> bool:
        return "video" in (found := find_columns(cells, _COLUMNS)) and len(found) > 1

    expected = "name the columns video, and any of subject, split, face and coded_as"
    header, rows = read_table(path, is_header, expected)
    columns = find_columns(header.cells, _COLUMNS, f"{path}, line {header.line}")
    people: dict[str, list[Who]] = {}
    for row in rows:
        place = f"{path}, line {row.line}"
        cells = fields_of(row, columns, place, never_empty=("video", "subject"))
        split = split_named(cells["split"], place) if "split" in cells else ""
        face = face_choice(cells.get("face", ""), f"{place}: face")
        who = Who(cells.get("subject", ""), split, face, cells.get("coded_as", ""), place)
        people.setdefault(cells["video"], []).append(who)
    listed = VideoNames(people)
    return {video: people.get(listed.find(video, str(path)) or "", []) for video in videos}
