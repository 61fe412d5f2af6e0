"""Read tables as spreadsheets, R and editors save them."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import UserError, first_line

MAX_TABLE_BYTES = 500_000_000  # some five million rows; the largest FACS dataset has 200,000
DELIMITERS = ",;\t| "
HEADER_WITHIN_ROWS = 50
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv", ".txt"}
_HEADER_WITHIN_CHARACTERS = 100_000
SAVE_AS_UTF8 = "save it as UTF-8 text ('CSV UTF-8' in Excel)"


class Row(NamedTuple):
    line: int
    cells: list[str]


HeaderTest = Callable[[list[str]], bool]


def check_file(path: Path, size: int | None = None) -> None:
    """Refuses a file that is missing, or whose `size`, by default its own, is past the limit."""
    if not path.is_file():
        raise UserError(f"{path}: no such file; check the path")
    if (size or path.stat().st_size) > MAX_TABLE_BYTES:
        raise UserError(f"{path}: larger than {MAX_TABLE_BYTES // 10**6} MB; split it")


def read_text(path: Path, characters: int | None = None) -> str:
    """Returns the whole text, or only the first `characters` of a file of any size."""
    check_file(path, characters)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise UserError(f"{path}: is a workbook; save the sheet as 'CSV UTF-8'")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(characters)
    except UnicodeDecodeError as error:
        raise UserError(f"{path}, byte {error.start}: not UTF-8; {SAVE_AS_UTF8}") from None
    if "\0" in text:  # no file name can hold one
        raise UserError(f"{path}: holds a NUL character; {SAVE_AS_UTF8}")
    return text


def filled_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip(DELIMITERS)]


def read_table(path: Path, is_header: HeaderTest, expected: str) -> tuple[Row, Iterator[Row]]:
    """Returns the header and the rows under it, all as wide as the header.

    The delimiter, or a workbook's sheet, is the one in which `is_header` accepts a row. Titles
    above that row are skipped.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        found = list(_with_header(_sheets(path), is_header))
        if len(found) > 1:
            raise UserError(
                f"{path}: the sheets '{found[0][0]}' and '{found[1][0]}' both hold such a table; "
                "save each as a file of its own"
            )
    else:
        found = list(itertools.islice(_with_header(_splits(path, read_text(path)), is_header), 1))
    if not found:
        raise UserError(f"{path}: no header row found; {expected}")
    _, row, rows = found[0]
    # Unnamed columns at the end are dropped, or each short row would be padded to them.
    named = max(place for place, cell in enumerate(row.cells, 1) if cell)
    header = Row(row.line, row.cells[:named])
    return header, (_fitted(below, named, len(row.cells), path) for below in rows)


def find_header(path: Path, is_header: HeaderTest) -> tuple[Row, str] | None:
    """Returns the header and the delimiter of a text table that may be too long to hold."""
    start = read_text(path, _HEADER_WITHIN_CHARACTERS)
    found = _with_header(_splits(path, start), is_header)
    return next(((row, delimiter) for delimiter, row, _ in found), None)


def heading(cell: str) -> str:
    """Returns what `Start (s)`, `start_s` and R's `Start..s.` share: `start s`."""
    return " ".join(re.findall(r"[^\W_]+", cell.casefold()))


def find_columns(
    cells: list[str], spellings: Mapping[str, str], place: str | None = None
) -> dict[str, int]:
    """Returns the position of each field whose pattern matches a heading.

    With a `place` to name, two columns for one field are refused.
    """
    positions: dict[str, int] = {}
    for (position, cell), (field, pattern) in itertools.product(
        enumerate(cells), spellings.items()
    ):
        if re.fullmatch(pattern, heading(cell)):
            first = positions.setdefault(field, position)
            if place and first != position:
                raise UserError(
                    f"{place}: '{cells[first]}' and '{cell}' could both be the {field}; rename one"
                )
    return positions


def fields_of(
    row: Row, columns: Mapping[str, int], place: str, *, never_empty: Iterable[str]
) -> dict[str, str]:
    """Returns a row's cells by the fields of `find_columns`."""
    cells = {field: row.cells[position] for field, position in columns.items()}
    for field in never_empty:
        if cells.get(field) == "":
            raise UserError(f"{place}: names no {field}; fill it in on every row")
    return cells


def _with_header(
    readings: Iterable[tuple[str, Iterator[Row]]], is_header: HeaderTest
) -> Iterator[tuple[str, Row, Iterator[Row]]]:
    for name, rows in readings:
        for row in itertools.islice(rows, HEADER_WITHIN_ROWS):
            if is_header(row.cells):
                yield name, row, rows
                break


def _splits(path: Path, text: str) -> Iterator[tuple[str, Iterator[Row]]]:
    return ((delimiter, _filled_rows(path, text, delimiter)) for delimiter in DELIMITERS)


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[Row]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    check_file(path)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_file(path, sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                values = sheet.to_python(skip_empty_area=False)
                rows = (Row(line, list(map(_as_typed, row))) for line, row in enumerate(values, 1))
                yield name, (row for row in rows if any(row.cells))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path}: can't be read as a workbook ({first_line(error)}); save the sheet as "
            "'CSV UTF-8'"
        ) from None


def _as_typed(value: object) -> str:
    """A workbook keeps subject 7 as 7.0."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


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
