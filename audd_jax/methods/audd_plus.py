"""`audd_plus`: the source first, then rounds of learning from the target's own sure answers.

Self-training at a fixed threshold confirms its own bias. Here a round starts by fitting each AU's
rate and threshold on the target, and the teacher and those figures stay fixed until the next.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from ml_collections import ConfigDict

from audd_jax.devices import replicate
from audd_jax.methods.interface import (
    MODEL,
    Batch,
    Descend,
    HeldOut,
    Method,
    Metrics,
    Plan,
    State,
    model_params,
)
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params
from data_pipelines.aus import UNKNOWN

# For the keys that the config leaves unset.
_PREFERRED = {
    "model.levelled": True,
    "degrade": True,
    "loss.balance": 0.5,
    "estimate_thresholds": True,
}


def settings(config: ConfigDict) -> dict[str, Any]:
    """The parts of the recipe that any method can have."""
    chosen: dict[str, Any] = {
        key: value for key, value in _PREFERRED.items() if config[key] is None
    }
    if config.optimiser.name == "adamw" and (gain := config.audd_plus.muon_gain):
        rate = gain * config.optimiser.learning_rate
        chosen |= {"optimiser.name": "muon", "optimiser.learning_rate": f"{rate:.12g}"}
    return chosen


@dataclass(frozen=True)
class AuddPlus(Method):
    detector: Detector
    start: int  # of the first round
    end: int
    rounds: int
    doubt: float  # an answer is used if its chance of being wrong is below this

    def plan(self, step: int) -> Plan:
        return Plan(adapting=True)

    def begin(self, state: State, *, key: PRNGKeyArray) -> State:
        teacher = jax.tree.map(np.copy, model_params(state.params))
        unsure = np.full((2, len(self.detector.aus)), np.nan, np.float32)
        return state.replace(kept={"teacher": teacher, "bounds": unsure})

    def review(self, state: State, step: int, held_out: HeldOut) -> tuple[State, dict[str, float]]:
        length = max(math.ceil((self.end - self.start) / self.rounds), 1)
        if step not in range(self.start, self.end, length):
            return state, {}
        teacher = _copy(model_params(state.params))  # the step donates the originals
        bounds = held_out.sure_beyond(teacher, self.doubt).astype(np.float32)
        return state.replace(kept={"teacher": teacher, "bounds": replicate(bounds)}), {}

    def update(
        self, state: State, batch: Batch, plan: Plan, descend: Descend
    ) -> tuple[State, Metrics]:
        return descend(
            state, lambda params, part: self.loss(params, part, state.kept), batch, MODEL
        )

    def loss(
        self, params: dict[str, Params], batch: Batch, kept: dict[str, Any]
    ) -> tuple[Array, Metrics]:
        assert batch.unlabelled is not None
        # The teacher sees the mirror image, so that there is something to learn from agreeing.
        teacher = self.detector.for_inference().bind({"params": kept["teacher"]})
        said = teacher(batch.unlabelled.images[:, :, ::-1])
        absent_below, present_above = kept["bounds"][:, None]
        answers = jnp.select([said < absent_below, said > present_above], [0, 1], UNKNOWN)
        logits = self.detector.bind({"params": model_params(params)})(batch.both_domains().images)
        on_source, on_target = jnp.split(logits, 2)
        metrics = {
            "au_loss": batch.au_loss(on_source),
            "self_training_loss": batch.loss(on_target, answers),
            "answered_share": jnp.mean(answers != UNKNOWN),
            "answered_present_share": jnp.mean(answers == 1),
        }
        return metrics["au_loss"] + metrics["self_training_loss"], metrics


@jax.jit
def _copy(params: Params) -> Params:
    return jax.tree.map(jnp.copy, params)
