"""Turn pictures into encoded crops on all cores.

Threads are enough, since decoding, both networks and encoding release the interpreter lock. They
also share the frames of a single video, start at once, and die with a killed parent. Each crop is
made from its own picture alone, so neither the number of threads nor a resume can change it.
"""

import enum
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from data_pipelines.faces.alignment import align, resize_given_crop
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.faces.geometry import NO_LANDMARKS
from data_pipelines.faces.threads import Lender, started
from data_pipelines.media.errors import TooLarge, Unreadable
from data_pipelines.preparation.pictures import Loader
from data_pipelines.storage.crops import encode_crop


class Reason(enum.IntEnum):
    """Why a listed frame is left out."""

    NO_FACE = 1
    UNREADABLE = 2
    IMAGE_MISSING = 3
    TOO_LARGE = 4

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


class Crop(NamedTuple):
    jpeg: bytes
    landmarks: np.ndarray
    several_faces: bool


def crop_all(
    loaders: Iterable[Loader], *, aligned: bool, workers: int
) -> Generator[Crop | Reason, None, None]:
    """Results in the loaders' order. Only a few pictures are in memory at a time."""
    free_finder = Lender(None if aligned else FaceFinder() for _ in range(workers))

    def crop(load: Loader) -> Crop | Reason:
        with free_finder() as finder:
            return _crop(load, finder)

    keep_freed_frames_for_reuse()
    jobs = ((None, partial(crop, load)) for load in loaders)
    with closing(started(jobs, workers, ahead=4 * workers)) as futures:
        for _, future in futures:
            yield future.result()


def keep_freed_frames_for_reuse() -> None:
    """Stop glibc from handing each frame's memory back to the system, only to fault it in again.

    It keeps blocks up to the size of the largest yet freed (see M_MMAP_THRESHOLD in mallopt(3)).
    This saves a third of the time on BP4D's frames.
    """
    np.empty(30 * 2**20, np.uint8)


def _crop(load: Loader, finder: FaceFinder | None) -> Crop | Reason:
    try:
        image = load()
    except (FileNotFoundError, NotADirectoryError):
        return Reason.IMAGE_MISSING
    except TooLarge:
        return Reason.TOO_LARGE
    except (Unreadable, IsADirectoryError, PermissionError):
        return Reason.UNREADABLE
    if finder is None:
        return Crop(encode_crop(resize_given_crop(image)), NO_LANDMARKS, several_faces=False)
    face, several_faces = finder.largest_face(image)
    if face is None:
        return Reason.NO_FACE
    crop, landmarks = align(image, face.mesh)
    return Crop(encode_crop(crop), landmarks, several_faces)
