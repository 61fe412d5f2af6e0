"""What a user names (files, folders, arrays) as a list of photos and videos."""

import os
import re
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.importers.listing import printable
from data_pipelines.media.errors import MAX_PIXELS, Locked, TooLarge, Unreadable
from data_pipelines.media.kinds import as_on_disk, files_under, is_photo, is_video
from data_pipelines.media.photos import has_pages, read_photo
from data_pipelines.media.videos import check_whole, frame_times, packets_may_miscount, read_video

Source = str | os.PathLike[str] | np.ndarray
# A second run over a folder must not code the first one's pictures.
OUR_OWN_OUTPUT = re.compile(r"\.(overlay\.(mp4|jpg)|timeline-\d+\.png)$")


class Frame(NamedTuple):
    number: int  # from 1
    seconds: float  # from 0
    image: np.ndarray  # upright uint8 RGB
    damaged: bool = False


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    is_video: bool
    frames: Callable[[], Generator[Frame, None, None]]
    count_frames: Callable[[], int | None] = lambda: 1  # for the progress bar
    path: Path | None = None


def list_inputs(sources: Iterable[Source], fps: float = 30.0) -> tuple[list[Input], list[str]]:
    """The inputs in the order given, and the files in folders that are neither photo nor video."""
    inputs: dict[object, Input] = {}
    ignored = []
    for position, source in enumerate(sources):
        if isinstance(source, np.ndarray):
            inputs[position] = _from_array(source, f"array {position}", fps)
            continue
        given = as_on_disk(Path(source).expanduser())
        paths = [given]
        locked: list[Path] = []
        if given.is_dir():
            files = files_under(given, locked.append)
            found = [path for path in files if not OUR_OWN_OUTPUT.search(path.name)]
            paths = [path for path in found if is_photo(path) or is_video(path)]
            ignored += [printable(str(path)) for path in sorted(set(found) - set(paths))]
            if not paths and not locked:
                raise UserError(f"{given}: no photos or videos here; name a folder that holds some")
        for path in paths:
            inputs.setdefault(path.absolute(), _from_file(path))  # named twice, coded once
        for folder in locked:
            inputs[folder] = Input(printable(str(folder)), False, partial(_locked_frames, folder))
    return list(inputs.values()), ignored


def _from_file(path: Path) -> Input:
    name = printable(str(path))
    if is_video(path) or has_pages(path):
        return Input(name, True, partial(_video_frames, path), partial(_count_frames, path), path)
    return Input(name, False, partial(_photo_frames, path), path=path)


def _locked_frames(folder: Path) -> Generator[Frame, None, None]:
    yield from ()  # so that it fails when it is read, as a broken file does
    raise Locked(folder)


def _photo_frames(path: Path) -> Generator[Frame, None, None]:
    if not is_photo(path) and path.exists():
        raise Unreadable(f"{path}: not named as a photo or a video; give it its usual suffix")
    yield Frame(1, 0.0, read_photo(path))


def _video_frames(path: Path) -> Generator[Frame, None, None]:
    frame = None
    with closing(read_video(path)) as video:
        for frame in video:
            yield Frame(frame.number, frame.seconds, frame.rgb(), frame.damaged)
    if frame is None:
        raise Unreadable(f"{path}: holds no frame that can be decoded; copy it again")
    check_whole(path)


def _count_frames(path: Path) -> int | None:
    try:  # a progress bar is not worth decoding everything twice
        return None if is_photo(path) or packets_may_miscount(path) else len(frame_times(path))
    except (Unreadable, OSError):  # reading reports it, after the frames before the fault
        return None


def _from_array(array: np.ndarray, name: str, fps: float) -> Input:
    if array.ndim == 2:
        array = np.broadcast_to(array[..., None], (*array.shape, 3))
    if (
        array.dtype != np.uint8
        or array.ndim not in (3, 4)
        or array.shape[-1] != 3
        or not array.size
    ):
        raise UserError(
            f"{name} is {array.dtype} {array.shape}; give uint8 RGB as [height, width, 3], "
            "or [frames, height, width, 3] for a video"
        )
    if array.shape[-3] * array.shape[-2] > MAX_PIXELS:
        raise TooLarge(name)
    if not fps > 0:
        raise UserError(f"fps is {fps}; give the frames a second of {name}, above 0")
    images = array if array.ndim == 4 else array[None]

    def frames() -> Generator[Frame, None, None]:
        for index, image in enumerate(images):
            yield Frame(index + 1, index / fps, np.ascontiguousarray(image))

    return Input(name, array.ndim == 4, frames, lambda: len(images))
