"""DISFA: a video per subject and camera, and a file of intensities per subject and AU."""

import functools
import re
from pathlib import Path

import numpy as np

from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from data_pipelines.importers import sequences
from data_pipelines.importers.labels import frame_number, label
from data_pipelines.importers.listing import Listing, Picture
from data_pipelines.importers.sequences import Coding
from data_pipelines.importers.tables import filled_lines
from data_pipelines.media.kinds import files_under, is_video
from data_pipelines.progress import progress_bar


def list_frames(raw_dir: Path, camera: str = "left", min_intensity: float = 2) -> Listing:
    raw_dir = sequences.require_folder(raw_dir)
    files = list(files_under(raw_dir))
    label_files = sequences.one_file_each(files, _subject_and_au)
    videos = sequences.one_file_each(files, functools.partial(_subject_filmed_by, camera))
    if not label_files:
        raise UserError(
            f"{raw_dir}: no labels like ActionUnit_Labels/SN001/SN001_au1.txt; unzip DISFA's "
            "labels and videos into this folder"
        )
    if not videos:
        raise UserError(
            f"{raw_dir}: no video like {camera.title()}VideoSN001_comp.avi; unzip the {camera} "
            "camera's videos into this folder, or choose the other with --camera"
        )
    aus = tuple(sorted({au for _, au in label_files}))
    subjects = sorted({subject for subject, _ in label_files})
    codings = []
    for subject in progress_bar(subjects, "Reading labels", unit="subject"):
        codings.append(_read_coding(subject, aus, label_files, min_intensity))
        if subject in videos:
            _require_same_length(videos[subject], codings[-1])

    def picture_of(coding: Coding, frame: int) -> Picture:
        absent = raw_dir / f"{camera.title()}Video{coding.subject}_comp.avi"
        return Picture(str(videos.get(coding.subject, absent)), video_frame=frame)

    note = f"The {camera} camera; an AU is present from intensity {min_intensity:g}."
    return sequences.join("DISFA", codings, picture_of, [note])


def _subject_and_au(path: Path) -> tuple[str, int] | None:
    match = re.fullmatch(r"(SN[0-9]{3})_AU([0-9]+)\.TXT", path.name.upper())
    return (match[1], int(match[2])) if match else None


def _subject_filmed_by(camera: str, path: Path) -> str | None:
    match = re.search(r"SN[0-9]{3}", path.name.upper())
    return match[0] if match and is_video(path) and camera in path.name.lower() else None


def _read_coding(
    subject: str, aus: tuple[int, ...], files: dict[tuple[str, int], Path], min_intensity: float
) -> Coding:
    source = next(path for (other, _), path in files.items() if other == subject)
    if absent := [au for au in aus if (subject, au) not in files]:
        raise UserError(f"{source.parent}: lacks {subject}_au{absent[0]}.txt; unzip it again")
    columns = [_read_column(files[subject, au], min_intensity) for au in aus]
    frames = sorted(set().union(*columns))
    labels = np.array([[column.get(frame, UNKNOWN) for frame in frames] for column in columns])
    return Coding(source, subject, subject, frames, aus, labels.T.astype(np.int8))


def _read_column(path: Path, min_intensity: float) -> dict[int, int]:
    frames, lines, labels = [], [], []
    for line, text in filled_lines(path):
        place = f"{path}, line {line}"
        cells = re.findall(r'[^\s,;"]+', text)
        if len(cells) != 2:
            raise UserError(f"{place}: expected `frame,intensity`; use the file as shipped")
        frames.append(frame_number(cells[0], place))
        lines.append(line)
        try:
            labels.append(label(cells[1], min_intensity))
        except ValueError:
            raise UserError(
                f"{place}: '{cells[1]}' is no intensity from 0 to 5; use the file as shipped"
            ) from None
    if not frames:
        raise UserError(f"{path}: is empty; unzip it again")
    sequences.refuse_repeats(frames, lines, path)
    return dict(zip(frames, labels, strict=True))


def _require_same_length(video: Path, coding: Coding) -> None:
    length = sequences.frames_in_video(video)
    if length is not None and sequences.differ_in_length(length, coding.frames[-1]):
        raise UserError(
            f"{video}: has {length:,} frames for {coding.frames[-1]:,} labelled; it is damaged "
            "or converted to another rate, so use the video as shipped"
        )
