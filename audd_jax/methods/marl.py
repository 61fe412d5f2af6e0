"""MARL: MAML with a subject as the task, then the relation module trained on top of the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from audd_jax.methods.interface import (
    MODEL,
    Batch,
    Descend,
    HeldOut,
    Method,
    Metrics,
    Plan,
    State,
    Tasks,
    model_params,
)
from audd_jax.methods.supervised import Supervised
from audd_jax.models.architecture import REGIONS, RELATIONS
from audd_jax.models.detector import Detector, Logits
from audd_jax.models.parameters import Params, random_params


class SecondStage(Plan):
    starting: ArrayLike  # true in its first step


@dataclass(frozen=True)
class Marl(Method):
    detector: Detector
    first_steps: int
    meta: bool  # without, the first stage is plain training on as many images a step
    second_order: bool
    tasks: int
    support: int
    query: int
    inner_rate: float  # alpha
    outer_rate: float  # beta
    test_every: int
    test_batches: int

    def begin(self, state: State, *, key: PRNGKeyArray) -> State:
        head, kept = state.params["head"], {}
        if self._has_second_stage:
            kept["second_head"] = random_params(head, key=key)
            # At zero the encoder is the identity, so the first stage's checkpoints are models too.
            head = head | {"relations": jax.tree.map(np.zeros_like, head["relations"])}
        params = state.params | {"head": head}
        best = {"best": jax.tree.map(np.array, model_params(params)), "best_f1": np.float32(-1)}
        return state.replace(params=params, kept=kept | best)

    def plan(self, step: int) -> Plan:
        if step >= self.first_steps:
            return SecondStage(False, np.bool_(step == self.first_steps))
        return Plan(False, tasks=Tasks(self.tasks, self.support + self.query, self.meta))

    def learning_rate(self, step: int, steps: int, schedule: Callable[[int, int], float]) -> float:
        if step < self.first_steps:
            return self.outer_rate
        return schedule(step - self.first_steps, steps - self.first_steps)

    def update(
        self, state: State, batch: Batch, plan: Plan, descend: Descend
    ) -> tuple[State, Metrics]:
        if not isinstance(plan, SecondStage):
            return descend(state, self.meta_loss if self.meta else self._plain_loss, batch, MODEL)
        # The first stage's classifier is discarded, and so is its optimiser's memory.
        fresh = state.replace(
            params=state.params | {"head": state.kept["second_head"]},
            optimiser=jax.tree.map(jnp.zeros_like, state.optimiser),
        )
        state = optax.tree.where(plan.starting, fresh, state)
        return descend(state, partial(_mean_over_aus, self.detector), batch, MODEL)

    def review(self, state: State, step: int, held_out: HeldOut) -> tuple[State, dict[str, float]]:
        """Meta-testing. The first stage ends with the parameters that did best in it."""
        if step > self.first_steps or (step % self.test_every and step < self.first_steps):
            return state, {}
        f1 = held_out(self.predict_queries, state.params, self.plan(0), self.test_batches)
        if f1 is None:
            return state, {}
        return _keep_best(state, np.float32(f1), step == self.first_steps), {"meta_test_f1": f1}

    def meta_loss(self, params: dict[str, Params], batch: Batch) -> tuple[Array, Metrics]:
        """Eq. 3 on each task's query images, after a step on its support images."""

        def query_loss(task: Batch) -> tuple[Array, Metrics]:
            adapted, query = self._adapt(model_params(params), task)
            return _mean_over_aus(self._first_network, adapted, query)

        return jax.tree.map(jnp.mean, jax.vmap(query_loss)(self._by_task(batch)))

    def predict_queries(self, params: dict[str, Params], batch: Batch) -> tuple[Logits, Array]:
        def predict(task: Batch) -> tuple[Logits, Array]:
            adapted, query = self._adapt(params, task) if self.meta else (params, task)
            return Supervised(self._first_network).logits(adapted, query), query.labels

        return jax.vmap(predict)(self._by_task(batch))

    def _adapt(self, params: Params, task: Batch) -> tuple[Params, Batch]:
        """The parameters after one step of Eq. 1 on the support images, and the query images."""
        support = jax.tree.map(lambda array: array[: self.support], task)
        support = support.replace(loss=replace(task.loss, dice=0.0))
        origin = params if self.second_order else jax.lax.stop_gradient(params)
        inner_loss = partial(_mean_over_aus, self._first_network)
        slope, _ = jax.grad(inner_loss, has_aux=True)(origin, support)
        query = jax.tree.map(lambda array: array[self.support :], task)
        return optax.tree.add_scale(params, -self.inner_rate, slope), query

    def _plain_loss(self, params: dict[str, Params], batch: Batch) -> tuple[Array, Metrics]:
        return _mean_over_aus(self._first_network, params, batch)

    def _by_task(self, batch: Batch) -> Batch:
        size = self.support + self.query
        return jax.tree.map(lambda array: array.reshape(-1, size, *array.shape[1:]), batch)

    @property
    def _has_second_stage(self) -> bool:
        return self.detector.architecture.network == RELATIONS

    @property
    def _first_network(self) -> Detector:
        if not self._has_second_stage:
            return self.detector
        return self.detector.clone(
            architecture=replace(self.detector.architecture, network=REGIONS)
        )


def _mean_over_aus(detector: Detector, params: dict[str, Params], batch: Batch) -> Any:
    """The paper's weights sum to 1, which sets the scale of its inner rate."""
    summed = Supervised(detector).loss(params, batch)
    return jax.tree.map(lambda value: value / len(detector.aus), summed)


@jax.jit
def _keep_best(state: State, f1: ArrayLike, ending: ArrayLike) -> State:
    model, best_f1 = model_params(state.params), state.kept["best_f1"]
    best = optax.tree.where(f1 >= best_f1, model, state.kept["best"])
    return state.replace(
        params=state.params | optax.tree.where(ending, best, model),
        kept=state.kept | {"best": best, "best_f1": jnp.maximum(f1, best_f1)},
    )
