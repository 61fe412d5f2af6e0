"""For `audd prepare --people`: where the person with a face_id is, in each listed frame."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from audd_jax.inference.cast import Cast, Who
from audd_jax.inference.detections import THUMBNAIL_SIDE, Detection, Observation
from audd_jax.inference.inputs import Frame, Input, file_input
from audd_jax.inference.observing import Observer
from data_pipelines.errors import UserError, escaped
from data_pipelines.faces.choice import NOBODY
from data_pipelines.importers.listing import Listing, Picture
from data_pipelines.media.errors import Unreadable
from data_pipelines.preparation.pictures import loaders
from data_pipelines.progress import progress_bar

_REACH = 0.35  # of the face's size: the detector's centre is this near the mesh's, and no other is


def locate_people(listing: Listing, people: int | None) -> Listing:
    """Returns the listing with a region in place of each face that is a number."""
    frames = [
        frame._replace(face="0") if people == 1 and not frame.face else frame
        for frame in listing.frames
    ]
    rows_of: dict[Picture, list[int]] = defaultdict(list)
    for row, frame in enumerate(frames):
        if not frame.face.isdigit():
            continue
        if people is None or int(frame.face) >= people:
            raise UserError(
                f"{frame.picture}: its face is number {frame.face}, counted from 0; say how many "
                f"people there are with --people, at least {int(frame.face) + 1}"
            )
        # All frames of a video are followed together.
        rows_of[frame.picture._replace(video_frame=frame.picture.video_frame and 1)].append(row)
    if people is None or not rows_of:
        if people is not None:
            raise UserError(f"--people {people}: also give --face a number from 0 to {people - 1}")
        return listing
    with closing(Observer(THUMBNAIL_SIDE)(map(_input, rows_of))) as observed:
        for (picture, rows), (source, seen) in zip(rows_of.items(), observed, strict=True):
            numbers = [frames[row].picture.video_frame or 1 for row in rows]
            shown = progress_bar(seen, f"Following {escaped(source.name)}", unit="frame")
            regions, found = _regions(iter(shown), set(numbers), people)
            if 0 < found < people and source.is_video:
                raise UserError(
                    f"{picture}: shows {found} of the {people} people, so their numbers are not "
                    "known; name its face by side or region"
                )
            for row, number in zip(rows, numbers, strict=True):
                key = number, int(frames[row].face)
                face = regions.get(key, NOBODY) if found >= people else NOBODY
                frames[row] = frames[row]._replace(face=face)
    return replace(listing, frames=frames)


def _input(picture: Picture) -> Input:
    if picture.video_frame:
        return file_input(Path(picture.path))
    return Input(str(picture), False, partial(_photo, picture))


def _photo(picture: Picture) -> Generator[Frame, None, None]:
    for load in loaders([picture]):
        yield Frame(1, 0.0, load())


def _regions(
    observations: Iterator[Observation], wanted: set[int], people: int
) -> tuple[dict[tuple[int, int], str], int]:
    """Returns the region of each wanted frame and face_id, and how many people were seen."""
    cast, regions = Cast(Who(people=people)), {}
    with suppress(Unreadable, OSError):  # preparing reads it again, and counts what is lost
        for seen in observations:
            cast.add(seen.faces)
            if seen.number in wanted:
                for track, face in seen.faces.items():
                    regions[seen.number, track] = _around(face, seen.shape)
    face_ids = cast.face_ids()
    named = {(number, face_ids[track]): region for (number, track), region in regions.items()}
    return named, len(set(face_ids.values()))


def _around(face: Detection, shape: tuple[int, ...]) -> str:
    corners = [np.add(face.centre, way * _REACH * face.size) / shape[1::-1] for way in (-1, 1)]
    low, high = corners[0].clip(0, 0.999), corners[1].clip(0.001, 1)
    return ",".join(f"{edge:.4f}" for edge in (*low, *high))
