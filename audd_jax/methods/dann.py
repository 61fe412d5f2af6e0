"""DANN (Ganin et al., 2016): one domain adversary on the pooled features."""

from dataclasses import dataclass
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from audd_jax.methods.interface import (
    MODEL,
    Batch,
    Descend,
    Method,
    Metrics,
    State,
    Weighted,
    model_params,
)
from audd_jax.methods.warm_up import Ramp
from audd_jax.models.detector import Detector
from audd_jax.models.drop_units import domain_loss, domains_of
from audd_jax.models.gradient_reversal import reverse_gradient
from audd_jax.models.parameters import Params, random_params, shapes_of

ADVERSARY = nn.Sequential([nn.Dense(256), nn.relu, nn.Dense(256), nn.relu, nn.Dense(2)])


@dataclass(frozen=True)
class Dann(Method):
    detector: Detector
    ramp: Ramp
    weight: float  # the reversal's final strength

    def init(self, *, key: PRNGKeyArray) -> dict[str, Params]:
        features = jax.ShapeDtypeStruct((1, self.detector.architecture.width), jnp.float32)
        return {"adversary": random_params(shapes_of(ADVERSARY, features), key=key)}

    def plan(self, step: int) -> Weighted:
        return self.ramp.plan(step, self.weight)

    def update(
        self, state: State, batch: Batch, plan: Weighted, descend: Descend
    ) -> tuple[State, Metrics]:
        loss = partial(self.loss, reversal=plan.weight)
        return descend(state, loss, batch, {**MODEL, "adversary": True})

    def loss(
        self, params: dict[str, Params], batch: Batch, reversal: ArrayLike
    ) -> tuple[Array, Metrics]:
        detector = self.detector.bind({"params": model_params(params)})
        features = detector.features(batch.both_domains().images)
        logits = ADVERSARY.bind({"params": params["adversary"]})(
            reverse_gradient(features, reversal)
        )
        metrics = {
            "au_loss": batch.au_loss(detector.head(features[: len(batch.labels)])),
            "domain_loss": domain_loss(logits),
            "domain_accuracy": jnp.mean(logits.argmax(axis=1) == domains_of(logits)),
        }
        return metrics["au_loss"] + metrics["domain_loss"], metrics
