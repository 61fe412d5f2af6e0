"""Give each person in a video one number, from where they were heading and how they look.

Looks are a colour thumbnail. That tells apart the few people of one shot; it is no recognition.
"""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from audd_jax.inference.detections import Detection

BLINK_SECONDS = 0.5  # after a gap this short, anything but a cut in the expected place will do
RECENT_SECONDS = 5.0  # after a longer one, looks must be SAME and not just ALIKE
REMEMBERED = 32  # people out of view
# Mean differences. In the London Set, 90% of one person's two photos differ by less than 0.10 and
# 90% of two people's by more than 0.13. From one video frame to the next it is about 0.02.
ALIKE = 0.1
# Median differences, which a hand over part of the face leaves alone. Of the London Set's pairs of
# people 99.9% differ by more than 0.044, and neighbouring video frames by 0.04 at most.
SAME = 0.045
SAME_PER_SECOND, SAME_PER_DEGREE = 0.06, 0.002  # time and a moving head explain some more
PLACE_WEIGHT = 0.05  # the cost of being a whole face or more from the expected place
_REFUSED = 10.0  # above any real cost


@dataclass(eq=False)
class _Person:
    number: int
    seconds: float
    face: Detection
    velocity: np.ndarray
    looks: np.ndarray  # the last, and the usual: not spoilt by a few frames behind someone else
    cut_away: bool = False  # someone else took their place at a cut
    cut_from: "_Person | None" = None  # whose place they took

    def offset(self, face: Detection, seconds: float) -> float:
        """Returns how far a face is from where this person should be, in sizes of the face."""
        gap = min(abs(seconds - self.seconds), 2 * BLINK_SECONDS)
        (x, y), (across, down) = self.face.centre, self.velocity.tolist()
        return math.dist(face.centre, (x + across * gap, y + down * gap)) / face.size

    def change(self, look: np.ndarray) -> float:
        return float(np.median(np.abs(look - self.looks).mean(-1), axis=(1, 2)).min())

    def cost(
        self, face: Detection, look: np.ndarray, seconds: float, in_view: bool, crowded: bool
    ) -> float:
        gap, offset = abs(seconds - self.seconds), self.offset(face, seconds)
        unlike = min(cv2.norm(look, own, cv2.NORM_L1) for own in self.looks) / look.size
        if self.cut_away or (gap > RECENT_SECONDS and not in_view):
            fits = unlike <= ALIKE and self.change(look) <= SAME
        elif offset < 1 and (in_view or gap <= BLINK_SECONDS):
            turn = np.linalg.norm(np.subtract(face.pose, self.face.pose))
            allowed = SAME + SAME_PER_SECOND * min(gap, BLINK_SECONDS) + SAME_PER_DEGREE * turn
            fits = crowded or unlike <= SAME or self.change(look) <= allowed
        else:
            fits = unlike <= ALIKE
        # Levels off, so that looks decide after a cut, yet the nearer of two twins still wins.
        return float(unlike + PLACE_WEIGHT * offset / (1 + offset)) if fits else _REFUSED

    def update(self, face: Detection, look: np.ndarray, seconds: float) -> None:
        if seconds > self.seconds:
            gap = seconds - self.seconds
            step = np.subtract(face.centre, self.face.centre) / gap
            self.velocity += (step - self.velocity) * min(gap / BLINK_SECONDS, 1)
        self.seconds, self.face, self.cut_away = seconds, face, False
        self.looks = np.stack([look, 0.95 * self.looks[1] + 0.05 * look])


class Identities:
    """For one input, whose frames come in order. Newcomers are numbered from 0, left to right."""

    def __init__(self) -> None:
        self._in_view: list[_Person] = []
        self._absent: list[_Person] = []  # the last to leave first
        self._numbers = itertools.count()

    def assign(self, faces: list[Detection], seconds: float) -> dict[int, Detection]:
        faces = sorted(faces, key=lambda face: face.centre)
        looks = [look_of(face) for face in faces]
        # Most frames show the people of the one before, and then nobody else need be tried.
        known = self._match(self._in_view, faces, looks, seconds)
        if len(known) < len(faces):
            known = self._match(self._in_view + self._absent, faces, looks, seconds)
        gone = [person for person in self._in_view if person not in known.values()]
        for index, (face, look) in enumerate(zip(faces, looks, strict=True)):
            person = known.get(index)
            continues = person in self._in_view
            if person is None:
                looked = np.stack([look, look])
                person = _Person(next(self._numbers), seconds, face, np.zeros(2), looked)
            elif (earlier := person.cut_from) and earlier.change(look) <= SAME:
                # It was no cut: a flash or a hand has passed.
                person = person if earlier in known.values() else earlier
            for other in gone:
                if not continues and other is not person and other.offset(face, seconds) < 1:
                    other.cut_away, other.cut_from = True, None
                    person.cut_from = None if index in known else other
            person.update(face, look, seconds)
            known[index] = person
        everyone = self._in_view + self._absent
        self._in_view = list(known.values())
        self._absent = [person for person in everyone if person not in self._in_view][:REMEMBERED]
        return dict(sorted((person.number, person.face) for person in self._in_view))

    def _match(
        self, people: list[_Person], faces: list[Detection], looks: list[np.ndarray], seconds: float
    ) -> dict[int, _Person]:
        # Where one face passes behind another, looks jump without a cut.
        near = [
            person
            for person in self._in_view + self._absent
            if not person.cut_away and abs(seconds - person.seconds) <= BLINK_SECONDS
        ]
        crowded = [sum(person.offset(face, seconds) < 1 for person in near) > 1 for face in faces]
        costs = np.array(
            [
                person.cost(face, look, seconds, person in self._in_view, is_crowded)
                for face, look, is_crowded in zip(faces, looks, crowded, strict=True)
                for person in people
            ]
        ).reshape(len(faces), len(people))
        # Capped, or two poor matches would be preferred to a good one and a newcomer.
        capped = np.minimum(costs, 2 * ALIKE + costs / 1000)
        pairs = _cheapest_pairs(capped)
        return {int(face): people[who] for face, who in pairs if costs[face, who] < _REFUSED}


def _cheapest_pairs(costs: np.ndarray) -> list[tuple[int, int]]:
    """Returns the rows and columns, each used at most once, whose costs have the least sum."""
    favourites = costs.argmin(axis=1).tolist() if costs.size else []
    if len(set(favourites)) == len(favourites):
        return list(enumerate(favourites))
    # Imported only now, since that takes as long as coding a hundred frames.
    from scipy.optimize import linear_sum_assignment

    return list(zip(*linear_sum_assignment(costs), strict=True))


def look_of(face: Detection) -> np.ndarray:
    """Returns logarithms less their mean, which a change of exposure leaves alone."""
    thumbnail = cv2.resize(face.thumbnail, (12, 12), interpolation=cv2.INTER_AREA)[:, 1:-1]
    logarithms = np.log(thumbnail + np.float32(16))
    return logarithms - logarithms.mean()
