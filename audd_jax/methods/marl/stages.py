"""MARL's two phases: MAML with a subject as the task, then the relation module on its result."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray
from ml_collections import ConfigDict

from audd_jax.methods.method import Method, own_defaults, phase_fields, schedule
from audd_jax.methods.phase import (
    MODEL,
    ApplyGradients,
    Batch,
    Metrics,
    Phase,
    Sampler,
    State,
    Validate,
    model_params,
)
from audd_jax.models.detector import Detector, Logits
from audd_jax.models.parameters import Params, initialise
from audd_jax.protocol import Frames
from data_pipelines.errors import UserError
from data_pipelines.sampling import Indices

# The keys that are no field of `MetaLearning`. The length is 100 epochs of 100 task batches.
_LENGTH_AND_SIZES = {"first_steps": 10_000, "tasks": 5, "query": 15, "outer_rate": 0.006}


class SubjectTasks(Sampler):
    """Each group is different frames of one subject. Subjects repeat only once all are drawn."""

    def over(self, frames: Frames, seed: int) -> Indices:
        subjects = frames.column("subject")
        by_subject = pd.Series(subjects).groupby(subjects).indices.values()
        if not (enough := [own for own in by_subject if len(own) >= self.group]):
            raise UserError(
                f"A task is {self.group} labelled frames of one subject, and no training subject "
                f"of {frames.dataset.name} has that many. Lower --config.marl.support and "
                "--config.marl.query."
            )

        def sample(step: int) -> np.ndarray:
            rng = np.random.default_rng([seed, step])
            drawn = np.resize(rng.permutation(len(enough)), self.size // self.group)
            return np.concatenate([rng.choice(enough[who], self.group, False) for who in drawn])

        return sample


@dataclass(frozen=True, kw_only=True)
class Stage(Phase):
    def loss(self, params: Params, batch: Batch, drawn: None) -> tuple[Array, Metrics]:
        """Returns Eq. 3. The paper's weights sum to 1, which sets the scale of its inner rate."""
        summed = super().loss(params, batch, drawn)
        return jax.tree.map(lambda value: value / len(self.detector.aus), summed)


@dataclass(frozen=True, kw_only=True)
class MetaLearning(Stage):
    meta: bool = True  # without, this is plain training on as many images a step
    second_order: bool = True
    support: int = 5
    inner_rate: float = 0.01  # alpha
    test_every: int = 1000
    test_batches: int = 600

    def begin(self, state: State, *, key: PRNGKeyArray) -> State:
        # At zero the encoder is the identity, so this phase's checkpoints are whole models too.
        head = {
            name: jax.tree.map(np.zeros_like, layer) if name == "relations" else layer
            for name, layer in state.params["head"].items()
        }
        params = state.params | {"head": head}
        best = jax.tree.map(np.array, model_params(params))
        return state.replace(params=params, kept={"best": best, "best_f1": np.float32(-1)})

    def loss(self, params: Params, batch: Batch, drawn: None) -> tuple[Array, Metrics]:
        """Returns Eq. 3 on each task's query images, after a step on its support images."""
        losses = jax.vmap(lambda task: Stage.loss(self, *self._adapt(params, task), None))
        if not self.meta:
            return super().loss(params, batch, drawn)
        return jax.tree.map(jnp.mean, losses(self._by_task(batch)))

    def update(
        self, state: State, batch: Batch, drawn: None, apply_gradients: ApplyGradients
    ) -> tuple[State, Metrics]:
        # One task a part. Vectorised over tasks, a CPU works on about one core, and a GPU's
        # second-order convolutions do fifty times the arithmetic.
        parts = len(batch.labels) // self.sampler.group if self.meta else 0
        return apply_gradients(state, partial(self.loss, drawn=None), batch, MODEL, parts)

    def after_step(self, state: State, done: int, validate: Validate) -> tuple[State, dict]:
        """Meta-tests. The phase ends with the parameters that did best in that."""
        ending = done == self.steps.stop
        due = ending or done % self.test_every == 0
        if not due or (f1 := validate(self._queries, state.params, self.test_batches)) is None:
            return state, {}
        model, kept = _keep_best(model_params(state.params), state.kept, np.float32(f1), ending)
        return state.replace(params=model, kept=kept), {"meta_test_f1": f1}

    def _queries(self, params: Params, batch: Batch) -> tuple[Logits, Array]:
        def predict(task: Batch) -> tuple[Logits, Array]:
            adapted, query = self._adapt(params, task) if self.meta else (params, task)
            faces = query.labelled
            return self.model(adapted)(faces.images, faces.landmarks), query.labels

        return jax.vmap(predict)(self._by_task(batch))

    def _adapt(self, params: Params, task: Batch) -> tuple[Params, Batch]:
        """Returns the parameters after one step of Eq. 1 on the support images, and the queries."""
        support = jax.tree.map(lambda array: array[: self.support], task)
        support = support.replace(loss=replace(task.loss, dice=0.0))
        origin = params if self.second_order else jax.lax.stop_gradient(params)
        gradients, _ = jax.grad(Stage.loss, 1, has_aux=True)(self, origin, support, None)
        query = jax.tree.map(lambda array: array[self.support :], task)
        return optax.tree.add_scale(params, -self.inner_rate, gradients), query

    def _by_task(self, batch: Batch) -> Batch:
        return jax.tree.map(lambda x: x.reshape(-1, self.sampler.group, *x.shape[1:]), batch)


