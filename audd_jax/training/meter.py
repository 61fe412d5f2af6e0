"""Averaging the steps' metrics between log rows, without stalling the device."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from audd_jax.methods.phase import Metrics
from audd_jax.workdir.logs import Row
from data_pipelines.errors import UserError

_STEPS_IN_FLIGHT = 2


class Meter:
    def __init__(self) -> None:
        self._in_flight: deque[tuple[int, Metrics]] = deque()
        self._values: dict[str, list[float]] = defaultdict(list)
        self._images = 0
        self.restart_clock()

    def restart_clock(self) -> None:
        self._started = time.perf_counter()

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._started += time.perf_counter() - start

    def add(self, step: int, metrics: Metrics, images: int) -> None:
        self._in_flight.append((step, jax.copy_to_host_async(metrics)))
        self._images += images
        self._collect(leave=_STEPS_IN_FLIGHT)

    def summarise(self) -> Row:
        """Wait for every step so far, and start a new interval."""
        self._collect(leave=0)
        row = {name: sum(values) / len(values) for name, values in self._values.items()}
        row["images_per_second"] = self._images / (time.perf_counter() - self._started)
        self._values.clear()
        self._images = 0
        self.restart_clock()
        return row

    def _collect(self, leave: int) -> None:
        while len(self._in_flight) > leave:
            step, metrics = self._in_flight.popleft()
            for name, value in metrics.items():
                self._values[name].append(float(value))
            if not math.isfinite(self._values["loss"][-1]):
                raise UserError(
                    f"The loss is not finite at step {step}, so training stopped; checkpoints "
                    "before that are kept. Lower the learning rate, in a new workdir."
                )
