"""Give each person in a video one number, from where they were heading and how they look.

Looks are a colour thumbnail. That tells apart the few people of one shot; it is no recognition.
"""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from audd_jax.inference.detections import Detection

MEMORY_SECONDS = 5.0  # how long someone out of view keeps their number
BLINK_SECONDS = 0.5  # after a gap this short, being in the expected place is proof enough
# In the London Set, 90% of one person's two photos differ by less than 0.10 and 90% of two
# people's by more than 0.13. From one video frame to the next the difference is about 0.02.
ALIKE = 0.1
PLACE_WEIGHT = 0.05  # the cost of being a whole face or more from the expected place
_REFUSED = 10.0  # above any real cost


@dataclass
class _Person:
    number: int
    seconds: float
    centre: np.ndarray
    velocity: np.ndarray
    last_look: np.ndarray
    usual_look: np.ndarray  # not spoilt by a few frames half behind someone else

    def cost(self, face: Detection, look: np.ndarray, seconds: float, in_view: bool) -> float:
        gap = abs(seconds - self.seconds)
        expected = self.centre + self.velocity * min(gap, 2 * BLINK_SECONDS)
        offset = float(np.linalg.norm(_centre(face) - expected) / face.box[2:].max())
        unlike = min(np.abs(look - known).mean() for known in (self.last_look, self.usual_look))
        in_place = offset < 1 and (in_view or gap <= BLINK_SECONDS)
        if not in_place and unlike > ALIKE:
            return _REFUSED
        # Levels off, so that looks decide after a cut, yet the nearer of two twins still wins.
        return float(unlike + PLACE_WEIGHT * offset / (1 + offset))

    def update(self, face: Detection, look: np.ndarray, seconds: float) -> None:
        if seconds > self.seconds:
            gap = seconds - self.seconds
            step = (_centre(face) - self.centre) / gap
            self.velocity += (step - self.velocity) * min(gap / BLINK_SECONDS, 1)
        self.seconds, self.centre, self.last_look = seconds, _centre(face), look
        self.usual_look = 0.95 * self.usual_look + 0.05 * look


class Identities:
    """For one input, whose frames come in order. Newcomers are numbered from 0, left to right."""

    def __init__(self) -> None:
        self._people: list[_Person] = []
        self._in_view: set[int] = set()
        self._numbers = itertools.count()

    def assign(self, faces: list[Detection], seconds: float) -> dict[int, Detection]:
        self._people = [
            person
            for person in self._people
            if person.number in self._in_view or abs(seconds - person.seconds) <= MEMORY_SECONDS
        ]
        faces = sorted(faces, key=lambda face: tuple(_centre(face)))
        looks = [_look(face) for face in faces]
        known = self._match(faces, looks, seconds)
        numbered = {}
        for index, (face, look) in enumerate(zip(faces, looks, strict=True)):
            if person := known.get(index):
                person.update(face, look, seconds)
            else:
                number = next(self._numbers)
                person = _Person(number, seconds, _centre(face), np.zeros(2), look, look)
                self._people.append(person)
            numbered[person.number] = face
        self._in_view = set(numbered)
        return dict(sorted(numbered.items()))

    def _match(
        self, faces: list[Detection], looks: list[np.ndarray], seconds: float
    ) -> dict[int, _Person]:
        costs = np.array(
            [
                person.cost(face, look, seconds, person.number in self._in_view)
                for face, look in zip(faces, looks, strict=True)
                for person in self._people
            ]
        ).reshape(len(faces), len(self._people))
        # Capped, or two poor matches would be preferred to a good one and a newcomer.
        capped = np.minimum(costs, 2 * ALIKE + costs / 1000)
        pairs = zip(*linear_sum_assignment(capped), strict=True)
        return {int(face): self._people[who] for face, who in pairs if costs[face, who] < _REFUSED}


def _centre(face: Detection) -> np.ndarray:
    return face.box[:2] + face.box[2:] / 2


def _look(face: Detection) -> np.ndarray:
    """Logarithms less their mean, which a change of exposure leaves alone."""
    thumbnail = cv2.resize(face.crop, (12, 12), interpolation=cv2.INTER_AREA)[:, 1:-1]
    logarithms = np.log(thumbnail + np.float32(16))
    return logarithms - logarithms.mean()
