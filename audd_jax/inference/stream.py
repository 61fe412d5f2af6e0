"""Live frames: each is coded as it is given, with nothing known of those to come."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from audd_jax.inference.cast import Cast, Who
from audd_jax.inference.detections import Detection, Observation, given_crop
from audd_jax.inference.identities import Identities
from audd_jax.inference.inputs import Frame, Picture, as_rgb
from audd_jax.inference.table import Layout, values_of
from audd_jax.inference.tracking import Scene, Tracker, is_due
from data_pipelines.errors import UserError

if TYPE_CHECKING:
    import pandas as pd


class Stream:
    """Made by `Predictor.stream`. It follows the people of one camera, and is not thread-safe."""

    def __init__(
        self,
        score: Callable[[list[Detection]], np.ndarray],
        layout: Layout,
        who: Who,
        crop_side: int,
        *,
        aligned: bool,
    ) -> None:
        self._score, self._layout, self._who, self._crop_side = score, layout, who, crop_side
        self._tracker = None if aligned else Tracker(crop_side)
        self._identities, self._cast = Identities(), Cast(who)
        self._last: Scene | None = None
        self._searched = (0, 0.0)  # the number and time of the last frame that was due a search
        self._face_ids: dict[int, int] = {}
        self._in_view: set[int] = set()

    def predict(self, frame: Picture, seconds: float) -> "pd.DataFrame":
        """Returns the table's rows for one frame: one for each face, or one with `success` 0.

        `frame` is a PIL image or uint8 RGB. OpenCV gives BGR, so pass it `frame[..., ::-1]`.
        `seconds` is its time on any clock that never runs backwards.
        """
        last = self._last.frame if self._last else None
        if not math.isfinite(seconds) or (last and seconds < last.seconds):
            raise UserError(
                f"seconds is {seconds}; give each frame's time, never before the last one's, or "
                "start a new stream"
            )
        number = last.number + 1 if last else 1
        current = Frame(number, float(seconds), as_rgb(frame, f"frame {number}"))
        faces = self._faces(current)
        seen = Observation(number, current.seconds, faces)
        values = np.array(values_of(seen), float)
        return self._layout.table("stream", values, self._score(list(faces.values()))).as_frame()

    __call__ = predict

    def _faces(self, frame: Frame) -> dict[int, Detection]:
        if self._tracker is None:
            self._last = Scene(frame, [])
            return {0: given_crop(frame.image, self._crop_side)}
        number, seconds = self._searched
        search = self._last is None or is_due(frame.number - number, frame.seconds - seconds)
        if search:
            self._searched = frame.number, frame.seconds
        self._last = self._tracker.step(frame, self._last.faces if self._last else [], search)
        tracks = self._identities.assign(self._last.within(self._who.region), frame.seconds)
        self._cast.add(tracks)
        if tracks.keys() - self._in_view:
            self._face_ids = self._cast.face_ids(live=True)
        self._in_view = set(tracks)
        return dict(sorted((self._face_ids.get(key, key), face) for key, face in tracks.items()))
