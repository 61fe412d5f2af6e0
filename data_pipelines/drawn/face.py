"""Draw one aligned cartoon face. Lengths are pixels of the 256 px crop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

AUS = (1, 2, 4, 6, 12)
SIZE = 256
_MIDLINE, _EYE_LINE = 128, 92
Point = tuple[float, float]


@dataclass(frozen=True)
class Person:
    skin: np.ndarray
    hair: np.ndarray
    half_width: float
    brow_height: float
    brow_thickness: int
    eye_opening: float
    mouth_height: float
    mouth_half_width: float


def random_person(rng: np.random.Generator) -> Person:
    tone = rng.uniform()
    return Person(
        skin=tone * np.array([240, 205, 180]) + (1 - tone) * np.array([150, 105, 75]),
        hair=rng.uniform(15, 70) * np.array([1.0, 0.7, 0.5]),
        half_width=rng.uniform(86, 100),
        brow_height=rng.uniform(64, 70),
        brow_thickness=int(rng.integers(6, 10)),
        eye_opening=rng.uniform(9, 12),
        mouth_height=rng.uniform(182, 192),
        mouth_half_width=rng.uniform(26, 33),
    )


def draw_face(person: Person, action: Mapping[int, float], background: np.ndarray) -> np.ndarray:
    """RGB. `action` gives each of `AUS` a strength from 0 to 1."""
    canvas = np.full((SIZE, SIZE, 3), background, np.uint8)
    crease = person.skin * 0.6

    def oval(centre: Point, radii: Point, colour: np.ndarray) -> None:
        box = (centre, (2 * radii[0], 2 * radii[1]), 0.0)
        cv2.ellipse(canvas, box, colour.tolist(), cv2.FILLED, cv2.LINE_AA)

    def stroke(points: Sequence[Point], colour: np.ndarray, thickness: int) -> None:
        """A parabola through three points."""
        curve = np.vander(np.linspace(0, 2, 12), 3) @ np.polyfit([0, 1, 2], np.array(points), 2)
        sixteenths = [np.round(16 * curve).astype(np.int32)]
        cv2.polylines(canvas, sixteenths, False, colour.tolist(), thickness, cv2.LINE_AA, shift=4)

    def wrinkle(points: Sequence[Point], strength: float) -> None:
        stroke(points, strength * crease + (1 - strength) * person.skin, 3)

    oval((_MIDLINE, 90), (person.half_width + 12, 115), person.hair)
    oval((_MIDLINE, 126), (person.half_width, 116), person.skin)
    stroke([(114, 146), (_MIDLINE, 153), (142, 146)], crease, 4)
    for y in (24, 34):  # the inner brow raiser folds the middle of the forehead
        wrinkle([(108, y + 3), (_MIDLINE, y), (148, y + 3)], action[1])
    corner = (person.mouth_half_width + 14 * action[12], person.mouth_height - 16 * action[12])
    for side in (-1, 1):

        def at(x: float, y: float, side: int = side) -> Point:
            return _MIDLINE + side * x, y

        wrinkle([at(5, 58), at(4, 72), at(6, 86)], action[4])
        wrinkle([at(22, 108), at(42, 115), at(64, 105)], action[6])
        wrinkle([at(64, 92), at(71, 90), at(78, 85)], action[6])
        wrinkle([at(22, 146), at(corner[0] + 2, 158), at(corner[0] + 9, 176)], action[12])
        opening = person.eye_opening * (1 - 0.55 * action[6])
        oval(at(40, _EYE_LINE), (18, opening), np.array([245, 245, 240]))
        oval(at(40, _EYE_LINE), (7, min(8, opening)), person.hair)
        inner = person.brow_height - 15 * action[1] + 9 * action[4]
        outer = person.brow_height - 17 * action[2] + 3 * action[4]
        brow = [at(19 - 7 * action[4], inner), at(42, (inner + outer) / 2 - 4), at(65, outer + 2)]
        stroke(brow, person.hair, person.brow_thickness)
    lips = [(_MIDLINE - corner[0], corner[1]), (_MIDLINE, person.mouth_height + 4 * action[12])]
    stroke([*lips, (_MIDLINE + corner[0], corner[1])], person.skin * [0.75, 0.35, 0.4], 9)
    return canvas
