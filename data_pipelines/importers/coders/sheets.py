"""Tables of start and end times: a plain one, and BORIS's aggregated and tabular exports."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.errors import UserError
from data_pipelines.importers.coders.facs import Code, Mark, is_modifier, modified, parse_codes
from data_pipelines.importers.coders.reading import Reading
from data_pipelines.importers.labels import STRETCH_COLUMNS, VIDEO_COLUMN, number, seconds, stretch
from data_pipelines.importers.tables import Row, fields_of, find_columns, heading, read_table
from data_pipelines.spreadsheet import as_it_was

_COLUMNS = STRETCH_COLUMNS | {
    "code": "codes?|aus?|facs( codes?)?|action units?|behaviou?r",
    "video": VIDEO_COLUMN,
    "person": "subject|person|participant",
    "face_id": "face id",
    "coder": "coder|annotator|observation id",
    "intensity": "intensity",
    "side": "side",
}
_BORIS_COLUMNS = {
    "time": "time",
    "status": "status|behavior type",
    "shift": "time offset s",
    "played": "source",
    "total": "total length",
}
_NOBODY = "no focal subject"
_EXPECTED = "name the columns start, end (in seconds) and code, or export the events from BORIS"


class _Event(NamedTuple):
    start: float
    end: float  # for one of BORIS's point events, NaN
    cells: dict[str, str]
    modifiers: list[str]
    place: str


def read_sheet(path: Path, reading: Reading) -> None:
    above: dict[str, str] = {}  # BORIS 7 writes an observation's settings above its table

    def is_header(cells: list[str]) -> bool:
        if len(cells) > 1:
            above[heading(cells[0])] = cells[1]
        found = find_columns(cells, _COLUMNS | _BORIS_COLUMNS).keys()
        return found >= {"start", "end", "code"} or found >= {"time", "status", "code"}

    header, rows = read_table(path, is_header, _EXPECTED)
    names = list(map(heading, header.cells))
    is_boris = not {"status", "behavior type"}.isdisjoint(names) and "behavior" in names
    if is_boris:  # its users' own variables are columns too, under any name
        own = {"code": "behavior", "person": "subject", "coder": "observation id"}
        own |= {"video": "media file( name| path)?", "start": "start s", "end": "stop s"}
        columns = find_columns(header.cells, own | _BORIS_COLUMNS)
    else:
        columns = find_columns(header.cells, _COLUMNS, f"{path}, line {header.line}")
    if not (columns.keys() >= {"start", "end"} or "time" in columns):
        raise UserError(f"{path}, line {header.line}: no times found; {_EXPECTED}")
    modifiers = [position for position, name in enumerate(names) if name.startswith("modifier")]
    defaults = {"shift": above.get("time offset s", "")} if is_boris else {}

    def described(row: Row) -> _Event:
        place = f"{path}, line {row.line}"
        cells = defaults | fields_of(row, columns, place, never_empty=("video", "code"))
        words = [word for position in modifiers for word in row.cells[position].split("|")]
        return _Event(0, 0, cells, words, place)

    timed = _from_starts_and_ends if "start" in columns else _from_changes
    observations: dict[tuple[str, str], list[_Event]] = defaultdict(list)
    for event in timed(map(described, rows)):
        video = "" if is_boris else event.cells.get("video", "")
        observations[event.cells.get("coder", ""), video].append(event)
    for events in observations.values():
        _add(events, _playlist(events, path, reading), path, reading)


def _from_starts_and_ends(events: Iterator[_Event]) -> Iterator[_Event]:
    for event in events:
        if event.cells.get("status", "").upper() == "POINT":
            yield event._replace(start=seconds(event.cells["start"], event.place), end=math.nan)
        else:
            start, end = stretch(event.cells["start"], event.cells["end"], event.place)
            yield event._replace(start=start, end=end)


def _from_changes(events: Iterator[_Event]) -> Iterator[_Event]:
    """Pairs each START with the next STOP of the same subject, behaviour and modifiers."""
    begun: dict[tuple[str, ...], _Event] = {}
    for event in events:
        cells, status = event.cells, event.cells["status"].upper()
        key = (*(cells.get(field, "") for field in ("coder", "person", "code")), *event.modifiers)
        now = seconds(cells["time"], event.place)
        if status == "POINT":
            yield event._replace(start=now, end=math.nan)
        elif status == "START" and key not in begun:
            begun[key] = event._replace(start=now)
        elif status == "STOP" and key in begun and begun[key].start <= now:
            yield begun.pop(key)._replace(end=now)
        else:
            raise _unpaired(event)
    if begun:
        raise _unpaired(next(iter(begun.values())))


def _unpaired(event: _Event) -> UserError:
    return UserError(
        f"{event.place}: this {event.cells['status']} of '{event.cells['code']}' has no partner; "
        "mend the unpaired events in BORIS, and keep the rows in the order of time"
    )


def _playlist(events: list[_Event], path: Path, reading: Reading) -> list[tuple[str, float, float]]:
    """Returns each video with its start and end on the file's clock.

    BORIS plays an observation's videos one after another, and its clock runs on across them.
    """
    cells, place = events[0].cells, events[0].place
    if first_player := re.match(r"player #1:\s*([^|]+)", cells.get("played", ""), re.IGNORECASE):
        written = first_player[1].split(";")
    else:
        in_order = sorted(events, key=lambda event: event.start)
        written = list(dict.fromkeys(event.cells.get("video", "") for event in in_order))
    found = [reading.video(as_it_was(name), path) for name in written]
    if len(videos := [video for video in found if video]) < len(found):
        return []
    start = 0 if math.isnan(shift := number(cells.get("shift", ""))) else shift
    playlist = []
    for video in videos[:-1]:
        playlist.append((video, start, start := start + reading.videos.length(video)))
    if (total := number(cells.get("total", ""))) > 0:
        length = sum(map(reading.videos.length, videos))
        if abs(total - length) > max(0.5, 0.01 * total):
            raise UserError(
                f"{place}: BORIS played {total:g} s, but {' and '.join(videos)} last {length:g} s; "
                "use the videos that were coded, or export again with BORIS 8 or later"
            )
    return [*playlist, (videos[-1], start, math.inf)]


def _add(
    events: list[_Event], playlist: list[tuple[str, float, float]], path: Path, reading: Reading
) -> None:
    for event in events:
        cells = event.cells
        person = cells.get("person", "")
        person = "" if person.lower() == _NOBODY else person
        if not person and cells.get("face_id"):  # the events of `audd summarise`
            person = f"face {cells['face_id']}"
        for code in _codes(event, reading):
            for video, start, end in playlist:
                first, last = max(event.start, start) - start, min(event.end, end) - start
                if math.isnan(event.end):  # its frames can't be told from the others
                    reading.points[au_name(code.au)] = None
                    first, last, code = 0, math.inf, Code(code.au, intensity=UNKNOWN)
                if first < last:
                    whose = video, person, cells.get("coder", ""), ""
                    reading.marks.append(Mark(first, last, code, *whose, str(path), event.place))


def _codes(event: _Event, reading: Reading) -> list[Code]:
    cells, place = event.cells, event.place
    codes = parse_codes(cells["code"], place)
    grades = [cells.get("intensity", ""), cells.get("side", "")]
    if codes:
        grades += filter(is_modifier, event.modifiers)
    else:  # a behaviour such as "Face", whose modifiers are the AUs
        named = [word for word in event.modifiers if "au" in word.lower()]
        codes = [code for word in named for code in parse_codes(word, place)]
    if not codes:
        reading.not_facs[f"'{cells['code']}'"] = None
    timeless = math.isnan(event.end)
    return [
        modified(code, " ".join(grades), place) for code in codes if code.au > 0 or not timeless
    ]
