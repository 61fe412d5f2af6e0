"""CSV files that are safe to open in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipelines.atomic import atomic_path

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading `'`."""
    write_csv_parts([table], path)


def write_csv_parts(tables: Iterable["pd.DataFrame"], path: Path) -> None:
    """As one file, holding one table in memory at a time."""
    with atomic_path(path) as partial:
        for index, table in enumerate(tables):
            _safe(table).to_csv(
                partial, mode="a", header=index == 0, index=False, errors="backslashreplace"
            )


def as_it_was(cell: str) -> str:
    """Returns the text of a cell that was written here, without the `'` that made it safe."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _safe(table: "pd.DataFrame") -> "pd.DataFrame":
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        safe[column] = table[column].map(as_text)
    return safe.rename(columns=as_text)


def as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
