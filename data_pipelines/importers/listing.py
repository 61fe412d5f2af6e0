"""What every importer returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from data_pipelines.errors import escaped


class Picture(NamedTuple):
    """Where a frame's pixels are. The file need not exist: that is counted when it is read."""

    path: str  # a Path would take three times the memory, for each of 200,000 frames
    member: str = ""  # its name in the zip file at `path`
    video_frame: int | None = None  # its number, from 1, in the video at `path`

    def __str__(self) -> str:
        return printable(f"{self.path}/{self.member}" if self.member else self.path)


class Frame(NamedTuple):
    subject: str
    sequence: str
    frame: int  # from 1
    split: str
    picture: Picture
    face: str = ""  # which face is meant, as `faces.choice.face_choice` spells it


@dataclass(frozen=True)
class Listing:
    frames: list[Frame]
    aus: tuple[int, ...]
    labels: np.ndarray  # int8 [frames, aus]: 1, 0 or UNKNOWN
    notes: list[str] = field(default_factory=list)  # choices made, for the user to check
    published_rates: Mapping[int, float] = field(default_factory=dict)  # percent of frames
    published_split: str | None = None  # the split that those rates describe, or None for all


def with_face(listing: Listing, face: str) -> Listing:
    """Returns the listing with `face` for each frame that names none of its own."""
    frames = [frame if frame.face else frame._replace(face=face) for frame in listing.frames]
    return replace(listing, frames=frames)


def printable(file_name: str) -> str:
    """File names on Linux may hold bytes that are no text."""
    return file_name.encode(errors="backslashreplace").decode()


def some_of(names: list[str]) -> str:
    """The start of a long list, for a one-line message."""
    shown = 5
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return escaped(", ".join(names[:shown])) + rest
