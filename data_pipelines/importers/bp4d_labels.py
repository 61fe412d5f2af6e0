"""The occurrence files of BP4D and BP4D+, such as `AUCoding/AU_OCC/F001_T1.csv`."""

import re
from pathlib import Path

import numpy as np

from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from data_pipelines.importers.labels import au_positions, frame_number, is_bare_au, occurrence
from data_pipelines.importers.sequences import Coding, one_file_each, refuse_repeats
from data_pipelines.importers.tables import read_table
from data_pipelines.media.kinds import files_under
from data_pipelines.progress import progress_bar

UNUSABLE_FLAG = 99  # the heading of the column that marks frames whose labels can't be trusted


def read_codings(raw_dir: Path, dataset: str) -> list[Coding]:
    def sequence_of(path: Path) -> tuple[str, str] | None:
        match = re.fullmatch(r"([FM][0-9]{3})_(T[0-9]+)\.CSV", path.name.upper())
        if not match:
            return None
        folders = "/".join(path.relative_to(raw_dir).parts[:-1]).upper()
        is_occurrence = re.search("AUCODING|AU_OCC", folders)
        is_intensity = re.search("AU_INT|INTENSITY", folders)
        return (match[1], match[2]) if is_occurrence and not is_intensity else None

    files = one_file_each(files_under(raw_dir), sequence_of)
    if not files:
        raise UserError(
            f"{raw_dir}: no labels like AUCoding/AU_OCC/F001_T1.csv; name the folder that holds "
            f"both {dataset}'s unpacked AUCoding and its frames"
        )
    progress = progress_bar(files.items(), "Reading labels", unit="file")
    return [_read_coding(path, subject, task, dataset) for (subject, task), path in progress]


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells[1:] if cell]
    # Only a header counts upwards; a row of labels is all 0, 1 and 9.
    return all(map(is_bare_au, names)) and bool(set(map(int, names)) - {0, 1, 9})


def _read_coding(path: Path, subject: str, task: str, dataset: str) -> Coding:
    header, rows = read_table(path, _is_header, "it should list AU numbers, like 0,1,2,3")
    # The frame column is taken by position: BP4D+ heads it `1`, like AU 1 beside it.
    numbers = {place: int(cell) for place, cell in enumerate(header.cells) if place and cell}
    positions = au_positions(numbers, f"{path}, line {header.line}")
    _refuse_the_other_dataset(header.cells, dataset, path)
    flag = positions.pop(UNUSABLE_FLAG, None)

    frames, lines, labels = [], [], []
    for line, cells in rows:
        frames.append(frame_number(cells[0], f"{path}, line {line}"))
        lines.append(line)
        try:
            unusable = flag is not None and occurrence(cells[flag]) == 1
            labels += [UNKNOWN if unusable else occurrence(cells[p]) for p in positions.values()]
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}") from None
    refuse_repeats(frames, lines, path)
    table = np.array(labels, np.int8).reshape(len(frames), len(positions))
    return Coding(path, subject, task, frames, tuple(positions), table)


def _refuse_the_other_dataset(header: list[str], dataset: str, path: Path) -> None:
    """Their files have the same names, but their subjects, parts and image numbers differ."""
    other, command, start = {
        "BP4D": ("BP4D+", "bp4d_plus", ["1", "1", "2", "4"]),
        "BP4D+": ("BP4D", "bp4d", ["0", "1", "2", "3"]),
    }[dataset]
    if header[:4] == start:
        raise UserError(f"{path}: has the columns of {other}; run `audd prepare {command}`")
