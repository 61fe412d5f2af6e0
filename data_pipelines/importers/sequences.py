"""What the public datasets share: coded sequences, found by file name, joined into one listing."""

import filecmp
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from data_pipelines.importers import published
from data_pipelines.importers.listing import Frame, Listing, Picture, some_of
from data_pipelines.media.errors import Unreadable


class Coding(NamedTuple):
    """The labels of one sequence."""

    source: Path
    subject: str
    sequence: str
    frames: list[int]
    aus: tuple[int, ...]
    labels: np.ndarray  # int8 [frames, aus]


def require_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise UserError(f"{folder}: not a folder; name the folder that holds the unpacked download")
    return folder.absolute()


def one_file_each[Key: Hashable](
    files: Iterable[Path], key_of: Callable[[Path], Key | None]
) -> dict[Key, Path]:
    """The files that have a key. Copies are harmless; different files with one key are refused."""
    found: dict[Key, Path] = {}
    for path in files:
        if (key := key_of(path)) is not None:
            first = found.setdefault(key, path)
            if first != path and not filecmp.cmp(first, path, shallow=False):
                raise UserError(f"{path}: differs from its namesake {first}; move one of them away")
    return found


def refuse_repeats(frames: list[int], lines: list[int], path: Path) -> None:
    first_lines: dict[int, int] = {}
    for frame, line in zip(frames, lines, strict=True):
        if (first := first_lines.setdefault(frame, line)) != line:
            raise UserError(f"{path}, line {line}: frame {frame} is on line {first} too; keep one")


def frames_in_video(video: Path) -> int | None:
    """None for a broken video, whose frames the summary will count as unreadable."""
    from data_pipelines.media.videos import frame_times

    try:
        return len(frame_times(video))
    except (Unreadable, FileNotFoundError):
        return None


def differ_in_length(video_frames: int, labelled_frames: int) -> bool:
    """A frame or two at the end is normal. More means lost frames or another frame rate."""
    return abs(video_frames - labelled_frames) > 2


def join(
    dataset: str,
    codings: list[Coding],
    picture_of: Callable[[Coding, int], Picture],
    notes: list[str],
) -> Listing:
    """One listing, with the AUs that are coded anywhere and the published parts."""
    codings = sorted(codings, key=lambda coding: (coding.subject, coding.sequence))
    frames = []
    for coding in codings:
        split = published.split_of(dataset, coding.subject, coding.source)
        frames += [
            Frame(coding.subject, coding.sequence, frame, split, picture_of(coding, frame))
            for frame in coding.frames
        ]
    aus = tuple(sorted({au for coding in codings for au in _coded_aus(coding)}))
    if not aus:
        raise UserError(
            f"{codings[0].source}: no AU is coded here or beside it; check the download"
        )
    if absent := published.absent_subjects(dataset, (coding.subject for coding in codings)):
        notes = [
            *notes,
            f"No labels were found for these subjects of {dataset}: {some_of(absent)}.",
        ]
    labels = np.concatenate([_columns(coding, aus) for coding in codings])
    rates, split_of_rates = published.RATES[dataset], published.RATES_SPLIT.get(dataset)
    return Listing(frames, aus, labels, notes, rates, split_of_rates)


def _coded_aus(coding: Coding) -> list[int]:
    coded = (coding.labels != UNKNOWN).any(axis=0)
    return [au for au, is_coded in zip(coding.aus, coded, strict=True) if is_coded]


def _columns(coding: Coding, aus: tuple[int, ...]) -> np.ndarray:
    labels = np.full((len(coding.frames), len(aus)), UNKNOWN, np.int8)
    for column, au in enumerate(aus):
        if au in coding.aus:
            labels[:, column] = coding.labels[:, coding.aus.index(au)]
    return labels
