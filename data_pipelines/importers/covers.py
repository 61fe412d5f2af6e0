"""Covered and turned faces, made from the prepared `wild`: the visibility check learns from them.

The labels are FACS's visibility codes. A real cover is known by the AUs that `wild` leaves unknown.
"""

import atexit
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np

from data_pipelines.aus import BROWS_HIDDEN, EYES_HIDDEN, FACE_HIDDEN, MOUTH_HIDDEN, UNKNOWN
from data_pipelines.batches import read_pixels
from data_pipelines.faces.alignment import LEFT_EYE_CORNERS, RIGHT_EYE_CORNERS
from data_pipelines.faces.choice import LARGEST
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.importers.listing import Frame, Listing, Picture
from data_pipelines.progress import progress_bar
from data_pipelines.storage.dataset import open_dataset

CODES = BROWS_HIDDEN, EYES_HIDDEN, MOUTH_HIDDEN, FACE_HIDDEN
# For the brows, the eyes and the mouth: points of the mesh, and the AUs that are seen there.
POINTS = (
    [70, 63, 105, 66, 107, 55, 285, 336, 296, 334, 293, 300],
    [33, 159, 145, 133, 362, 386, 374, 263],
    [61, 40, 0, 270, 291, 321, 17, 91, 13, 14],
)
_SEEN_THERE = (1, 2, 4), (5, 43), (12, 25)
_COVERED, _CLEAR = 0.75, 0.1  # shares of a part's points; between them its label is unknown
_DRAWN_SHARE, _TURNED_SHARE = 0.5, 0.25
_REPEATS = 4  # of a real cover of the mouth, which is rare


def list_frames(raw_dir: Path) -> Listing:
    wild = open_dataset(raw_dir.absolute().parent, raw_dir.absolute().name)
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    finder, frames, labels = FaceFinder(), [], []
    training = np.flatnonzero(wild.frames["split"] == "train")
    for row, frame in enumerate(
        progress_bar(list(wild.frames.itertuples()), "Covering", unit="face")
    ):
        rng, landmarks = np.random.default_rng(row), wild.landmarks(row)
        crop, other = read_pixels(wild, np.array([row, rng.choice(training)]), CROP_SIZE)
        real = _real_covers(dict(zip(wild.aus, wild.labels[row], strict=True)))
        made = [(crop, real)] * (_REPEATS if real[2] == 1 and frame.split == "train" else 1)
        if (kind := rng.random()) < _TURNED_SHARE:
            made += _turned(crop, finder, rng)
        elif kind < _TURNED_SHARE + _DRAWN_SHARE:
            picture, mask = draw_cover(crop, landmarks, other, rng)
            drawn = [_hidden(mask, landmarks[points]) for points in POINTS]
            both = [1 if 1 in pair else min(pair) for pair in zip(drawn, real, strict=False)]
            made = [(picture, [*both, 0]), *made * (1 in real)]
        for number, (picture, label) in enumerate(made, 1):
            path = folder / f"{row}-{number}.jpg"
            cv2.imencode(".jpg", picture[..., ::-1])[1].tofile(path)
            frames.append(
                Frame(
                    frame.subject, frame.sequence, number, frame.split, Picture(str(path)), LARGEST
                )
            )
            labels.append(label)
    return Listing(frames, CODES, np.array(labels, np.int8))


def draw_cover(
    crop: np.ndarray, landmarks: np.ndarray, other: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the crop with something on or near a part of the face, and that thing's mask."""
    part = rng.choice([0, 1, 2, 2, 3])
    points = landmarks[POINTS[0] + POINTS[1] if part == 3 else POINTS[part]]
    centre = (points.min(0) + points.max(0)) / 2 + rng.normal(0, 6, 2)
    size = np.ptp(points, axis=0) * rng.uniform(1.05, 1.5) + rng.uniform(
        5, (70, 60 if part > 1 else 25)
    )
    if rng.random() < 0.25:  # it comes down from the hair, or up from the chest
        outwards = rng.uniform(20, 70)
        centre, size = (
            centre + np.array([0, outwards if part == 2 else -outwards]),
            size + 2 * outwards,
        )
    if rng.random() < 0.2:  # it misses, so that a hat or a hand under the chin is no cover
        centre = centre + np.array([0, 1 if part == 2 else -1]) * (
            size[1] / 2 + rng.uniform(20, 45)
        )
    mask, lines = _outline(centre, size, rng)
    fill = _fill(crop, landmarks, other, rng) * (1 - rng.uniform(0, 0.4) * lines[..., None])
    soft = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.4, 3))[..., None]
    return np.clip(crop * (1 - soft) + fill * soft, 0, 255).astype(np.uint8), mask


