"""A user's own table: `path`, `subject`, AUs, and perhaps `split`, `sequence`, `frame`, `face`."""

import functools
import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from data_pipelines.aus import au_name
from data_pipelines.errors import UserError
from data_pipelines.faces.choice import face_choice
from data_pipelines.importers.labels import frame_number, label, label_columns
from data_pipelines.importers.listing import Frame, Listing, Picture, some_of
from data_pipelines.importers.tables import Row, read_table
from data_pipelines.media.kinds import as_on_disk, is_video
from data_pipelines.media.photos import has_pages
from data_pipelines.storage.index import person

HELD_OUT_SHARE = 0.15  # of the subjects, for each of val and test
FIELDS = ("path", "subject", "split", "sequence", "frame", "face")
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Columns(NamedTuple):
    fields: dict[str, int]
    aus: dict[int, int]
    ignored: list[str]


def list_frames(manifest: Path, min_intensity: float | None = None) -> Listing:
    header, rows = read_table(
        manifest,
        lambda cells: {"path", "subject"} <= {cell.lower() for cell in cells},
        "name the columns path, subject and AU1, AU2, ...",
    )
    columns = _columns(header, f"{manifest}, line {header.line}")
    folder = manifest.absolute().parent
    frames, lines, labels = [], [], []
    sequence_lengths: Counter[tuple[str, str]] = Counter()
    spellings: dict[str, str] = {}
    respelt: dict[str, None] = {}
    is_stack = functools.lru_cache(maxsize=256)(has_pages)
    for row in rows:
        place = f"{manifest}, line {row.line}"
        fields = {name: row.cells[position] for name, position in columns.fields.items()}
        written = fields["subject"]
        fields["subject"] = spellings.setdefault(person(written), written)
        if fields["subject"] != written:
            respelt[f"{written} as {fields['subject']}"] = None
        frames.append(_frame(fields, folder, sequence_lengths, is_stack, place))
        labels += _labels(row, columns, min_intensity, place)
        lines.append(row.line)
    if not frames:
        raise UserError(f"{manifest}: has a header and no rows; add one row per frame")
    _refuse_conflicts(frames, lines, manifest)

    notes = [f"Columns ignored: {some_of(columns.ignored)}."] if columns.ignored else []
    if respelt:
        notes.append(f"Subjects spelt in two ways were joined: {some_of(list(respelt))}.")
    if min_intensity is not None:
        if columns.aus and 1 not in labels:
            raise UserError(
                f"{manifest}: no label reaches intensity {min_intensity:g}; if the labels are "
                "0 and 1, leave out --min-intensity"
            )
        notes.append(f"An AU is present from intensity {min_intensity:g}.")
    if "split" not in columns.fields and columns.aus:
        splits = split_subjects(frame.subject for frame in frames)
        frames = [frame._replace(split=splits[frame.subject]) for frame in frames]
        notes.append(
            "No split column: subjects were split about 70/15/15 by a hash of their names."
        )
    table = np.array(labels, np.int8).reshape(len(frames), len(columns.aus))
    return Listing(frames, tuple(columns.aus), table, notes)


def split_subjects(subjects: Iterable[str]) -> dict[str, str]:
    """Splits by the subjects' names alone, not by their order or a seed."""
    shuffled = sorted(set(subjects), key=lambda name: hashlib.sha256(name.encode()).digest())
    held_out = max(1, round(HELD_OUT_SHARE * len(shuffled)))
    # With one or two subjects, training comes first and testing second.
    splits = ["train"] + ["test"] * held_out + ["val"] * held_out + ["train"] * len(shuffled)
    return dict(zip(shuffled, splits, strict=False))


def split_named(cell: str, place: str) -> str:
    if cell.lower() not in SPLITS:
        raise UserError(f"{place}: split is '{cell}'; write train, val or test")
    return SPLITS[cell.lower()]


def _columns(header: Row, place: str) -> Columns:
    names = [cell.lower() for cell in header.cells]
    if repeated := [field for field in FIELDS if names.count(field) > 1]:
        raise UserError(f"{place}: two columns are named {repeated[0]}; keep one")
    fields = {name: position for position, name in enumerate(names) if name in FIELDS}
    aus = label_columns(names, place)
    used = {*fields.values(), *aus.values()}
    ignored = [cell for position, cell in enumerate(header.cells) if cell and position not in used]
    if ignored and not aus:
        raise UserError(
            f"{place}: none of {some_of(ignored)} names an AU; head label columns like AU12, "
            "or remove them if the frames are unlabelled"
        )
    return Columns(fields, aus, ignored)


def _frame(
    fields: dict[str, str],
    folder: Path,
    sequence_lengths: Counter[tuple[str, str]],
    is_stack: Callable[[Path], bool],
    place: str,
) -> Frame:
    # R writes NA for a missing value, but as a subject it is someone's initials.
    given = {name: cell for name, cell in fields.items() if cell != "NA" or name == "subject"}
    given = {name: cell for name, cell in given.items() if cell}
    for required in ("path", "subject"):
        if required not in given:
            raise UserError(f"{place}: no {required}; fill it in or remove the row")
    split = split_named(fields.get("split", "train"), place)
    path = PurePosixPath(fields["path"].replace("\\", "/"))
    location = as_on_disk(folder / path)
    has_frames = is_video(path) or is_stack(location)
    # A photo that belongs to no sequence is its own, so that results can be traced to the file.
    subject, sequence = given["subject"], given.get("sequence", str(path))
    sequence_lengths[subject, sequence] += 1
    if "frame" in given:
        frame = frame_number(given["frame"], place)
    elif has_frames and path.suffix.lower() != ".gif":
        kind = "is a video" if is_video(path) else "has several pages"
        raise UserError(f"{place}: {path} {kind}; give its frame, from 1, in a frame column")
    else:
        frame = sequence_lengths[subject, sequence]
    video_frame = frame if has_frames and "frame" in given else None
    picture = Picture(str(location), video_frame=video_frame)
    face = face_choice(given.get("face", ""), f"{place}: face")
    return Frame(subject, sequence, frame, split, picture, face)


def _labels(row: Row, columns: Columns, min_intensity: float | None, place: str) -> list[int]:
    labels = []
    for au, position in columns.aus.items():
        try:
            labels.append(label(row.cells[position], min_intensity))
        except ValueError as error:
            raise UserError(f"{place}, {au_name(au)}: {error}") from None
    return labels


def _refuse_conflicts(frames: list[Frame], lines: list[int], manifest: Path) -> None:
    first_lines: dict[object, int] = {}
    splits: dict[str, tuple[str, int]] = {}
    for frame, line in zip(frames, lines, strict=True):
        place = f"{manifest}, line {line}"
        picture = (os.path.normpath(frame.picture.path), frame.picture.video_frame, frame.face)
        if (first := first_lines.setdefault(picture, line)) != line:
            raise UserError(
                f"{place}: the same picture as line {first}; keep one of the two rows, or give "
                "each its own face in a face column"
            )
        if (first := first_lines.setdefault(frame[:3], line)) != line:
            raise UserError(
                f"{place}: the same subject, sequence and frame as line {first}; tell them apart"
            )
        split, first = splits.setdefault(frame.subject, (frame.split, line))
        if split != frame.split:
            raise UserError(
                f"{place}: subject {frame.subject} is in {frame.split} here and in {split} on "
                f"line {first}; keep each subject in one split"
            )
