"""Read text tables as spreadsheets, R and editors save them."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import UserError

MAX_TABLE_BYTES = 500_000_000  # some five million rows; the largest FACS dataset has 200,000
DELIMITERS = ",;\t| "
HEADER_WITHIN_ROWS = 50
SAVE_AS_UTF8 = "save it as UTF-8 text ('CSV UTF-8' in Excel)"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path}: no such file; check the path")
    if path.suffix.lower() in {".xlsx", ".xls", ".ods"}:
        raise UserError(f"{path}: is a workbook; save the sheet as 'CSV UTF-8'")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(f"{path}: larger than {MAX_TABLE_BYTES // 10**6} MB; split it")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}, byte {error.start}: not UTF-8; {SAVE_AS_UTF8}") from None
    if "\0" in text:  # no file name can hold one
        raise UserError(f"{path}: holds a NUL character; {SAVE_AS_UTF8}")
    return text


def filled_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip(DELIMITERS)]


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], expected: str
) -> tuple[Row, Iterator[Row]]:
    """The header and the rows under it, all as wide as the header.

    The delimiter is the one under which `is_header` accepts a row. Titles above it are skipped.
    """
    text = read_text(path)
    for delimiter in DELIMITERS:
        rows = _filled_rows(path, text, delimiter)
        for row in itertools.islice(rows, HEADER_WITHIN_ROWS):
            if is_header(row.cells):
                # Unnamed columns at the end are dropped, or each short row would be padded to them.
                named = max(place for place, cell in enumerate(row.cells, 1) if cell)
                header = Row(row.line, row.cells[:named])
                return header, (_fitted(below, named, len(row.cells), path) for below in rows)
    raise UserError(f"{path}: no header row found; {expected}")


def _filled_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}; look for an unclosed quote") from None


def _fitted(row: Row, named: int, width: int, path: Path) -> Row:
    """A row with a cell too many or too few would put labels under the wrong AU."""
    if any(row.cells[width:]) or len(row.cells) < named:
        raise UserError(
            f"{path}, line {row.line}: {len(row.cells)} cells under a header of {width}; give "
            "every row one cell per column (in R, write with row.names=FALSE)"
        )
    return Row(row.line, row.cells[:named])
