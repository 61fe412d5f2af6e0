"""AU probabilities for aligned crops: a pure function, and a queue that fills batches."""

import itertools
from functools import cache, partial
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from audd_jax.evaluation.scoring import probabilities
from audd_jax.inference.sightings import Sighting
from audd_jax.models.au_centres import Landmarks
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params
from data_pipelines.batches import framed_size
from data_pipelines.errors import UserError

_PIXELS_PER_BATCH = 32 * 64**2
_SMALLEST_BATCH = 8


def crop_probabilities(
    detector: Detector,
    params: Params,
    crops: Real[Array, "batch side side 3"],
    landmarks: Landmarks | None = None,
) -> Float[Array, "batch aus"]:
    """From aligned RGB crops with values from 0 to 255, at 256 px or any other size.

    `landmarks`, which MARL's regions need, are in the pixels of the 256 px crops.
    """
    if crops.ndim != 4 or crops.shape[1] != crops.shape[2] or crops.shape[3] != 3:
        raise ValueError(f"crops are {crops.shape}, not [batch, side, side, 3]")
    side = framed_size(detector.architecture.image_size)
    if crops.shape[1] != side:
        # Shrinking is linear, so shrinking the identity gives the weights that training used.
        identity = np.eye(crops.shape[1], dtype=np.float32)
        weights = cv2.resize(identity, (len(identity), side), interpolation=cv2.INTER_AREA)
        einsum = partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)
        rows = einsum("bhwc,yh->bwcy", crops.astype(jnp.float32), weights)
        crops = einsum("bwcy,xw->bcyx", rows, weights).transpose(0, 2, 3, 1)
    return probabilities(detector, params, crops, landmarks)


class CropQueue:
    """Scores crops while more are being found. Every batch has one shape, so one program serves,
    and a crop's result does not depend on its neighbours."""

    def __init__(self, detector: Detector, params: Params) -> None:
        size = detector.architecture.image_size
        self.batch_size = max(_PIXELS_PER_BATCH // size**2, _SMALLEST_BATCH)
        self._score = partial(_compiled(detector), params)
        self._waiting: list[Sighting] = []
        self._running: list[Array] = []
        self._finished = [np.empty((0, len(detector.aus)), np.float32)]
        self._count = 0

    def add(self, face: Sighting) -> None:
        self._waiting.append(face)
        self._count += 1
        if len(self._waiting) == self.batch_size:
            self._start()

    def drain(self) -> np.ndarray:
        """[crops, aus] for everything added since the last call."""
        if self._waiting:
            self._start()
        self._collect()
        scores = np.concatenate(self._finished)[: self._count]
        self._finished, self._count = self._finished[:1], 0
        if not np.isfinite(scores).all():  # in a table, NaN would read as "no face"
            raise UserError("The model gives NaN: its training diverged. Train it again.")
        return scores

    def _start(self) -> None:
        faces = list(itertools.islice(itertools.cycle(self._waiting), self.batch_size))
        batch = (
            np.stack([face.crop for face in faces]),
            np.stack([face.landmarks for face in faces]),
        )
        self._collect()  # stay one batch ahead, and no more
        self._running, self._waiting = [self._score(*batch)], []

    def _collect(self) -> None:
        self._finished += [np.array(scores) for scores in self._running]
        self._running = []


@cache
def _compiled(detector: Detector) -> Any:
    return jax.jit(partial(crop_probabilities, detector))
