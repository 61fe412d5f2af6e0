"""Find every face of every frame while searching only some of the frames.

A video is cut into stretches. The first frame of each is searched, and its faces are followed by
their meshes through the rest, with a quicker search halfway if the picture is large. Stretches need
nothing from each other, so they run on all cores.

`join` then follows faces across each seam, in both directions: a person who enters is found by
the next search, and gets rows back to the frame in which they came in.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from audd_jax.inference.detections import Detection, aligned_detection
from audd_jax.inference.inputs import Frame
from data_pipelines.faces.alignment import mesh_distance, pixels_apart
from data_pipelines.faces.choice import Region
from data_pipelines.faces.detection import search_sides
from data_pipelines.faces.finder import ONE_FACE, FaceFinder

SEARCH_SECONDS = 0.5
SEARCH_FRAMES = 24
STRETCH_PIXELS = 50_000_000  # bounds memory: six 4K frames
# The last of three search sizes costs four times the others, so it is used at every other search.
_QUICK_SIDES = 2
# The mesh can hold on to something that is no longer a face; the detector has to agree this often.
UNCONFIRMED_SECONDS = 2.0
SETTLED = 0.04  # of the face's size: a fit that moved less needs no second one
MOST_FITS = 3
# A mesh this near another face slides onto it, so there only the detector is believed.
CROWDED = 0.7  # of the face's size


class Tracked(NamedTuple):
    mesh: np.ndarray
    detection: Detection
    detected_at: float  # seconds


class Scene(NamedTuple):
    frame: Frame
    faces: list[Tracked]

    def within(self, region: Region) -> list[Detection]:
        found = (face.detection for face in self.faces)
        return [face for face in found if region.holds(face.box.tolist(), self.frame.image.shape)]


def is_due(frames: int, seconds: float) -> bool:
    """Tells whether a frame this long after the last search must be searched."""
    return abs(seconds) >= SEARCH_SECONDS - 1e-3 or frames >= SEARCH_FRAMES


def stretches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """The last frame is a stretch of its own, so that whoever came in at the end is found."""
    stretch: list[Frame] = []
    for frame in frames:
        searches = 2 if len(search_sides(frame.image)) > _QUICK_SIDES else 1
        if stretch and (
            is_due(len(stretch) // searches, (frame.seconds - stretch[0].seconds) / searches)
            or (len(stretch) + 1) * frame.image[..., 0].size > STRETCH_PIXELS
        ):
            yield stretch
            stretch = []
        stretch.append(frame)
    yield from filter(None, [stretch[:-1], stretch[-1:]])


class Tracker:
    """Not thread-safe: make one for each thread."""

    def __init__(self, crop_side: int) -> None:
        self._finder = FaceFinder()
        self._crop_side = crop_side

    def through(self, stretch: Iterable[Frame]) -> list[Scene]:
        scenes: list[Scene] = []
        searched = 0
        for index, frame in enumerate(stretch):
            if not scenes:
                scenes.append(self.step(frame, [], search=True))
                continue
            due = is_due(index - searched, frame.seconds - scenes[searched].frame.seconds)
            scenes.append(self.step(frame, scenes[-1].faces, search=due, quick=True))
            searched = index if due else searched
        return scenes

    def step(
        self, frame: Frame, earlier: list[Tracked], search: bool, quick: bool = False
    ) -> Scene:
        """Follows the faces of the frame before, and searches if told to or if one is lost."""
        carried = [fit for face in earlier if (fit := self._carry(face, frame))]
        faces = _with_room([], carried)
        is_lost = len(faces) < len(earlier)
        if search or is_lost:
            sides = search_sides(frame.image)[: _QUICK_SIDES if quick and not is_lost else None]
            recent = [
                face
                for face in carried
                if abs(frame.seconds - face.detected_at) <= UNCONFIRMED_SECONDS
            ]
            faces = _with_room(self._search(frame, sides), recent)
        elif not earlier:
            # Costs no more than following one face, and no frame is called empty unseen.
            faces = self._search(frame, search_sides(frame.image)[:1])
        return Scene(frame, faces)

    def join(self, earlier: list[Scene], later: list[Scene]) -> None:
        """Follow each face into the frames on either side that lack it."""
        self._spread(earlier[-1:] + later)
        self._spread((earlier + later)[::-1])

    def _spread(self, scenes: list[Scene]) -> None:
        for source, (frame, faces) in pairwise(scenes):
            for face in source.faces:
                recent = abs(frame.seconds - face.detected_at) <= UNCONFIRMED_SECONDS
                if recent and _has_room(face, faces) and (fit := self._carry(face, frame)):
                    faces[:] = _with_room(faces, [fit])

    def _search(self, frame: Frame, sides: list[int]) -> list[Tracked]:
        found: list[Tracked] = []
        for box, mesh in self._finder.all_faces(frame.image, sides):
            if all(mesh_distance(mesh, other.mesh) > ONE_FACE for other in found):
                detection = aligned_detection(frame.image, mesh, box.confidence, self._crop_side)
                found.append(Tracked(mesh, detection, frame.seconds))
        return found

    def _carry(self, face: Tracked, frame: Frame) -> Tracked | None:
        """A neighbouring frame's face in this one, if it is there."""
        mesh = face.mesh
        for _ in range(MOST_FITS):
            if (fitted := self._finder.fitter.from_mesh(frame.image, mesh)) is None:
                return None
            moved, mesh = mesh_distance(mesh, fitted), fitted
            if moved < SETTLED:
                detection = aligned_detection(
                    frame.image, mesh, face.detection.confidence, self._crop_side
                )
                return Tracked(mesh, detection, face.detected_at)
        return None


def _with_room(faces: list[Tracked], candidates: list[Tracked]) -> list[Tracked]:
    for candidate in candidates:
        if _has_room(candidate, faces):
            faces = [*faces, candidate]
    return faces


def _has_room(face: Tracked, others: list[Tracked]) -> bool:
    return not any(_is_crowded(face, other) for other in others)


def _is_crowded(face: Tracked, other: Tracked) -> bool:
    """A gallery has many pairs, and most of their boxes are too far apart to need the meshes."""
    (x, y, width, height), (other_x, other_y, other_width, other_height) = (
        each.detection.box.tolist() for each in (face, other)
    )
    across = max(x - other_x - other_width, other_x - x - width)
    down = max(y - other_y - other_height, other_y - y - height)
    if max(across, down) > CROWDED * max(width, height):
        return False
    size = min(face.detection.size, other.detection.size)
    return pixels_apart(face.mesh, other.mesh) <= CROWDED * size
