"""The one batched scorer: evaluation, prediction and reports all run the detector through it."""

from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Any

import grain
import jax
import numpy as np

from audd_jax.devices import AXIS, divide, own_share
from audd_jax.models.detector import Detector
from audd_jax.models.preprocessing import probabilities
from audd_jax.protocol import Frames
from audd_jax.workdir.int8 import Int8Scorer
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.batches import prefetch, read_landmarks, read_pixels
from data_pipelines.progress import progress_bar

Faces = tuple[Any, Any]  # crops shrunk to `framed_size`, and landmarks if the model reads them
Measure = Callable[..., Any]  # from the detector, its parameters, crops and landmarks
# For one device. A CPU's batch should stay in its cache.
_CPU_PIXELS, _ACCELERATOR_PIXELS = 32 * 64**2, 48 * 224**2
_FEWEST, _MOST = 8, 256


def read_faces(detector: Detector, frames: Frames) -> Faces:
    side, dataset, rows = detector.architecture.framed_size, frames.dataset, frames.rows
    landmarks = read_landmarks(dataset, rows) if detector.reads_landmarks else None
    return read_pixels(dataset, rows, side), landmarks


class Scorer:
    """Runs `measure` on all devices, one batch ahead of its caller.

    Every batch has one shape, so one program serves and no face's result depends on the others.
    """

    def __init__(
        self, detector: Detector, params: Any, measure: Measure = probabilities, batch_size: int = 0
    ) -> None:
        pixels = _CPU_PIXELS if jax.default_backend() == "cpu" else _ACCELERATOR_PIXELS
        each = np.clip(pixels // max(detector.architecture.image_size, 64) ** 2, _FEWEST, _MOST)
        self.batch_size = batch_size or jax.device_count() * int(each)
        self._program, self._params = program(detector, measure), params
        self._results: list[Any] = []
        self.count = 0

    def submit(self, share: Faces, count: int) -> None:
        """Takes this host's share of a whole batch. Only a last batch may `count` fewer faces."""
        running = self._program(self._params, divide(share))
        self._results[-1:] = jax.tree.map(np.array, self._results[-1:])
        self._results.append(running)
        self.count += count

    def collect(self) -> Any:
        """Returns the results of all faces submitted since the last call, on every host."""
        results, count, self._results, self.count = self._results, self.count, [], 0
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


@cache
def program(detector: Detector, measure: Measure = probabilities) -> Any:
    def run(params: Any, faces: Faces) -> Any:
        return jax.lax.all_gather(measure(detector, params, *faces), AXIS, tiled=True)

    return jax.pmap(run, AXIS, in_axes=(None, 0), out_axes=None)


def score_model(model: TrainedModel, frames: Frames) -> np.ndarray:
    """Returns the probabilities that `audd predict` gives: in 8 bits, if the model has them."""
    if model.int8 is None:
        return score_frames(model.detector, model.params, frames)
    return _score(Int8Scorer(model.int8), model.detector, frames, lambda batch: batch)


def score_frames(
    detector: Detector, params: Any, frames: Frames, measure: Measure = probabilities
) -> Any:
    """Returns each frame's probabilities, or another measure of it, in order."""
    return _score(Scorer(detector, params, measure), detector, frames, own_share)


def _score(
    scorer: Scorer | Int8Scorer,
    detector: Detector,
    frames: Frames,
    share: Callable[[np.ndarray], np.ndarray],
) -> Any:
    def load(first: int) -> tuple[Faces, int]:
        indices = share(np.arange(first, first + scorer.batch_size)) % len(frames)
        count = min(scorer.batch_size, len(frames) - first)
        return read_faces(detector, frames.where(indices)), count

    with (
        closing(
            prefetch(grain.MapDataset.range(0, len(frames), scorer.batch_size).map(load))
        ) as read,
        progress_bar(None, "scoring", len(frames), unit="frame") as progress,
    ):
        for faces, count in read:
            scorer.submit(faces, count)
            progress.update(count)
    return scorer.collect()
