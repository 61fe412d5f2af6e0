"""The step's compiled programs, one for each shape of plan."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from audd_jax.methods.interface import Metrics, State
from audd_jax.training.step import Orders


class Programs:
    def __init__(self, step: Any) -> None:
        self._step = step
        self._compiled: dict[Any, Any] = {}

    def prepare(self, state: State, examples: Iterable[tuple[Orders, Any]]) -> None:
        """Compile for these orders and their pixels, each while the next is being traced."""
        with ThreadPoolExecutor() as threads:
            jobs: dict[Any, Future[Any]] = {}
            for orders, pixels in examples:
                if (kind := jax.tree.structure(orders)) not in self._compiled | jobs:
                    jobs[kind] = threads.submit(self._step.lower(state, orders, pixels).compile)
            self._compiled |= {kind: job.result() for kind, job in jobs.items()}

    def run(self, state: State, orders: Orders, pixels: Any) -> tuple[State, Metrics]:
        kind = jax.tree.structure(orders)
        if kind not in self._compiled:
            self.prepare(state, [(orders, pixels)])
        return self._compiled[kind](state, orders, pixels)
