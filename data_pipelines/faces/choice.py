"""How a user says which face is meant: with `--face`, or in a manifest's `face` column."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

from data_pipelines.errors import UserError

LARGEST = "largest"
NOBODY = "nobody"  # stands in for a numbered person while they are out of view
LIKE_SIZE = 0.5  # a face at least this share of another's side could as well be the one meant
MOST_PEOPLE = 100
_HOW = "left, right, or a region X0,Y0,X1,Y1 in shares of the frame, such as 0,0,0.4,1"


class Region(NamedTuple):
    """Its edges are shares of the upright frame's width and height, from the top left."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1

    def holds(self, box: Sequence[float], shape: Sequence[int]) -> bool:
        """Tells whether the centre of a box (left, top, width, height) in pixels lies inside."""
        x, y = centre_in_shares(box, shape)
        return self.left <= x < self.right and self.top <= y < self.bottom


WHOLE_FRAME = Region()
_SIDES = {"left": Region(right=0.5), "right": Region(left=0.5)}


def centre_in_shares(box: Sequence[float], shape: Sequence[int]) -> tuple[float, float]:
    """A face that is half out of the frame counts as just inside it."""
    x, y = ((box[axis] + box[axis + 2] / 2) / shape[1 - axis] for axis in (0, 1))
    return min(max(x, 0), 1 - 1e-9), min(max(y, 0), 1 - 1e-9)


def region_of(face: str, place: str = "face") -> Region:
    """Returns the region that a side or four numbers name. `place` starts the error's message."""
    if side := _SIDES.get(face.strip().lower()):
        return side
    try:
        region = Region(*map(float, _four(re.split(r"\s*[,;]\s*|\s+", face.strip("()[] ")))))
    except ValueError:
        raise UserError(f"{place} is '{face}'; write {_HOW}") from None
    if not (0 <= region.left < region.right <= 1 and 0 <= region.top < region.bottom <= 1):
        raise UserError(
            f"{place} is '{face}'; X0,Y0,X1,Y1 are shares of the frame from 0 to 1, with the top "
            "left corner first"
        )
    return region


def _four(words: list[str]) -> list[str]:
    if len(words) != len(Region._fields):
        raise ValueError
    return words


def face_choice(face: str, place: str = "face") -> str:
    """Returns the one spelling of a choice that `Frame.face` holds, or "" if none was made.

    Beside a side and a region, it may be `largest`, or a person's face_id among `--people`.
    """
    word = face.strip().lower()
    if word in ("", LARGEST, *_SIDES):
        return word
    if number := re.fullmatch(r"([0-9]{1,3})([.,]0)?", word):  # pandas writes 1 as 1.0
        return str(int(number[1]))
    return ",".join(f"{edge:g}" for edge in region_of(face, place))


def check_people(people: int | None) -> None:
    if people is not None and not (isinstance(people, Integral) and 1 <= people <= MOST_PEOPLE):
        raise UserError(f"people is {people}; give a whole number from 1 to {MOST_PEOPLE}")