@jax.jit
def _keep_best(model: Params, kept: Any, f1: ArrayLike, ending: ArrayLike) -> tuple[Params, Any]:
    kept = optax.tree.where(f1 >= kept["best_f1"], {"best": model, "best_f1": f1}, kept)
    return optax.tree.where(ending, kept["best"], model), kept


class RelationLearning(Stage):
    restarts = True

    def begin(self, state: State, *, key: PRNGKeyArray) -> State:
        """Discards the first phase's classifier, and the optimiser's memory."""
        sizes, aus = self.detector.architecture, self.detector.aus
        head = sizes.after_trunk.head(sizes, aus, self.detector.numerics.unrounded)
        fresh = {"head": initialise(head, (1, len(aus) * sizes.width), key=key)}
        forgotten = jax.tree.map(np.zeros_like, state.optimiser)
        return state.replace(params=state.params | fresh, optimiser=forgotten)


def _phases(config: ConfigDict, detector: Detector) -> list[Phase]:
    own, sizes = config.marl, detector.architecture
    task, second = own.support + own.query, range(own.first_steps, config.steps)
    if sizes.network == "relations":
        sizes = replace(sizes, network="regions")
    first = phase_fields(
        config,
        detector.clone(architecture=sizes),
        steps=range(own.first_steps),
        sampler=(SubjectTasks if own.meta else Sampler)(own.tasks * task, group=task),
        schedule=lambda step: own.outer_rate,
    )
    then = phase_fields(config, detector, steps=second, schedule=schedule(config.optimiser, second))
    settings = {key: own[key] for key in own_defaults(MetaLearning)}
    return [MetaLearning(**first, **settings), RelationLearning(**then)]


def _length(config: ConfigDict, of_epochs: int) -> dict[str, int]:
    first = config.marl.first_steps
    if config.model.network != "relations":
        return dict.fromkeys(("steps", "marl.first_steps"), config.steps or first)
    if config.steps:
        return {"marl.first_steps": max(min(first, config.steps // 2), 1)}
    return {"steps": first + of_epochs}


def _unread(config: ConfigDict) -> list[str]:
    keys = [] if config.marl.meta else ["marl.inner_rate", "marl.second_order"]
    if config.model.network != "relations":  # there is no second phase
        keys += [f"optimiser.{key}" for key in ("learning_rate", "schedule", "ramp_share")]
        keys += ["batch_size", "model.heads", "model.block_depth"]
    return keys


MARL = Method(
    _phases,
    "marl",
    _LENGTH_AND_SIZES | own_defaults(MetaLearning),
    networks=("plain", "regions", "relations"),
    length=_length,
    unread=_unread,
)
