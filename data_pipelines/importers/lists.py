"""ME-GraphAU's and JAA-Net's lists: a file of image paths and a file of labels, matched by line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.importers import published, sequences
from data_pipelines.importers.labels import occurrence
from data_pipelines.importers.listing import Listing, Picture
from data_pipelines.importers.sequences import Coding
from data_pipelines.importers.tables import filled_lines
from data_pipelines.media.kinds import as_on_disk

IMAGE_PATH = re.compile(
    r"(?:.*/)?(?P<subject>[FM][0-9]{3}|SN[0-9]{3}|[0-9]{3}[ABC])/(?:(?P<task>[^/]+)/)?"
    r"(?P<number>[0-9]{1,9})\.\w+"
)
USE_A_MANIFEST = "list the frames and their splits in a CSV file for `audd prepare manifest`"


class Entry(NamedTuple):
    source: Path
    line: int
    path: str
    subject: str
    sequence: str
    number: int
    labels: bytes  # int8 values, in a third of a tuple's memory


def list_frames(files: Sequence[Path], images: Path, aus: tuple[int, ...]) -> Listing:
    if len(files) % 2:
        raise UserError(f"{files[-1]}: has no partner; give each list of paths, then its labels")
    if len(set(aus)) < len(aus):
        raise UserError("--aus names an AU twice; give the AU of each label column once")
    if not images.is_dir():
        raise UserError(f"{images}: not a folder; --images is where the listed paths start from")
    images = images.absolute()
    pairs = zip(files[::2], files[1::2], strict=True)
    lists = [list(_read_pair(paths, labels, len(aus))) for paths, labels in pairs]
    dataset = _dataset_whose_folds_these_are({entries[0].source: entries for entries in lists})
    by_sequence = _by_sequence([entry for entries in lists for entry in entries])
    # Both peers name DISFA's first frame 0. Stored frames count from 1.
    shift = int(dataset == "DISFA" or any(0 in entries for entries in by_sequence.values()))

    codings = []
    for (subject, sequence), entries in by_sequence.items():
        frames = [number + shift for number in entries]
        labels = np.frombuffer(b"".join(entry.labels for entry in entries.values()), np.int8)
        source = next(iter(entries.values())).source
        codings.append(Coding(source, subject, sequence, frames, aus, labels.reshape(-1, len(aus))))

    def picture_of(coding: Coding, frame: int) -> Picture:
        entry = by_sequence[coding.subject, coding.sequence][frame - shift]
        return Picture(str(as_on_disk(images / entry.path)))

    note = f"These are lists of {dataset}: each subject keeps its published part."
    return sequences.join(dataset, codings, picture_of, [note])


def _read_pair(paths_file: Path, labels_file: Path, width: int) -> Iterator[Entry]:
    paths, rows = filled_lines(paths_file), filled_lines(labels_file)
    if not paths:
        raise UserError(f"{paths_file}: is empty; give a list with an image path on each line")
    if len(paths) != len(rows):
        stub = " (the label files in ME-GraphAU's repository are stubs)" if len(rows) == 5 else ""
        raise UserError(
            f"{labels_file}: {len(rows):,} lines for the {len(paths):,} of {paths_file}{stub}; "
            "give the full labels of that list"
        )
    for (line, text), (label_line, row) in zip(paths, rows, strict=True):
        path = text.strip('"').replace("\\", "/")
        if not (match := IMAGE_PATH.fullmatch(path)):
            raise UserError(
                f"{paths_file}, line {line}: '{text[:80]}' is not like F001/T1/2440.jpg or "
                f"SN001/0.png; give paths before labels, or {USE_A_MANIFEST}"
            )
        labels = _read_labels(row, width, f"{labels_file}, line {label_line}")
        subject, task, number = match.groups()
        yield Entry(paths_file, line, path, subject, task or subject, int(number), labels)


def _read_labels(row: str, width: int, place: str) -> bytes:
    cells = re.findall(r'[^\s,;"]+', row)
    if len(cells) != width:
        raise UserError(f"{place}: {len(cells)} labels for {width} AUs; name each column in --aus")
    try:
        return np.array([occurrence(cell) for cell in cells], np.int8).tobytes()
    except ValueError as error:
        raise UserError(f"{place}: {error}") from None


def _dataset_whose_folds_these_are(lists: dict[Path, list[Entry]]) -> str:
    """The dataset that has every subject, and each list of a test fold within one of its parts."""
    subjects = {path: {entry.subject for entry in entries} for path, entries in lists.items()}
    # Every ID of BP4D is also one of BP4D+.
    named_plus = any(re.search(r"bp4d[_ ]?(\+|plus)", path.name.lower()) for path in lists)
    named_bp4d = not named_plus and any("bp4d" in path.name.lower() for path in lists)
    excluded = "BP4D" if named_plus else "BP4D+" if named_bp4d else None
    for dataset in published.RATES:
        parts = published.splits(dataset)
        if dataset != excluded and all(
            listed <= parts.keys()
            and (not _is_one_fold(path) or len({parts[subject] for subject in listed}) == 1)
            for path, listed in subjects.items()
        ):
            return dataset
    raise UserError(
        f"{', '.join(map(str, lists))}: the subjects don't follow the published folds of "
        f"{', '.join(published.RATES)}; {USE_A_MANIFEST}"
    )


def _is_one_fold(path: Path) -> bool:
    return re.search(r"test|part[0-9]", path.name.lower()) is not None


def _by_sequence(entries: list[Entry]) -> dict[tuple[str, str], dict[int, Entry]]:
    """The lists of several folds repeat each other, which is fine as long as they agree."""
    by_sequence: dict[tuple[str, str], dict[int, Entry]] = {}
    for entry in entries:
        numbered = by_sequence.setdefault((entry.subject, entry.sequence), {})
        first = numbered.setdefault(entry.number, entry)
        if (first.path, first.labels) != (entry.path, entry.labels):
            raise UserError(
                f"{entry.source}, line {entry.line}: this frame has another path or other labels "
                f"in {first.source}, line {first.line}; check that each list has its own labels"
            )
    return by_sequence
