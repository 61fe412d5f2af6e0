"""The step's compiled programs, one for each shape of plan."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from audd_jax.methods.interface import Metrics, State
from audd_jax.training.step import Orders


class Programs:
    """Compiles in other threads, so programs compile together and while earlier ones run."""

    def __init__(self, step: Any) -> None:
        self._step = step
        self._compiler = ThreadPoolExecutor()
        self._programs: dict[Any, Future[Any]] = {}

    def __enter__(self) -> "Programs":
        return self

    def __exit__(self, *exception: object) -> None:
        self._compiler.shutdown(cancel_futures=True)

    def prepare(self, state: State, orders: Orders, pixels: Any) -> Future[Any]:
        kind = jax.tree.structure(orders)
        if kind not in self._programs:
            lowered = self._step.lower(state, orders, pixels)
            self._programs[kind] = self._compiler.submit(lowered.compile)
        return self._programs[kind]

    def run(self, state: State, orders: Orders, pixels: Any) -> tuple[State, Metrics]:
        return self.prepare(state, orders, pixels).result()(state, orders, pixels)
