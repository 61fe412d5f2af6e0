"""A source-only start. An adversary that meets untrained layers can erase the AU signal."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import PRNGKeyArray

from audd_jax.methods.interface import (
    Batch,
    Descend,
    HeldOut,
    Method,
    Metrics,
    Plan,
    State,
    Weighted,
)
from audd_jax.methods.supervised import Supervised
from audd_jax.models.parameters import Params


@dataclass(frozen=True)
class WarmedUp(Method):
    first: Supervised
    then: Method
    source_only_steps: int

    def init(self, *, key: PRNGKeyArray) -> dict[str, Params]:
        return self.then.init(key=key)

    def begin(self, state: State, *, key: PRNGKeyArray) -> State:
        return self.then.begin(state, key=key)

    def learning_rate(self, step: int, steps: int, schedule: Callable[[int, int], float]) -> float:
        return self.then.learning_rate(step, steps, schedule)

    def review(self, state: State, step: int, held_out: HeldOut) -> tuple[State, dict[str, float]]:
        return self.then.review(state, step, held_out)

    def plan(self, step: int) -> Plan:
        return (self.first if step < self.source_only_steps else self.then).plan(step)

    def update(
        self, state: State, batch: Batch, plan: Plan, descend: Descend
    ) -> tuple[State, Metrics]:
        return (self.then if plan.adapting else self.first).update(state, batch, plan, descend)


@dataclass(frozen=True)
class Ramp:
    """DANN's schedule: a weight rises from 0 at `start` to nearly its full value by half-way."""

    start: int
    end: int

    def plan(self, step: int, weight: float) -> Weighted:
        progress = (step - self.start) / (self.end - self.start)
        return Weighted(True, np.float32(weight * math.tanh(5 * progress)))
