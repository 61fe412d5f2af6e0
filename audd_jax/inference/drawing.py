"""One frame with its boxes, and beside it a card of AU bars for each face, so none is hidden."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import pandas as pd

from audd_jax.inference.columns import BOX, decision_column
from data_pipelines.aus import described

SMALLEST_SIDE, LARGEST_SIDE = 640, 1920  # of the picture's longer side, for legible text
_LINE, _GAP, _LABEL_WIDTH, _BAR_WIDTH = 18, 8, 176, 80
_CARD_WIDTH = _LABEL_WIDTH + _BAR_WIDTH + 56
_PANEL, _TROUGH, _ABSENT, _TEXT = (24, 24, 24), (60, 60, 60), (135, 135, 135), (235, 235, 235)
# After Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = [
    (230, 159, 0),
    (86, 180, 233),
    (0, 190, 140),
    (240, 228, 66),
    (204, 121, 167),
    (213, 94, 0),
    (255, 255, 255),
]
Row = Mapping[str, Any]


class Canvas:
    """The layout for one input, which stays the same through a video."""

    def __init__(
        self, shape: Sequence[int], most_faces: int, thresholds: Mapping[str, float]
    ) -> None:
        self._thresholds = thresholds
        longer = max(shape[:2])
        scale = np.clip(longer, SMALLEST_SIDE, LARGEST_SIDE) / longer
        # Video codecs need even sides.
        self._height, self._width = (2 * max(round(side * scale / 2), 1) for side in shape[:2])
        self._card_height = (len(thresholds) + 1) * _LINE + 2 * _GAP
        self._cards_down = max(self._height // self._card_height, 1)
        columns = -(-max(most_faces, 1) // self._cards_down)
        self.shape = (max(self._height, self._card_height), self._width + columns * _CARD_WIDTH, 3)

    def draw(self, image: np.ndarray, faces: Sequence[Row]) -> np.ndarray:
        canvas = np.full(self.shape, _PANEL[0], np.uint8)
        size = (self._width, self._height)
        method = cv2.INTER_AREA if self._width < image.shape[1] else cv2.INTER_LINEAR
        canvas[: self._height, : self._width] = cv2.resize(image, size, interpolation=method)
        scale = np.tile(np.divide(size, image.shape[1::-1]), 2)
        for slot, face in enumerate(faces):
            colour = _COLOURS[face["face_id"] % len(_COLOURS)]
            left, top, width, height = (scale * [face[key] for key in BOX]).round().astype(int)
            picture = canvas[: self._height, : self._width]
            cv2.rectangle(picture, (left, top), (left + width, top + height), colour, 2)
            _tag(picture, str(face["face_id"]), max(left - 1, 0), max(top, _LINE), colour)
            across, down = divmod(slot, self._cards_down)
            card = canvas[down * self._card_height :, self._width + across * _CARD_WIDTH :]
            self._card(card, face, colour)
        if not faces:
            _write(canvas, "no face", self._width + _GAP, _GAP + _LINE, _ABSENT)
        return canvas

    def _card(self, card: np.ndarray, face: Row, colour: Sequence[int]) -> None:
        flags = [flag for flag in ("profile", "tiny") if face[flag] == 1]
        title = f"face {face['face_id']}" + (f" ({', '.join(flags)}: unreliable)" if flags else "")
        _tag(card, title, _GAP, _GAP + _LINE, colour)
        for line, (au, threshold) in enumerate(self._thresholds.items(), 2):
            bottom, start = _GAP + line * _LINE, _GAP + _LABEL_WIDTH
            present = face[decision_column(au)]
            _write(card, described(au), _GAP, bottom, _TEXT)
            if pd.isna(face[au]):
                why = next((key for key in ("damaged", "turned") if face[key] == 1), "covered")
                _write(card, why, start, bottom, _ABSENT)
                continue
            bar = card[bottom - _LINE + 4 : bottom - 3, start : start + _BAR_WIDTH]
            bar[:] = _TROUGH
            bar[:, : round(face[au] * _BAR_WIDTH)] = colour if present else _ABSENT
            bar[:, round(threshold * (_BAR_WIDTH - 1))] = _TEXT
            _write(card, f"{face[au]:.2f}", start + _BAR_WIDTH + 6, bottom, _TEXT)


_FONT = (cv2.FONT_HERSHEY_SIMPLEX, 0.42)


def _write(image: np.ndarray, text: str, left: int, bottom: int, colour: Sequence[int]) -> None:
    cv2.putText(image, text, (left, bottom - 4), *_FONT, colour, 1, cv2.LINE_AA)


def _tag(image: np.ndarray, text: str, left: int, bottom: int, colour: Sequence[int]) -> None:
    (width, _), _ = cv2.getTextSize(text, *_FONT, 1)
    cv2.rectangle(image, (left, bottom - _LINE + 1), (left + width + 8, bottom), colour, cv2.FILLED)
    _write(image, text, left + 4, bottom, _PANEL)
