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

from data_pipelines.errors import UserError
from data_pipelines.faces.alignment import align, resize_given_crop
from data_pipelines.faces.choice import (
    LARGEST,
    LIKE_SIZE,
    NOBODY,
    WHOLE_FRAME,
    centre_in_shares,
    region_of,
)
from data_pipelines.faces.finder import Face, FaceFinder
from data_pipelines.faces.geometry import NO_LANDMARKS
from data_pipelines.faces.threads import Lender, started
from data_pipelines.importers.listing import Frame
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


class Wanted(NamedTuple):
    load: Loader
    frame: Frame
    labelled: bool


def crop_all(
    wanted: Iterable[Wanted], *, aligned: bool, workers: int
) -> Generator[Crop | Reason, None, None]:
    """Yields the results in order. Only a few pictures are in memory at a time."""
    free_finder = Lender(None if aligned else FaceFinder() for _ in range(workers))

    def crop(one: Wanted) -> Crop | Reason:
        with free_finder() as finder:
            return _crop(one, finder)

    keep_freed_frames_for_reuse()
    jobs = ((None, partial(crop, one)) for one in wanted)
    with closing(started(jobs, workers, ahead=4 * workers)) as futures:
        for _, future in futures:
            yield future.result()


def keep_freed_frames_for_reuse() -> None:
    """Stop glibc from handing each frame's memory back to the system, only to fault it in again.

    It keeps blocks up to the size of the largest yet freed (see M_MMAP_THRESHOLD in mallopt(3)).
    This saves a third of the time on BP4D's frames.
    """
    np.empty(30 * 2**20, np.uint8)


def _crop(wanted: Wanted, finder: FaceFinder | None) -> Crop | Reason:
    try:
        image = wanted.load()
    except (FileNotFoundError, NotADirectoryError):
        return Reason.IMAGE_MISSING
    except TooLarge:
        return Reason.TOO_LARGE
    except (Unreadable, IsADirectoryError, PermissionError):
        return Reason.UNREADABLE
    if finder is None:
        return Crop(encode_crop(resize_given_crop(image)), NO_LANDMARKS, several_faces=False)
    choice = wanted.frame.face
    if choice == NOBODY:
        return Reason.NO_FACE
    region = WHOLE_FRAME if choice in ("", LARGEST) else region_of(choice)
    face, other = finder.largest_face(image, region)
    if face is None:
        return Reason.NO_FACE
    if other and other.size >= LIKE_SIZE * face.size and wanted.labelled and choice != LARGEST:
        raise _which_face(wanted.frame, [face, other], image.shape)
    crop, landmarks = align(image, face.mesh)
    return Crop(encode_crop(crop), landmarks, other is not None)


def _which_face(frame: Frame, faces: list[Face], shape: tuple[int, ...]) -> UserError:
    centres = sorted(centre_in_shares(face.detection.box.tolist(), shape) for face in faces)
    places = " and ".join(f"({x:.2f}, {y:.2f})" for x, y in centres)
    number = f", frame {frame.picture.video_frame}" if frame.picture.video_frame else ""
    within = f" within '{frame.face}'" if frame.face else ""
    return UserError(
        f"{frame.picture}{number}: has faces of like size{within}, at {places}; say whose the "
        "labels are with --face or a manifest's face column: left, right, largest, or a region "
        "X0,Y0,X1,Y1 that holds only that face's centre"
    )
