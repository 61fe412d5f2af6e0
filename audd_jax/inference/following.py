"""Find every face of every frame while searching only some of the frames.

A video is cut into stretches. The first frame of each is searched, and its faces are followed by
their meshes through the rest. Stretches need nothing from each other, so they run on all cores.
`join` then follows faces across each seam, in both directions: a person who enters is found by
the next search, and gets rows back to the frame in which they came in.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from audd_jax.inference.inputs import Frame
from audd_jax.inference.sightings import Sighting, sight
from data_pipelines.faces.alignment import STABLE_POINTS
from data_pipelines.faces.detection import search_sides
from data_pipelines.faces.finder import FaceFinder

STRETCH_SECONDS = 0.4
STRETCH_FRAMES = 24
STRETCH_PIXELS = 50_000_000  # bounds memory: six 4K frames
# The mesh can hold on to something that is no longer a face; the detector has to agree this often.
UNCONFIRMED_SECONDS = 2.0
SETTLED = 0.04  # of the face's size: a fit that moved less needs no second one
MOST_FITS = 3
SAME_PLACE = 0.3  # of the face's size


class Followed(NamedTuple):
    mesh: np.ndarray
    sighting: Sighting
    detected_at: float  # seconds


class Scene(NamedTuple):
    frame: Frame
    faces: list[Followed]


def stretches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """The last frame is a stretch of its own, so that whoever came in at the end is found."""
    stretch: list[Frame] = []
    for frame in frames:
        if stretch and (
            abs(frame.seconds - stretch[0].seconds) >= STRETCH_SECONDS - 1e-3
            or len(stretch) == STRETCH_FRAMES
            or (len(stretch) + 1) * frame.image[..., 0].size > STRETCH_PIXELS
        ):
            yield stretch
            stretch = []
        stretch.append(frame)
    yield from filter(None, [stretch[:-1], stretch[-1:]])


class Follower:
    """Not thread-safe: make one for each thread."""

    def __init__(self, crop_side: int) -> None:
        self._finder = FaceFinder()
        self._crop_side = crop_side

    def through(self, stretch: Iterable[Frame]) -> list[Scene]:
        scenes: list[Scene] = []
        for frame in stretch:
            scene = Scene(frame, [])
            earlier = scenes[-1].faces if scenes else []
            none_lost = all([self._carry(face, scene) for face in earlier])  # noqa: C419
            if not scenes or not none_lost:
                self._search(scene, search_sides(frame.image))
            elif not earlier:
                # Costs no more than following one face, and no frame is called empty unseen.
                self._search(scene, search_sides(frame.image)[:1])
            scenes.append(scene)
        return scenes

    def join(self, earlier: list[Scene], later: list[Scene]) -> None:
        """Follow each face into the frames on either side that lack it."""
        self._spread(earlier[-1:] + later)
        self._spread((earlier + later)[::-1])

    def _spread(self, scenes: list[Scene]) -> None:
        for source, scene in pairwise(scenes):
            for face in source.faces:
                recent = abs(scene.frame.seconds - face.detected_at) <= UNCONFIRMED_SECONDS
                if recent and not _is_among(face.mesh, scene.faces):
                    self._carry(face, scene)

    def _search(self, scene: Scene, sides: list[int]) -> None:
        for detection, mesh in self._finder.all_faces(scene.frame.image, sides):
            self._add(scene, mesh, detection.confidence, scene.frame.seconds)

    def _carry(self, face: Followed, scene: Scene) -> bool:
        """Fit a neighbouring frame's face in this one. False if it is not there."""
        mesh = face.mesh
        for _ in range(MOST_FITS):
            fitted = self._finder.fitter.from_mesh(scene.frame.image, mesh)
            if fitted is None:
                return False
            moved, mesh = _distance(mesh, fitted), fitted
            if moved < SETTLED:
                return self._add(scene, mesh, face.sighting.confidence, face.detected_at)
        return False

    def _add(self, scene: Scene, mesh: np.ndarray, confidence: float, detected_at: float) -> bool:
        # When one person passes behind another, both meshes end up on the one in front.
        if _is_among(mesh, scene.faces):
            return False
        sighting = sight(scene.frame.image, mesh, confidence, self._crop_side)
        scene.faces.append(Followed(mesh, sighting, detected_at))
        return True


def _is_among(mesh: np.ndarray, faces: list[Followed]) -> bool:
    return any(_distance(face.mesh, mesh) < SAME_PLACE for face in faces)


def _distance(mesh: np.ndarray, other: np.ndarray) -> float:
    """How far apart the eyes and noses are, in sizes of the first face."""
    offsets = (mesh[STABLE_POINTS] - other[STABLE_POINTS])[:, :2]
    return float(np.linalg.norm(offsets, axis=1).mean() / np.ptp(mesh[:, :2], axis=0).max())
