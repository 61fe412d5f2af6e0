"""What a user says of who is in a recording, and the face_ids that follow from it.

`Identities` starts a new number whenever it is in doubt. Once the number of people is known, its
tracks are joined into that many, by their looks and places over the whole recording.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from audd_jax.inference.detections import Detection
from audd_jax.inference.identities import ALIKE, PLACE_WEIGHT, look_of
from data_pipelines.faces.choice import LIKE_SIZE, WHOLE_FRAME, Region, check_people, region_of


class Who(NamedTuple):
    region: Region = WHOLE_FRAME
    people: int | None = None

    @classmethod
    def of(cls, face: str | None, people: int | None, place: str = "face") -> Self:
        check_people(people)
        return cls(WHOLE_FRAME if face is None else region_of(str(face), place), people)


ANYONE = Who()


@dataclass(frozen=True, eq=False)
class _Group:
    """Tracks that are taken for one person. Its sums run over all their frames."""

    tracks: frozenset[int]
    first_sight: tuple[int, float]  # the earliest track, and its centre's x in its first frame
    frames: int
    looks: np.ndarray
    places: np.ndarray  # x, y and size

    def __add__(self, other: "_Group") -> "_Group":
        return _Group(
            self.tracks | other.tracks,
            min(self.first_sight, other.first_sight),
            self.frames + other.frames,
            self.looks + other.looks,
            self.places + other.places,
        )

    @property
    def size(self) -> float:
        return float(self.places[2] / self.frames)

    @property
    def presence(self) -> float:
        return self.frames * self.size**2

    def unlike(self, other: "_Group") -> float:
        return float(np.abs(self.looks / self.frames - other.looks / other.frames).mean())

    def like_size(self, other: "_Group") -> bool:
        return LIKE_SIZE <= self.size / other.size <= 1 / LIKE_SIZE

    def cost(self, other: "_Group") -> float:
        """Ward's criterion, so that a short track joins a long one before two long ones join."""
        apart = (self.places / self.frames - other.places / other.frames)[:2]
        offset = float(np.linalg.norm(apart)) / self.size
        distance = self.unlike(other) + 2 * PLACE_WEIGHT * offset / (1 + offset)
        return distance**2 * self.frames * other.frames / (self.frames + other.frames)


class Cast:
    """The people of one input. A region with no number of people holds one main person."""

    def __init__(self, who: Who) -> None:
        self._who = who
        self._tracks: dict[int, _Group] = {}
        self._seen_with: dict[int, set[int]] = defaultdict(set)

    def add(self, faces: Mapping[int, Detection]) -> None:
        if self._who == ANYONE:
            return
        for track, face in faces.items():
            place = np.append(face.centre, face.size)
            seen = _Group(
                frozenset([track]), (track, place[0]), 1, look_of(face).astype(float), place
            )
            self._tracks[track] = self._tracks[track] + seen if track in self._tracks else seen
            self._seen_with[track].update(faces)

    def face_ids(self, *, live: bool = False) -> dict[int, int]:
        """Returns the face_id of each track whose own number does not stand.

        The main people are numbered from left to right by where each was first seen. `live` takes
        them in order of appearance, since numbers that have been given out must not change.
        """
        people = self._who.people or 1
        main: list[_Group] = []
        others: list[_Group] = []
        for track in sorted(self._tracks.values(), key=lambda group: -group.presence):
            groups = sorted(self._joined([*main, track]), key=lambda group: -group.presence)
            main, others = groups[:people], others + groups[people:]
        main.sort(key=lambda group: group.first_sight[0 if live else 1])
        others.sort(key=lambda group: group.first_sight)
        ordered = enumerate(main + others)
        return {track: face_id for face_id, group in ordered for track in group.tracks}

    def _joined(self, groups: list[_Group]) -> list[_Group]:
        """Joins the closest pair that may be one person, if there is one."""
        *main, new = groups
        too_many = self._who.people is not None and len(groups) > self._who.people
        # A face far behind the others is a passer-by or a poster, and forces nobody together.
        forced = too_many and any(new.like_size(group) for group in main)
        pairs = [
            (one, other)
            for one, other in itertools.combinations(groups, 2)
            if (forced and one.like_size(other)) or (other is new and self._alike(one, other))
            if not any(self._seen_with[track] & one.tracks for track in other.tracks)
        ]
        if not pairs:
            return groups
        one, other = min(pairs, key=lambda pair: pair[0].cost(pair[1]))
        return [group for group in groups if group not in (one, other)] + [one + other]

    def _alike(self, one: _Group, other: _Group) -> bool:
        # While people are still missing, a look-alike may be one of them.
        return one.unlike(other) <= (ALIKE if self._who.people in (None, 1) else ALIKE * 0.7)