def _outline(centre: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Returns the mask of an oval, a box or a ragged shape, and lines such as fingers or folds."""
    mask, lines = np.zeros((2, CROP_SIZE, CROP_SIZE), np.float32)
    shapes = [(32, 0.58), (4, 0.71), (int(rng.integers(5, 10)), 0.66)]
    corners, reach = shapes[rng.integers(3)]
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    radii = reach * rng.uniform(0.85, 1.15, (corners, 1)) ** (4 < corners < 32)
    turn = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 8), 1)[:, :2]
    outline = centre + (np.column_stack([np.cos(angles), np.sin(angles)]) * radii * size) @ turn
    cv2.fillPoly(mask, [outline.round().astype(np.int32)], 1)
    if rng.random() < 0.5:
        angle, gap = rng.choice([0, rng.uniform(0, np.pi)]), rng.uniform(12, 30)
        down, across = np.indices(mask.shape)
        waves = np.cos(2 * np.pi * (down * np.cos(angle) + across * np.sin(angle)) / gap)
        lines += ((1 + waves) / 2) ** rng.uniform(1, 12)
    return [mask, lines]


def _fill(
    crop: np.ndarray, landmarks: np.ndarray, other: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Returns the person's own skin, a plain colour, blotches or a piece of another photograph."""
    whole, kind = (CROP_SIZE, CROP_SIZE), rng.integers(5)
    if kind < 2:
        side = int(rng.integers(24, 90))  # from the edge, so that it holds no eyes and no mouth
        top, left = rng.integers(CROP_SIZE - side), rng.choice([0, CROP_SIZE - side])
        piece = np.rot90(other[top : top + side, left : left + side], int(rng.integers(4)))
        return (
            cv2.resize(piece.astype(np.float32), whole)
            if kind
            else np.tile(piece, (11, 11, 1))[:256, :256] * 1.0
        )
    x, y = np.clip(landmarks[[50, 280, 195]].astype(int), 0, CROP_SIZE - 1).T
    colour = crop[y, x].mean(axis=0) * rng.uniform(0.85, 1.15)
    if kind > 2:
        colour = np.clip(rng.uniform(0, 255) + rng.normal(0, rng.uniform(0, 70), 3), 5, 250)
    cells = rng.integers(2, 60 if kind == 4 else 12, 2)
    shading = rng.normal(1, rng.uniform(0, 0.5 if kind == 4 else 0.15), tuple(cells))
    return colour * cv2.resize(shading, whole, interpolation=cv2.INTER_CUBIC)[..., None]


def _hidden(mask: np.ndarray, points: np.ndarray) -> int:
    x, y = np.clip(points.astype(int), 0, CROP_SIZE - 1).T
    share = mask[y, x].mean()
    return 1 if share >= _COVERED else 0 if share <= _CLEAR else UNKNOWN


def _real_covers(labels: dict[int, int]) -> list[int]:
    unknown = [[labels[au] == UNKNOWN for au in aus] for aus in _SEEN_THERE]
    return [1 if all(part) else UNKNOWN if any(part) else 0 for part in unknown] + [0]


def _turned(
    crop: np.ndarray, finder: FaceFinder, rng: np.random.Generator
) -> list[tuple[np.ndarray, list[int]]]:
    """Returns the crop upside down or on its side, if a mesh is then fitted the wrong way up."""
    degrees = rng.choice([90, 180, 180, 180, 270]) + rng.normal(0, 10)
    turn = cv2.getRotationMatrix2D((CROP_SIZE / 2, CROP_SIZE / 2), degrees, rng.uniform(0.7, 1))
    picture = cv2.warpAffine(crop, turn, crop.shape[:2], borderMode=cv2.BORDER_REFLECT)
    if (face := finder.largest_face(picture)[0]) is None:
        return []
    eye_line = (face.mesh[RIGHT_EYE_CORNERS] - face.mesh[LEFT_EYE_CORNERS]).mean(axis=0)[:2]
    is_wrong = eye_line @ turn[:, 0] < 0.5 * np.hypot(*eye_line) * np.hypot(*turn[:, 0])
    return [(picture, [UNKNOWN] * 3 + [1])] * int(is_wrong)
