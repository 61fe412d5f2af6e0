"""Videos, with the intervals that a coder marked in ELAN, BORIS or a spreadsheet."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from data_pipelines.importers.coders.codings import Coding, Rules, coders_files, read_codings
from data_pipelines.importers.coders.reading import Videos
from data_pipelines.importers.listing import Frame, Listing, Picture, printable, some_of
from data_pipelines.importers.manifest import split_subjects
from data_pipelines.importers.media import sample
from data_pipelines.importers.names import VideoNames, as_path, short_names
from data_pipelines.media.kinds import as_on_disk, files_under, is_video
from data_pipelines.media.videos import frame_times
from data_pipelines.storage.index import person


def list_frames(
    sources: Sequence[Path], fps: float, videos: Path | None = None, **options: Any
) -> Listing:
    """Lists `fps` frames a second of the coded time. `options` are the fields of `Rules`."""
    rules = Rules(**options)
    files = coders_files(sources, apart_from=rules.who)
    if videos and not videos.is_dir():
        raise UserError(f"--videos {videos}: no such folder; check the path")
    times = cache(lambda video: frame_times(Path(video)))

    def length(video: str) -> float:
        if len(seconds := times(video)) < 2:
            raise UserError(f"{video}: holds no frames to label; copy it again")
        return 2 * seconds[-1] - seconds[-2]

    names = cache(lambda folder: VideoNames(map(str, filter(is_video, files_under(folder)))))

    def find(written: str, file: Path) -> str:
        path = as_on_disk(file.parent / as_path(written))
        if not videos and is_video(path) and path.is_file():
            return os.path.abspath(path)  # noqa: PTH100  (a link keeps its own name)
        if found := names((videos or file.parent).absolute()).find(written, str(file)):
            return os.path.normpath(found)
        raise UserError(
            f"{file}: its video, {as_path(written).name}, is not in {videos or file.parent}; name "
            "the folder of videos with --videos"
        )

    codings, notes = read_codings(files, Videos(find, length), rules)
    aus = sorted(frozenset().union(*(coding.aus for coding in codings)))
    subjects = _subjects(codings)
    splits = _splits(codings, subjects, notes)
    sequences = short_names(coding.video for coding in codings)
    frames, labels, sampled = [], [], 0
    for coding, subject in zip(codings, subjects, strict=True):
        numbers = np.array(sample(times(coding.video), fps))
        own = coding.labels(times(coding.video)[numbers - 1], aus)
        known = (own != UNKNOWN).any(axis=1)
        where = printable(subject), printable(sequences[coding.video])
        frames += [
            Frame(*where, n, splits[subject], Picture(coding.video, video_frame=n), coding.who.face)
            for n in numbers[known].tolist()
        ]
        labels.append(own[known])
        sampled += len(numbers)
    if not frames:
        raise UserError(f"{files[0]}: no frame lies in the coded time; check the times and --fps")
    table = np.concatenate(labels)
    labelled = (table != UNKNOWN).any(axis=0)
    rate = f", at {fps:g} frames a second (--fps 0 takes all)" if fps else ""
    notes.append(f"{len(frames) / sampled:.0%} of the videos' time is coded, and is taken{rate}.")
    return Listing(frames, tuple(np.array(aus)[labelled].tolist()), table[:, labelled], notes)


def _subjects(codings: list[Coding]) -> list[str]:
    spellings: dict[str, str] = {}
    return [spellings.setdefault(person(one.who.subject), one.who.subject) for one in codings]


def _splits(codings: list[Coding], subjects: list[str], notes: list[str]) -> dict[str, str]:
    if not codings[0].who.split:
        notes.append(
            f"The subjects ({some_of(list(dict.fromkeys(subjects)))}) were split about 70/15/15 by "
            "a hash of their names. If these are not the people, name them in a --who table."
        )
        return split_subjects(subjects)
    first: dict[str, Coding] = {}
    for coding, subject in zip(codings, subjects, strict=True):
        if (other := first.setdefault(subject, coding).who).split != coding.who.split:
            raise UserError(
                f"{coding.who.place}: subject {subject} is in {coding.who.split} here and in "
                f"{other.split} at {other.place}; keep each subject in one split"
            )
    return {subject: coding.who.split for subject, coding in first.items()}
