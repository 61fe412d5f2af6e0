"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from data_pipelines.atomic import atomic_path

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading `'`."""
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        safe[column] = table[column].map(_as_text)
    safe = safe.rename(columns=_as_text)
    with atomic_path(path) as partial:
        safe.to_csv(partial, index=False, errors="backslashreplace")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
