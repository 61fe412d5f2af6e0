"""GFT: a video and an occurrence table per person, found by IDs like 028C.

No public code reads its raw files, so this takes a few likely forms and refuses all others.
"""

import re
from pathlib import Path

import numpy as np

from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from data_pipelines.importers import sequences
from data_pipelines.importers.labels import au_number, au_positions, frame_number, is_bare_au, label
from data_pipelines.importers.listing import Listing, Picture
from data_pipelines.importers.sequences import Coding
from data_pipelines.importers.tables import Row, read_table
from data_pipelines.media.kinds import files_under, is_video
from data_pipelines.progress import progress_bar

USE_A_MANIFEST = "for another layout, list the frames in a CSV file for `audd prepare manifest`"


def list_frames(raw_dir: Path, frame_offset: int | None = None) -> Listing:
    raw_dir = sequences.require_folder(raw_dir)
    files = list(files_under(raw_dir))
    tables = sequences.one_file_each(_occurrence_tables(files, raw_dir), _subject)
    videos = sequences.one_file_each(filter(is_video, files), _subject)
    if not tables.keys() & videos.keys():
        raise UserError(f"{raw_dir}: no pair like 028C_occ.csv and 028C.mp4; {USE_A_MANIFEST}")
    progress = progress_bar(tables.items(), "Reading labels", unit="subject")
    codings = [_read_coding(path, subject, videos.get(subject)) for subject, path in progress]
    if frame_offset is None:
        frame_offset = _decide_offset(codings)
    codings = [_on_video(coding, frame_offset, videos.get(coding.subject)) for coding in codings]

    def picture_of(coding: Coding, frame: int) -> Picture:
        absent = raw_dir / f"{coding.subject}.mp4"
        return Picture(str(videos.get(coding.subject, absent)), video_frame=frame)

    note = f"Label {-frame_offset} is a video's first frame; values but 0 and 1 are unknown."
    return sequences.join("GFT", codings, picture_of, [note])


def _subject(path: Path) -> str | None:
    match = re.search(r"(?<![0-9])[0-9]{3}[ABC](?![A-Z0-9])", path.stem.upper())
    return match[0] if match else None


def _occurrence_tables(files: list[Path], raw_dir: Path) -> list[Path]:
    """Tables of intensities and of landmarks may carry the same IDs."""
    names = {
        path: path.relative_to(raw_dir).as_posix().lower()
        for path in files
        if path.suffix.lower() in {".csv", ".tsv", ".txt"} and _subject(path)
    }
    # `int` as a word, or `intensity`, after the last mention of occurrence.
    intensity = re.compile(r"(?<![a-z])int(ensit|(?![a-z]))(?!.*occ)")
    names = {path: name for path, name in names.items() if not intensity.search(name)}
    return [path for path, name in names.items() if "occ" in name] or list(names)


def _column_au(cell: str) -> int | None:
    return int(cell) or None if is_bare_au(cell) else au_number(cell)


def _is_header(cells: list[str]) -> bool:
    aus = [au for au in map(_column_au, cells[1:]) if au]
    # Under bare numbers, only a header has several that differ and none twice.
    return len(aus) == len(set(aus)) and (len(aus) > 3 or any(map(au_number, cells[1:])))


def _frame_column(header: Row) -> int | None:
    named = [place for place, cell in enumerate(header.cells) if "frame" in cell.lower()]
    first, *others = map(_column_au, header.cells)
    if named or (first is not None and first not in others):
        return named[0] if named else None
    return 0  # headed by another word, by `0` as in BP4D, or by a second `1` as in BP4D+


def _read_coding(path: Path, subject: str, video: Path | None) -> Coding:
    header, body = read_table(path, _is_header, f"expected AU1, AU01 or 1; {USE_A_MANIFEST}")
    rows, column = list(body), _frame_column(header)
    if not rows:
        raise UserError(f"{path}: has a header and no rows; copy it again")
    named = {place: _column_au(cell) for place, cell in enumerate(header.cells) if place != column}
    positions = au_positions(named, f"{path}, line {header.line}")
    if column is None:
        frames = list(range(1, len(rows) + 1))
        length = sequences.frames_in_video(video) if video else None
        if length is not None and sequences.differ_in_length(length, len(rows)):
            raise UserError(
                f"{path}: has no frame column, and {len(rows):,} rows for the {length:,} frames of "
                f"{video}; {USE_A_MANIFEST}"
            )
    else:
        try:
            frames = [
                frame_number(row.cells[column], f"{path}, line {row.line}", 0) for row in rows
            ]
        except UserError as error:
            raise UserError(f"{error}; {USE_A_MANIFEST}") from None
        sequences.refuse_repeats(frames, [row.line for row in rows], path)
    labels = [[_label(row.cells[place]) for place in positions.values()] for row in rows]
    return Coding(path, subject, subject, frames, tuple(positions), np.array(labels, np.int8))


def _label(cell: str) -> int:
    try:
        return label(cell)
    except ValueError:
        return UNKNOWN


def _decide_offset(codings: list[Coding]) -> int:
    """As for BP4D, label f is picture f + offset, where a video's pictures count from 0."""
    starts = {min(coding.frames): coding.source for coding in codings}
    if 0 in starts and 1 in starts:
        raise UserError(
            f"{starts[0]} counts frames from 0 and {starts[1]} from 1; pass --frame-offset 0 if "
            "label 0 is a video's first frame, or renumber one of them"
        )
    return 0 if 0 in starts else -1


def _on_video(coding: Coding, offset: int, video: Path | None) -> Coding:
    """The coding renumbered as the video's frames, from 1."""
    frames = [frame + offset + 1 for frame in coding.frames]
    length = sequences.frames_in_video(video) if video else None
    last = max(frames)
    if min(frames) < 1 or (length and last > length and sequences.differ_in_length(length, last)):
        raise UserError(
            f"{coding.source}: its frames would be {min(frames):,} to {last:,} of {video}, which "
            f"has {length}; pass --frame-offset -N if label N is a video's first frame; "
            f"{USE_A_MANIFEST}"
        )
    return coding._replace(frames=frames)
