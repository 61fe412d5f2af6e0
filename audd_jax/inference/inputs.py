"""What a user names (files, folders, arrays) as a list of photos and videos."""

import itertools
import math
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.importers.listing import printable
from data_pipelines.media.errors import MAX_PIXELS, Locked, TooLarge, Unreadable
from data_pipelines.media.kinds import as_on_disk, files_under, is_photo, is_video
from data_pipelines.media.photos import has_pages, photo_pixels, read_photo
from data_pipelines.media.videos import check_whole, frame_times, packets_may_miscount, read_video

Picture = np.ndarray | Image.Image
Source = str | os.PathLike[str] | Picture
DEFAULT_FPS = 30.0  # of a 4-D array
_HOW = (
    "give a PIL image, or uint8 RGB (not OpenCV's BGR) as [height, width, 3], or as "
    "[frames, height, width, 3] for a video"
)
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


def inputs_of(given: Source | Iterable[Source], fps: float | None) -> Iterable[Input]:
    """Returns what `Predictor.predict` was given. An iterator is read only as it is needed."""
    if fps is not None and not 0 < fps < math.inf:
        raise UserError(f"fps is {fps}; give the video's frames a second, above 0")
    if isinstance(given, np.ndarray) and fps and given.ndim == 3 and given.shape[-1] > 4:
        given = list(given)  # grey frames
    sources = [given] if isinstance(given, str | os.PathLike | Picture) else given
    if not isinstance(sources, Iterable):
        raise _no_source("the input", sources)
    rest = iter(sources)
    first = list(itertools.islice(rest, 1))
    again = itertools.chain(first, rest)
    if fps and first and _is_frame(first[0]):
        count = len(sources) if isinstance(sources, Sized) else None
        return [Input("array 0", True, partial(_given_frames, again, fps), lambda: count)]
    if isinstance(sources, list | tuple):  # a mistake anywhere shows before the work begins
        return list(_inputs(again, fps or DEFAULT_FPS, []))
    return _inputs(map(_snapshot, again), fps or DEFAULT_FPS, [])


def list_inputs(paths: Iterable[str]) -> tuple[list[Input], list[str]]:
    """The inputs in the order given, and the files in folders that are neither photo nor video."""
    ignored: list[str] = []
    return list(_inputs(paths, DEFAULT_FPS, ignored)), ignored


def _inputs(sources: Iterable[Source], fps: float, ignored: list[str]) -> Iterator[Input]:
    named = set()
    for position, source in enumerate(sources):
        if isinstance(source, Picture):
            yield _from_picture(source, f"array {position}", fps)
            continue
        if not isinstance(source, str | os.PathLike):
            raise _no_source(f"input {position}", source)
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
        for path in [*paths, *locked]:
            if path.absolute() in named:  # named twice, coded once
                continue
            named.add(path.absolute())
            if path in locked:
                yield Input(printable(str(path)), False, partial(_locked_frames, path))
            else:
                yield file_input(path)


def _no_source(name: str, given: object) -> UserError:
    return UserError(
        f"{name} is a {type(given).__name__}; give a path, a PIL image, or uint8 RGB as a NumPy "
        "array"
    )


def file_input(path: Path) -> Input:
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


def _is_frame(source: object) -> bool:
    return isinstance(source, Image.Image) or (isinstance(source, np.ndarray) and source.ndim < 4)


def _snapshot(source: Source) -> Source:
    """A generator may fill the same buffer again before its last picture has been looked at."""
    if isinstance(source, Image.Image):
        return as_rgb(source, "a PIL image")
    return source.copy() if isinstance(source, np.ndarray) else source


def _given_frames(pictures: Iterable[Source], fps: float) -> Generator[Frame, None, None]:
    for index, picture in enumerate(pictures):
        yield Frame(index + 1, index / fps, as_rgb(picture, f"frame {index + 1}"))


def _from_picture(picture: Picture, name: str, fps: float) -> Input:
    if isinstance(picture, np.ndarray) and picture.ndim == 4 and len(picture):
        _check_array(picture[0], name)
        return Input(name, True, partial(_given_frames, picture, fps), partial(len, picture))
    if isinstance(picture, np.ndarray):
        _check_array(picture, name)
    else:  # here and not on a thread: Pillow reads an open file lazily
        picture = as_rgb(picture, name)
    return Input(name, False, partial(_given_frames, [picture], fps))


def as_rgb(picture: object, name: str) -> np.ndarray:
    """Returns a copy of one frame as uint8 RGB, upright if it is a PIL image that says how."""
    if isinstance(picture, Image.Image):
        if picture.width * picture.height > MAX_PIXELS:
            raise TooLarge(name)
        picture = photo_pixels(picture)
    if not isinstance(picture, np.ndarray):
        raise UserError(f"{name} is a {type(picture).__name__}; {_HOW}")
    _check_array(picture, name)
    return np.dstack([picture] * 3) if picture.ndim == 2 else np.array(picture, order="C")


def _check_array(array: np.ndarray, name: str) -> None:
    if (
        array.dtype != np.uint8
        or array.ndim < 2
        or array.shape[2:] not in [(), (3,)]
        or not array.size
    ):
        raise UserError(f"{name} is {array.dtype} {array.shape}; {_HOW}")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise TooLarge(name)
