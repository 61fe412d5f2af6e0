"""Drawn people on a plain wall, whose every position is known."""

import cv2
import numpy as np

from tests.data.numbered_frames import face

WALL = 110
TINTS = {"ann": (1, 1, 1), "bob": (0.7, 0.75, 0.95), "cat": (1, 0.8, 0.6)}


def scene(*people, size=(160, 256), side=72, smiling=False):
    """Each person is (name, left, top), the last in front. `side` is that of a head's square."""
    image = np.full((*size, 3), WALL, np.uint8)
    head = face().copy()
    outline = (np.abs(head.astype(int) - WALL).max(-1) > 6).astype(np.float32)
    if smiling:
        cv2.ellipse(head, (128, 184), (42, 20), 0, 0, 360, (250, 250, 250), cv2.FILLED)
    for name, left, top in people:
        scale = side / len(head)
        blurred = cv2.GaussianBlur(head, (0, 0), max(0.4 / scale, 0.1)) * np.float32(TINTS[name])
        place = np.array([[scale, 0, left], [0, scale, top]])
        cover = cv2.warpAffine(outline, place, size[::-1]) > 0.5
        image[cover] = cv2.warpAffine(blurred, place, size[::-1])[cover]
    return image


def centres(table):
    return (table.face_x + table.face_width / 2).to_numpy()
