"""The frames of BP4D and BP4D+: `F001/T1/<n>.jpg`, in folders or in one zip per subject.

Images are indexed by the value of <n>, since its padding varies and some numbers are missing.
"""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from data_pipelines.errors import UserError
from data_pipelines.importers.listing import Picture
from data_pipelines.importers.sequences import Coding
from data_pipelines.media.kinds import walk
from data_pipelines.progress import progress_bar

SEQUENCE = re.compile(r"(?:.*/)?([FM][0-9]{3})/(T[0-9]+)", re.IGNORECASE)
IMAGE = re.compile(r"([0-9]+)\.(?:jpe?g|png)", re.IGNORECASE)
SUBJECT_ZIP = re.compile(r"([FM][0-9]{3})\.zip", re.IGNORECASE)
# These are laid out by subject and task too.
OTHER_SIGNALS = {"thermal", "irfeatures", "physiology", "2dfeatures", "3dfeatures"}


class Images(NamedTuple):
    """The images of one sequence."""

    folder: Path  # or the zip file
    in_zip: bool
    names: dict[int, str]  # only those that a label may need, a small share of all
    first: int
    only_coded: bool

    def picture(self, number: int) -> Picture:
        name = self.names.get(number)
        if self.in_zip:
            inside = PurePosixPath(next(iter(self.names.values()), "")).parent
            return Picture(str(self.folder), name or f"{inside}/{number}.jpg")
        return Picture(str(self.folder / (name or f"{number}.jpg")))


def find_images(
    raw_dir: Path, codings: list[Coding], offsets: Iterable[int]
) -> dict[tuple[str, str], Images]:
    """The images of each coded sequence that has any, keyed by subject and task."""
    coded = {(coding.subject, coding.sequence): coding.frames for coding in codings}
    found: dict[tuple[str, str], Images] = {}
    candidates = _image_folders(raw_dir, {subject for subject, _ in coded})
    progress = progress_bar(candidates, "Finding images", unit="folder")
    for sequence, folder, in_zip, names in progress:
        if sequence not in coded or not (numbered := _by_number(names, folder)):
            continue
        if earlier := found.get(sequence):
            if earlier.in_zip == in_zip:
                raise UserError(
                    f"{folder}: holds {'/'.join(sequence)}, and so does {earlier.folder}; "
                    "move one of them away"
                )
            if earlier.in_zip:  # an unpacked copy beside its zip may be unfinished
                continue
        needed = {frame + offset for frame in coded[sequence] for offset in offsets}
        kept = {number: name for number, name in numbered.items() if number in needed}
        only_coded = numbered.keys() <= set(coded[sequence])
        found[sequence] = Images(folder, in_zip, kept, min(numbered), only_coded)
    if not found:
        raise UserError(
            f"{raw_dir}: has labels but no frames like F001/T1/0001.jpg; put or link the frames' "
            "folder beside AUCoding"
        )
    return found


def picture_of(
    images: dict[tuple[str, str], Images], raw_dir: Path, offset: int, coding: Coding, frame: int
) -> Picture:
    nowhere = Images(raw_dir / coding.subject / coding.sequence, False, {}, 0, False)
    return images.get((coding.subject, coding.sequence), nowhere).picture(frame + offset)


def offset_note(offset: int, reason: str) -> str:
    return f"Label f is image f{f'{offset:+d}' if offset else ''}: {reason}."


def _image_folders(
    raw_dir: Path, subjects: set[str]
) -> Iterator[tuple[tuple[str, str], Path, bool, list[str]]]:
    for folder, names in walk(raw_dir):
        if OTHER_SIGNALS & {part.lower() for part in folder.relative_to(raw_dir).parts}:
            continue
        if match := SEQUENCE.fullmatch(folder.as_posix().upper()):
            yield (match[1], match[2]), folder, False, names
        for name in names:
            if (match := SUBJECT_ZIP.fullmatch(name)) and match[1].upper() in subjects:
                for sequence, members in _zip_folders(folder / name).items():
                    yield sequence, folder / name, True, members


def _zip_folders(path: Path) -> dict[tuple[str, str], list[str]]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except zipfile.BadZipFile:
        raise UserError(f"{path}: not a whole zip file; download it again") from None
    folders = defaultdict(list)
    for member in members:
        # The zip's own name stands in for a subject folder that was left out of it.
        if match := SEQUENCE.fullmatch(f"{path.stem}/{member}".rpartition("/")[0].upper()):
            folders[match[1], match[2]].append(member)
    return folders


def _by_number(names: list[str], folder: Path) -> dict[int, str]:
    numbered: dict[int, str] = {}
    for name in names:
        match = IMAGE.fullmatch(name.rpartition("/")[2])
        if match and (other := numbered.setdefault(int(match[1]), name)) != name:
            raise UserError(f"{folder}: {other} and {name} have one number; move one of them away")
    return numbered
