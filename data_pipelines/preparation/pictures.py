"""Get at listed pictures, be they files, members of a zip or frames of a video."""

import functools
import itertools
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from data_pipelines.importers.listing import Picture
from data_pipelines.media.errors import Unreadable
from data_pipelines.media.photos import read_photo

# Returns RGB, or raises FileNotFoundError or Unreadable. It may be called on any thread.
Loader = Callable[[], np.ndarray]


def reading_order(picture: Picture) -> tuple[str, int, str]:
    """Sort by this, and each zip and video is opened once and read forwards."""
    return picture.path, picture.video_frame or 0, picture.member


def loaders(pictures: Iterable[Picture]) -> Iterator[Loader]:
    """One loader per picture. Only what must happen in order happens here, not in the loader."""
    for (path, in_video, in_zip), group in itertools.groupby(pictures, _container):
        if in_video:
            numbers = np.array([picture.video_frame for picture in group])
            # A video with frames in two splits is read again from its start for the second.
            for rising in np.split(numbers, np.flatnonzero(np.diff(numbers) < 0) + 1):
                yield from _video_loaders(Path(path), rising.tolist())
        elif in_zip:
            yield from _zip_loaders(Path(path), [picture.member for picture in group])
        else:
            yield from (functools.partial(read_photo, Path(path)) for _ in group)


def recording_digests(pictures: list[Picture]) -> np.ndarray:
    """Returns the digest of each picture's video, or 0 for a photo."""
    digests = {}
    if videos := {picture.path for picture in pictures if picture.video_frame is not None}:
        from data_pipelines.media.videos import recording_digest

        digests = {path: recording_digest(Path(path)) for path in videos}
    return np.array([digests.get(picture.path, 0) for picture in pictures], np.uint64)


def _container(picture: Picture) -> tuple[str, bool, bool]:
    return picture.path, picture.video_frame is not None, bool(picture.member)


def _zip_loaders(path: Path, members: list[str]) -> Iterator[Loader]:
    with zipfile.ZipFile(path) as archive:
        for member in members:
            try:
                yield functools.partial(read_photo, path / member, archive.read(member))
            except KeyError:
                yield _failing(FileNotFoundError, path / member)
            except (zipfile.BadZipFile, zlib.error, EOFError):
                yield _failing(Unreadable, path / member)


def _video_loaders(path: Path, numbers: list[int]) -> Iterator[Loader]:
    from data_pipelines.media.videos import read_video

    done = 0
    failure: type[Exception] = FileNotFoundError
    with closing(read_video(path)) as video:
        try:
            current = None
            for number, rows in itertools.groupby(numbers):
                while current is None or current.number < number:
                    current = next(video)
                    if current.damaged:  # later labels could land on the wrong frames
                        raise Unreadable(path)
                load, faces = current.rgb, len(list(rows))
                if faces > 1:  # two threads must not convert one frame at once
                    load = functools.partial(np.asarray, load())
                yield from itertools.repeat(load, faces)
                done += faces
        except (StopIteration, FileNotFoundError):
            pass
        except Unreadable as error:
            failure = type(error)
    yield from itertools.repeat(_failing(failure, path), len(numbers) - done)


def _failing(error: type[Exception], path: Path) -> Loader:
    def fail() -> np.ndarray:
        raise error(path)

    return fail
