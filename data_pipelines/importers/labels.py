"""AU column names and label cells, in the spellings that people use."""

import functools
import math
import re
from collections.abc import Mapping, Sequence

from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.errors import UserError

MAX_INTENSITY = 5
MAX_SECONDS = 1e8
# How people head the columns of a table of stretches, as patterns for `tables.find_columns`.
_UNIT = "( ?time)?( in)?( s| secs?| seconds)?"
STRETCH_COLUMNS = {"start": f"(start|onset|begin){_UNIT}", "end": f"(end|stop|offset){_UNIT}"}
VIDEO_COLUMN = "(video|input|recording|file|media)( ?file)?( ?name| path)?|path"
WORDS = {
    **dict.fromkeys(["true", "t", "yes"], 1),
    **dict.fromkeys(["false", "f", "no"], 0),
    **dict.fromkeys(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-"], UNKNOWN),
}


def au_number(column: str) -> int | None:
    """1 for `AU1`, `au01`, `AU 1`, `AU_1` and R's `AU.1`."""
    match = re.fullmatch(r"au[\s._-]*([0-9]{1,3})", column, re.IGNORECASE)
    return int(match[1]) if match else None


def decided_au(column: str) -> int | None:
    """Returns 12 for `AU12_c`, as OpenFace and `audd predict` head a column of decisions."""
    match = re.fullmatch(r"(.*?)[\s._-]c", column, re.IGNORECASE)
    return au_number(match[1]) if match else None


def label_columns(columns: Sequence[str], place: str) -> dict[int, int]:
    """Returns each AU's column. Beside `AU12_c`, `AU12` is a probability and is passed over."""
    plain, decided = (
        au_positions(dict(enumerate(map(read, columns))), place) for read in (au_number, decided_au)
    )
    return dict(sorted((plain | decided).items()))


def is_bare_au(column: str) -> bool:
    """Whether a heading is an AU's number alone, as in BP4D's files."""
    return re.fullmatch("[0-9]{1,3}", column) is not None


def au_positions(aus_by_position: Mapping[int, int | None], place: str) -> dict[int, int]:
    """Each AU's column, in the order of the AUs."""
    positions: dict[int, int] = {}
    for position, au in aus_by_position.items():
        if au in positions:
            raise UserError(f"{place}: two columns hold {au_name(au)}; keep one")
        if au is not None:
            positions[au] = position
    return dict(sorted(positions.items()))


def number(cell: str) -> float:
    """The cell's value, with a decimal point or comma; NaN if it has none."""
    is_number = re.fullmatch(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?", cell)
    return float(cell.replace(",", ".")) if is_number else math.nan


def frame_number(cell: str, place: str, first: int = 1) -> int:
    frame = number(cell)  # R writes 100000 as 1e+05
    # 1,000 and 1.000 are a thousand to some and one to others.
    if not frame.is_integer() or frame > 1e9 or re.search(r"[.,]000$", cell):
        raise UserError(f"{place}: frame '{cell}' is not a whole number; write it in plain digits")
    if frame < first:
        raise UserError(f"{place}: frame {cell}, but frames count from {first}; renumber them")
    return int(frame)


def seconds(cell: str, place: str) -> float:
    """Reads `90.5`, `1:30.5` and `0:01:30.5`, with a decimal point or comma."""
    parts = [number(part) for part in cell.removesuffix("s").strip().split(":")]
    sixtieths = all(part < 60 for part in parts[1:])
    if len(parts) > 3 or not sixtieths or not all(0 <= part < MAX_SECONDS for part in parts):
        raise UserError(f"{place}: '{cell}' is no time; write seconds from 0, as 90.5 or 1:30.5")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def stretch(start: str, end: str, place: str) -> tuple[float, float]:
    """Returns the seconds of a start and of a later end."""
    first, last = seconds(start, place), seconds(end, place)
    if last <= first:
        raise UserError(f"{place}: ends at {end}, which is not after its start, {start}; mend one")
    return first, last


@functools.lru_cache(maxsize=1024)
def label(cell: str, min_intensity: float | None = None) -> int:
    """1, 0 or UNKNOWN. Raises ValueError with the remedy, for the caller to add the place."""
    if cell.lower() in WORDS:
        return WORDS[cell.lower()]
    value = number(cell)
    if not 0 <= value <= MAX_INTENSITY:
        raise ValueError(f"'{cell}' is no label; write 1 or 0, or leave the cell empty if unknown")
    if min_intensity is not None:
        return int(value >= min_intensity)
    if value not in (0, 1):
        raise ValueError(
            f"'{cell}' looks like an intensity; say from which value an AU is present, "
            "such as --min-intensity 2"
        )
    return int(value)


@functools.lru_cache(maxsize=1024)
def occurrence(cell: str) -> int:
    """A label in BP4D's code, where 9 is unknown. Raises ValueError as `label` does."""
    codes = {0.0: 0, 1.0: 1, 9.0: UNKNOWN}
    if number(cell) not in codes:
        raise ValueError(f"'{cell}' is not 0, 1 or 9; give occurrence labels, not intensities")
    return codes[number(cell)]
