"""An export's 8-bit model, which ONNX Runtime runs on the CPU without JAX."""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from audd_jax.workdir.folders import INT8_FILE, described_export
from data_pipelines.cores import usable_cores
from data_pipelines.errors import first_line
from data_pipelines.onnx_sessions import open_session

INPUT, OUTPUT = "crops", "probabilities"
BATCH_SIZE = 8  # shares the reading of the weights, while the maps still fit a core's cache


@dataclass(frozen=True, eq=False)
class Int8Model:
    graph: bytes = field(repr=False)
    session: Any
    folder: Path
    aus: tuple[int, ...]
    thresholds: tuple[float, ...]
    alignment: str
    warning: str | None
    precision = "int8"

    @property
    def crop_side(self) -> int:
        return self.session.get_inputs()[0].shape[1]

    def score(self, crops: np.ndarray, landmarks: np.ndarray | None = None) -> np.ndarray:
        """Returns the probabilities of uint8 crops of `crop_side`. No 8-bit model has landmarks."""
        return self.session.run([OUTPUT], {INPUT: crops})[0]

    def scorer(self) -> "Int8Scorer":
        return Int8Scorer(self)

    def sha256(self) -> str:
        return hashlib.sha256(self.graph).hexdigest()


def read_int8(folder: Path, name: str) -> Int8Model:
    with described_export(folder, name) as description:
        graph, aus = (folder / INT8_FILE).read_bytes(), tuple(description["config"]["aus"])
        try:
            session = open_session(graph)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise ValueError(f"{INT8_FILE}: {first_line(error)}") from error
        ends = [(end.name, end.shape[-1]) for end in session.get_inputs() + session.get_outputs()]
        if ends != [(INPUT, 3), (OUTPUT, len(aus))]:
            raise ValueError(f"{INT8_FILE} is of another model")
        facts = (description[key] for key in ("thresholds", "alignment", "warning"))
        return Int8Model(graph, session, folder, aus, *facts)


class Int8Scorer:
    """Scores batches on all cores while its caller goes on. It is used as a `Scorer` is."""

    batch_size = BATCH_SIZE

    def __init__(self, model: Int8Model) -> None:
        self._model, self._threads = model, usable_cores()
        self._pool = ThreadPoolExecutor(self._threads)
        self._results: list[Future[np.ndarray]] = []
        self._count = 0

    def submit(self, faces: tuple[np.ndarray, Any], count: int) -> None:
        """Takes a whole batch, even if fewer faces `count`: a shorter one may round otherwise."""
        if len(self._results) >= (most_waiting := 2 * self._threads):
            self._results[-most_waiting].result()
        self._results.append(self._pool.submit(self._model.score, faces[0]))
        self._count += count

    def collect(self) -> np.ndarray:
        results, count, self._results, self._count = self._results, self._count, [], 0
        return np.concatenate([batch.result() for batch in results])[:count]
